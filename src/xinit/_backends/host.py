"""The writer for host memory: NumPy arrays, and the views that other backends take of theirs."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import numpy as np

from xinit._backends.standard import StandardWriter
from xinit._kernels.cpu import threads
from xinit._kernels.cpu.kernel import fill
from xinit._kernels.cpu.loader import Loader
from xinit._spec.dtypes import DType
from xinit._spec.shard import Box
from xinit._stream.distributions import Distribution
from xinit._stream.sampler import RawKey

THREAD_TILE = 1 << 19  # elements: worth a hand-over to another thread, yet quick to interrupt
CACHE_TILE = 1 << 17  # elements: a scratch array that stays in a core's own cache


class HostWriter(StandardWriter):
    slices_are_views = True

    def __init__(self) -> None:
        super().__init__(np)
        self.loader = Loader()

    def sample(self, x: Any, distribution: Distribution, box: Box, key: RawKey) -> None:
        loader = self.loader
        if not loader.is_worth_loading(x.size):
            with np.errstate(under="ignore"):
                return super().sample(x, distribution, box, key)
        if x.flags.carray and x.dtype.isnative:
            if x.size <= THREAD_TILE:
                return fill(loader, x, distribution, box, key)
            tiles = box.tiles(THREAD_TILE)  # contiguous too, since outer axes are split first
            return self.for_each(
                tiles, lambda tile: fill(loader, x[tile.index_in(box)], distribution, tile, key)
            )
        if x.size <= CACHE_TILE:
            return _fill_through_cache(x, distribution, box, key)
        # Tiles that are compact both in index order and in memory.
        strides = (abs(stride) // x.itemsize for stride in x.strides)
        tiles = box.tiles(CACHE_TILE, list(map(min, box.steps, strides)))
        self.for_each(tiles, lambda tile: _fill_through_cache(x[tile.index_in(box)], distribution, tile, key))

    def native(self, dtype: DType) -> np.dtype[Any]:
        return _numpy_dtype(dtype.name)

    def set_all(self, x: Any, value: complex) -> None:
        if x.itemsize == 2:  # NumPy fills with a bfloat16 one element at a time
            x, value = x.view(np.uint16), np.array(value, x.dtype).view(np.uint16).item()
        if x.size <= 4 * THREAD_TILE:
            return x.fill(value)  # type: ignore[no-any-return]
        box = Box.of(x.shape)
        tiles = box.tiles(2 * THREAD_TILE, [abs(stride) for stride in x.strides])
        self.for_each(tiles, lambda tile: x[tile.index_in(box)].fill(value))

    def smallest(self, x: Any, rank: int) -> Any:
        return np.partition(x, rank, axis=1)[:, rank : rank + 1, :]

    def for_each(self, tiles: Iterable[Box], work: Callable[[Box], None]) -> None:
        threads.for_each(tiles, work)


HOST = HostWriter()


def _fill_through_cache(x: Any, distribution: Distribution, box: Box, key: RawKey) -> None:
    """Fill an array with any strides, alignment and byte order."""
    # Rows that are a multiple of 256 bytes apart would evict each other as the copy reads down a column.
    padding = 64 // x.itemsize if x.ndim and x.shape[-1] % 64 == 0 else 0
    values = HOST.empty((*x.shape[:-1], x.shape[-1] + padding) if padding else x.shape, distribution.dtype)
    fill(HOST.loader, values, distribution, box, key, padding)
    values = values[..., :-padding] if padding else values
    # NumPy copies along the smallest stride, which is slow if that axis is short, as an image's colours are.
    strides = {axis: abs(x.strides[axis]) for axis in range(x.ndim) if x.shape[axis] > 1}
    axis = min(strides, key=strides.__getitem__, default=None)
    if axis is None or x.shape[axis] > 8:
        x[...] = values
    else:
        for n in range(x.shape[axis]):
            index = (*[slice(None)] * axis, n)
            x[index] = values[index]


@cache
def _numpy_dtype(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        import ml_dtypes  # noqa: F401 (teaches NumPy the name)
    return np.dtype(name)
