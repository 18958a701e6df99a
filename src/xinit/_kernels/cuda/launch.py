"""Plans the launch that fills GPU memory with any box of a weight. with_cupy and with_driver carry it out."""

import math
import struct
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from xinit._kernels.cuda.source import THREADS, Variant, kernel_source
from xinit._spec.arguments import Shape
from xinit._spec.shard import Box
from xinit._stream.distributions import Distribution
from xinit._stream.quantiles import Support, quantiles
from xinit._stream.sampler import RawKey

MAX_BLOCKS = 8448  # 64 for each of an H100's 132 processors; beyond that, threads loop

# The start of `Arguments` in fill.cu, which changes from call to call.
_POINTERS_AND_KEY = struct.Struct("<4Q4I")


def plan_launch(
    pointer: int,
    strides: Shape,
    distribution: Distribution,
    box: Box,
    key: RawKey,
    key_addresses: tuple[int, int] | None,
    knots_address: int,
) -> tuple[str, int, bytes]:
    """Return a kernel's source, its number of blocks and its packed argument.

    `strides` count elements. `key_addresses` say where the key's words are, if they are on the GPU.
    """
    source, blocks, rest = _plan(strides, distribution, box, pointer % 16 == 0, key_addresses is not None)
    key_fields = (0, 0, *key.words) if key_addresses is None else (*key_addresses, 0, 0)
    return source, blocks, _POINTERS_AND_KEY.pack(pointer, knots_address, *key_fields, *key.stream) + rest


def knots(support: Support) -> NDArray[np.int32]:
    """Return a quantile table as the kernel reads it: each height beside its drop to the next."""
    heights = quantiles(support).table
    return np.stack([heights, heights - np.roll(heights, -1)], axis=1)


@lru_cache(maxsize=4096)
def _plan(
    strides: Shape, distribution: Distribution, box: Box, is_aligned: bool, key_is_on_device: bool
) -> tuple[str, int, bytes]:
    dtype = distribution.dtype
    if dtype.is_complex:
        box, strides = box.as_real(), (*(2 * stride for stride in strides), 1)
    *outer, (length, _, run_stride) = box.merged_axes(strides)
    overhang = 3 if any(step % 4 for _, step, _ in outer) else box.start % 4
    run = ((overhang + length + 3) // 4, 1, run_stride)
    # Neighbouring threads take the smallest stride, so that their stores coalesce.
    axes = sorted([run, *outer], key=lambda axis: abs(axis[2]))

    dense_item = 8 if dtype.part in ("float16", "bfloat16") else 4  # elements
    is_one_run = not outer and run_stride == 1
    is_dense = is_one_run and is_aligned and length % dense_item == 0 and _suits_32_bits(box.start, length)
    count = length // dense_item if is_dense else math.prod(size for size, _, _ in axes)
    variant = Variant(
        dtype=dtype.part,
        has_table=distribution.support is not None,
        # With a step of zero, adding the center is what turns -0.0 into 0.0.
        only_scales=distribution.shift == 0 and distribution.center == 0 and distribution.step != 0,
        key_is_on_device=key_is_on_device,
        is_dense=is_dense,
        ndim=len(axes),
        run_axis=axes.index(run),
    )
    integers = np.array([distribution.shift, count, box.start, length, run_stride, *sum(axes, ())], np.int64)
    blocks = min(math.ceil(count / THREADS), MAX_BLOCKS)
    return kernel_source(variant), blocks, distribution.reals.tobytes() + integers.tobytes()


def _suits_32_bits(start: int, length: int) -> bool:
    """Say whether a run starts on a Philox block, and can count its blocks in the low word alone."""
    return start % 4 == 0 and length <= 2**33 and start >> 34 == (start + length - 1) >> 34
