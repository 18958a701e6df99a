"""Calls the compiled kernels on NumPy arrays."""

import math
import operator
import struct
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xinit._kernels.cpu.loader import Loader
from xinit._spec.arguments import Shape
from xinit._spec.shard import Box
from xinit._stream.distributions import Distribution
from xinit._stream.sampler import RawKey

Variant = tuple[str, int]  # a program, and its last argument

SHORT_RUN = 125  # elements: two such runs fit in the widest batch
PANEL_BYTES = 128
_pack_fill = struct.Struct("9q").pack


def _pack(*numbers: int) -> bytes:
    return struct.pack(f"{len(numbers)}q", *numbers)


def fill(loader: Loader, x: NDArray[Any], distribution: Distribution, box: Box, key: RawKey) -> None:
    """Store the draws of `box` in `x`, whose last axis must be consecutive in memory."""
    dtype, reals, table = distribution.dtype, distribution.reals, distribution.table
    steps, (program, option), walk = _walk(box.whole, box.shape, x.strides, x.itemsize, dtype.is_complex)
    start = sum(map(operator.mul, box.offset, steps)) if any(box.offset) else 0
    arrays = id(x), id(reals), id(reals if table is None else table)
    arguments = _pack_fill(*arrays, *key.words, *key.stream, distribution.shift, start)
    loader.kernel(program, dtype.part, table is not None, option)(arguments + walk)


@lru_cache(maxsize=4096)
def _walk(
    whole: Shape, shape: Shape, strides: Shape, itemsize: int, is_complex: bool
) -> tuple[Shape, Variant, bytes]:
    """Return the index step of each axis, the kernel that suits the runs of indices, and those runs."""
    box = Box(whole, (0,) * len(shape), shape)
    if is_complex:
        box, strides = box.as_real(), (*strides, itemsize // 2)
    *outer, (length, _, _) = box.merged_axes(strides)
    runs = box.size // length
    return (
        box.steps,
        _variant(length, runs),
        _pack(length, runs, len(outer), *sum(reversed(outer), ())),
    )


def _variant(length: int, runs: int) -> Variant:
    """Choose the kernel that wastes the least of each batch. A few runs are not worth compiling another."""
    if runs > 256 and length <= SHORT_RUN:
        return "fill_short", SHORT_RUN
    leaves_half_a_batch = length < 1024 and 0 < length % 256 <= 128
    return "fill", 32 if runs > 256 and leaves_half_a_batch else 64


def copy(loader: Loader, source: NDArray[Any], target: NDArray[Any]) -> None:
    """Do `target[...] = source`, several times faster where that transposes."""
    is_plain = source.dtype == target.dtype and source.itemsize <= 8
    if is_plain and (job := _transposition(source.shape, source.strides, target.strides, source.itemsize)):
        patch, arguments = job
        loader.kernel("transpose", source.itemsize, *patch)(_pack(id(source), id(target)) + arguments)
    else:
        target[...] = source


@lru_cache(maxsize=4096)
def _transposition(shape: Shape, source: Shape, target: Shape, itemsize: int) -> tuple[Shape, bytes] | None:
    """Return the kernel's patch and arguments, unless the strides do not describe a transposition."""
    axes: list[Shape] = []  # each is (size, source stride, target stride), from the last to the first
    for size, *strides in reversed(list(zip(shape, source, target, strict=True))):
        if axes and strides == [axes[-1][0] * stride for stride in axes[-1][1:]]:
            axes[-1] = (size * axes[-1][0], *axes[-1][1:])
        elif size > 1:
            axes.append((size, *strides))
    down = next((axis for axis in axes[1:] if axis[2] == itemsize), None)
    if down is None or axes[0][1] != itemsize:
        return None
    (columns, _, target_stride), *outer = (axis for axis in axes if axis is not down)
    rows, source_stride, _ = down
    patch = max(n for n in (2, 4, 16) if n <= rows), max(n for n in (2, 4) if n <= columns)
    count = math.prod(size for size, _, _ in outer)
    return patch, _pack(rows, source_stride, columns, target_stride, count, len(outer), *sum(outer, ()))


def reflect(loader: Loader, gaussians: NDArray[Any]) -> NDArray[Any]:
    """Turn a stack of tall, real Gaussian matrices into ones with orthonormal columns."""
    (count, rows, columns), dtype = gaussians.shape, gaussians.dtype
    lanes = PANEL_BYTES // dtype.itemsize
    out = np.empty((count, rows, math.ceil(columns / lanes) * lanes), dtype)
    vectors, factors = np.zeros((columns + 1, rows), dtype), np.empty(columns, dtype)
    panel = np.empty((rows + 1, lanes), dtype)  # with room to align it
    arrays = map(id, (gaussians, out, vectors, factors, panel))
    kernel = loader.kernel("reflect", "float32" if dtype.itemsize == 4 else "float64", lanes)
    kernel(_pack(*arrays, count, rows, columns, *gaussians.strides, out.strides[1]))
    return out[..., :columns]
