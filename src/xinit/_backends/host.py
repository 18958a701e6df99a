"""The writer for host memory: NumPy arrays, and the views that other backends take of theirs."""

import math
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import numpy as np

from xinit._backends.standard import StandardWriter
from xinit._kernels.cpu import kernel, threads
from xinit._kernels.cpu.loader import Loader
from xinit._spec.dtypes import DType
from xinit._spec.shard import Box
from xinit._stream.distributions import Distribution
from xinit._stream.sampler import RawKey

THREAD_TILE = 1 << 19  # elements: worth a hand-over to another thread, yet quick to interrupt
SMALL_COLUMN = 3072  # bytes: for longer columns, threaded matrix products overtake the kernel


class HostWriter(StandardWriter):
    slices_are_views = True
    takes_index_arrays = True

    def __init__(self) -> None:
        super().__init__(np)
        self.loader = Loader()

    def sample(self, x: Any, distribution: Distribution, box: Box, key: RawKey) -> None:
        loader = self.loader
        if not loader.is_worth_loading(x.size):
            with np.errstate(under="ignore"):
                return super().sample(x, distribution, box, key)
        is_direct = x.dtype.isnative and (x.flags.c_contiguous or _has_long_rows(x))
        fill = kernel.fill if is_direct else _fill_through_scratch
        if x.size <= THREAD_TILE:
            return fill(loader, x, distribution, box, key)
        # Scratch tiles are compact in memory too, but long runs of indices count for more.
        spacing = [min(step, 8 * abs(n) // x.itemsize) for step, n in zip(box.steps, x.strides, strict=True)]
        tiles = box.tiles(THREAD_TILE, None if is_direct else spacing)
        self.for_each(tiles, lambda tile: fill(loader, x[tile.index_in(box)], distribution, tile, key))

    def native(self, dtype: DType) -> np.dtype[Any]:
        return _numpy_dtype(dtype.name)

    def set_all(self, x: Any, value: complex) -> None:
        if value == 0 and x.flags.forc:  # bytes are set by `memset`, which need not read the memory first
            x, value = x.ravel("K").view(np.uint8), 0
        elif x.itemsize == 2:  # NumPy fills with a bfloat16 one element at a time
            x, value = x.view(np.uint16), np.array(value, x.dtype).view(np.uint16).item()
        if x.nbytes <= 16 * THREAD_TILE:
            return x.fill(value)  # type: ignore[no-any-return]
        box = Box.of(x.shape)
        tiles = box.tiles(8 * THREAD_TILE // x.itemsize, [abs(stride) for stride in x.strides])
        self.for_each(tiles, lambda tile: x[tile.index_in(box)].fill(value))

    def orthonormalize(self, gaussians: Any) -> Any:
        if gaussians.dtype.kind == "f" and gaussians.shape[1] * gaussians.itemsize <= SMALL_COLUMN:
            return kernel.reflect(self.loader, gaussians)
        return super().orthonormalize(gaussians)

    def by_columns(self, x: Any) -> Any:
        # NumPy's inner loops follow memory, and short ones are slow.
        return np.ascontiguousarray(x.mT).mT if x.shape[2] < 32 else x

    def smallest(self, x: Any, rank: int) -> Any:
        return np.partition(x, rank, axis=1)[:, rank : rank + 1, :]

    def for_each(self, tiles: Iterable[Box], work: Callable[[Box], None]) -> None:
        threads.for_each(tiles, work)


HOST = HostWriter()


def _has_long_rows(x: Any) -> bool:
    """Say whether the last axis is consecutive in memory, and long enough to draw on its own."""
    return bool(x.strides[-1] == x.itemsize and x.shape[-1] >= 512)


def _fill_through_scratch(loader: Loader, x: Any, distribution: Distribution, box: Box, key: RawKey) -> None:
    """Fill an array with any strides and byte order."""
    # The copy reads down the axis that is closest in `x`. Rows a round number of bytes apart would evict
    # each other from the cache, so those get padding.
    down = min(range(x.ndim), key=lambda axis: (x.shape[axis] == 1, abs(x.strides[axis])), default=0)
    row = math.prod(x.shape[down + 1 :])
    padding = 16 if row % 256 == 0 else 0
    values = HOST.empty((x.size // row, row + padding), distribution.dtype)[:, :row].reshape(x.shape)
    kernel.fill(loader, values, distribution, box, key)
    kernel.copy(loader, values, x)


@cache
def _numpy_dtype(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        import ml_dtypes  # noqa: F401 (teaches NumPy the name)
    return np.dtype(name)
