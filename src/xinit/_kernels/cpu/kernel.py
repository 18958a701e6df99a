"""The Numba kernel that fills host memory with any box of a weight."""

import hashlib
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import cgutils, types
from numba.extending import intrinsic
from numpy.typing import NDArray

from xinit._kernels import symbolic
from xinit._kernels.cpu import simd
from xinit._kernels.cpu.simd import BATCH
from xinit._spec.shard import Box
from xinit._stream import sampler as _sampler
from xinit._stream.distributions import Distribution
from xinit._stream.sampler import RawKey


def fill(memory: NDArray[Any], distribution: Distribution, box: Box, key: RawKey, padding: int = 0) -> None:
    """Fill C-contiguous `memory`, which has `padding` unused elements at the end of its last axis."""
    dtype, table = distribution.dtype, distribution.table
    kernel = _kernel(dtype.part, table is not None)
    out, walk = memory.ravel().view(np.uint8), _walk(box, padding, dtype.is_complex)
    kernel(out, walk, *key.words, *key.stream, table, distribution.shift, distribution.reals)


@lru_cache(maxsize=4096)
def _walk(box: Box, padding: int, is_complex: bool) -> NDArray[np.int64]:
    """Return (first index, run length, runs), then (size, index step, stride) for each axis of runs."""
    memory = Box.of((*box.shape[:-1], box.shape[-1] + padding) if padding else box.shape)
    if is_complex:
        box, memory = box.as_real(), memory.as_real()
    *outer, (length, _, _) = box.merged_axes(memory.steps)
    return np.array([(box.start, length, box.size // length), *reversed(outer)], np.int64)


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def _batch(_: Any, dtype: Any, address: Any, block: Any, key: Any, table: Any, shift: Any, reals: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _, address, block, key, entries, shift, reals = arguments
        entries = None if table == types.none else context.make_array(table)(context, builder, entries).data
        key, reals = cgutils.unpack_tuple(builder, key), cgutils.unpack_tuple(builder, reals)
        simd.emit_batch(builder, dtype.literal_value, address, block, key, entries, shift, reals)

    return types.void(dtype, types.intp, types.int64, key, table, types.int32, reals), generate


@cache
def _kernel(dtype: str, has_table: bool) -> Any:
    itemsize = int(dtype[-2:]) // 8

    def kernel(
        out: Any, walk: Any, k0: int, k1: int, s0: int, s1: int, table: Any, shift: int, reals: Any
    ) -> None:
        numbers, length = (reals[0], reals[1], reals[2], reals[3]), walk[0, 1]
        spare = np.empty(BATCH * itemsize, np.uint8)
        for run in range(walk[0, 2]):
            first, offset, rest = walk[0, 0], 0, run
            for axis in range(1, len(walk)):
                rest, place = divmod(rest, walk[axis, 0])
                first, offset = first + place * walk[axis, 1], offset + place * walk[axis, 2]
            # Batches start on a Philox block. One that overhangs the run goes through `spare`.
            for at in range(-(first & 3), length, BATCH):
                inside = at >= 0 and at + BATCH <= length
                target = (offset + at) * itemsize
                address = np.intp(out.ctypes.data) + target if inside else np.intp(spare.ctypes.data)
                _batch(dtype, address, first + at >> 2, (k0, k1, s0, s1), table, shift, numbers)
                if not inside:
                    for byte in range(max(-at, 0) * itemsize, min(length - at, BATCH) * itemsize):
                        out[np.uintp(target + byte)] = spare[np.uintp(byte)]

    # Numba names cache files after the function and watches only this source file. A name of its
    # own keeps each variant from going stale, and from a race with another process's variant.
    sources = b"".join(Path(str(module.__file__)).read_bytes() for module in (_sampler, simd, symbolic))
    kernel.__qualname__ = f"fill_{dtype}_{has_table:d}_{hashlib.blake2b(sources, digest_size=8).hexdigest()}"
    compiled = numba.njit(kernel, nogil=True, error_model="numpy")
    with suppress(RuntimeError):  # there is no writable place for a cache
        compiled.enable_caching()
    return compiled
