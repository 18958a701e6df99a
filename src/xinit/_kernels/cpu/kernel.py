"""Fills host memory with any box of a weight, by calling the compiled kernels."""

import struct
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xinit._kernels.cpu.loader import Loader
from xinit._spec.shard import Box
from xinit._stream.distributions import Distribution
from xinit._stream.sampler import RawKey

_pack = struct.Struct("8q").pack


def fill(
    loader: Loader, memory: NDArray[Any], distribution: Distribution, box: Box, key: RawKey, padding: int = 0
) -> None:
    """Fill C-contiguous `memory`, which has `padding` unused elements at the end of its last axis."""
    dtype, table = distribution.dtype, distribution.table
    reals = distribution.reals
    arguments = _pack(
        id(memory),
        id(reals),
        id(reals if table is None else table),
        *key.words,
        *key.stream,
        distribution.shift,
    )
    loader.kernel("fill", dtype.part, table is not None)(arguments + _walk(box, padding, dtype.is_complex))


@lru_cache(maxsize=4096)
def _walk(box: Box, padding: int, is_complex: bool) -> bytes:
    """Return the first index, the run length, the runs, their axes, and each axis's (size, step, stride)."""
    memory = Box.of((*box.shape[:-1], box.shape[-1] + padding) if padding else box.shape)
    if is_complex:
        box, memory = box.as_real(), memory.as_real()
    *outer, (length, _, _) = box.merged_axes(memory.steps)
    return np.array(
        [box.start, length, box.size // length, len(outer), *sum(reversed(outer), ())], np.int64
    ).tobytes()
