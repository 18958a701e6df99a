"""Launches the kernel that fills strided GPU memory with any box of a weight."""

import math
from functools import cache, lru_cache
from typing import Any

import cupy
import numpy as np

from xinit._kernels.cuda.source import kernel_source
from xinit._spec.arguments import Shape
from xinit._spec.shard import Box
from xinit._stream.distributions import Distribution
from xinit._stream.quantiles import Support, quantiles
from xinit._stream.sampler import RawKey

OPTIONS = ("--fmad=false",)
THREADS = 256
# Enough to fill the largest GPU. Beyond that, threads loop, which spreads the cost of loading a table.
MAX_BLOCKS = 2048


def fill(pointer: int, strides: Shape, distribution: Distribution, box: Box, key: RawKey) -> None:
    """Launch on the current device and stream. `strides` count elements."""
    dtype, support = distribution.dtype, distribution.support
    ndim, run_axis, walk = _walk(box, strides, dtype.is_complex)
    null = np.uintp(0)
    device_words, host_words = (null, key.words) if type(key.words) is tuple else (key.words, (0, 0))
    table = (
        null
        if support is None
        else _table(support, cupy.cuda.Device().id, cupy.cuda.get_current_stream().ptr)
    )
    # RawKernel checks no types: each argument must be a NumPy scalar of the width that the kernel declares.
    arguments = (
        *(np.uintp(pointer), device_words, *map(np.uint32, (*host_words, *key.stream))),
        *(table, np.int32(distribution.shift), *distribution.reals, *walk),
    )
    blocks = min(math.ceil(walk[0] / THREADS), MAX_BLOCKS)
    _kernel(dtype.part, support is not None, ndim, run_axis)((blocks,), (THREADS,), arguments)


@lru_cache(maxsize=4096)
def _walk(box: Box, strides: Shape, is_complex: bool) -> tuple[int, int, tuple[np.int64, ...]]:
    """Return the kernel's variant and its index arguments."""
    if is_complex:
        box, strides = box.as_real(), (*(2 * stride for stride in strides), 1)
    *outer, (length, _, run_stride) = box.merged_axes(strides)
    overhang = 3 if any(step % 4 for _, step, _ in outer) else box.start % 4
    run = ((overhang + length + 3) // 4, 1, run_stride)
    # Neighbouring threads take the smallest stride, so that their stores coalesce.
    axes = sorted([run, *outer], key=lambda axis: abs(axis[2]))
    numbers = (math.prod(size for size, _, _ in axes), box.start, length, run_stride, *sum(axes, ()))
    return len(axes), axes.index(run), tuple(map(np.int64, numbers))


@cache
def _table(support: Support, device: int, stream: int) -> Any:
    # One copy for each stream, since only that stream is ordered after the upload. None is ever
    # freed, since a captured graph may point at it.
    return cupy.asarray(quantiles(support).table)


@cache
def _kernel(dtype: str, has_table: bool, ndim: int, run_axis: int) -> Any:
    return cupy.RawKernel(kernel_source(dtype, has_table, ndim, run_axis), "fill", options=OPTIONS)
