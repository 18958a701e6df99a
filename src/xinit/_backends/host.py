"""The backend for host memory: NumPy arrays, and the views that other backends take of theirs."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import numpy as np

from xinit._backends import threads
from xinit._backends.portable import Backend, require_distinct_elements
from xinit._distributions import Distribution
from xinit._dtypes import DType
from xinit._plans import Plan
from xinit._sampler import WORD_MASK, RawKey
from xinit._shard import Box

THREAD_TILE = 1 << 19  # elements: worth a hand-over to another thread, yet quick to interrupt
CACHE_TILE = 1 << 17  # elements: a scratch array that stays in a core's own cache


class Host(Backend):
    # Loading a kernel takes as long as many small fills. The first ones, which give the same bits,
    # use array operations until they have spent this many elements.
    patience = 1 << 20
    slices_are_views = True

    def __init__(self, byteorder: Any = "=") -> None:
        super().__init__(np)
        self.byteorder = byteorder

    @classmethod
    def of(cls, x: Any) -> Backend:
        return HOST if x.dtype.isnative else cls(x.dtype.byteorder)

    @classmethod
    def on(cls, device: Any, xp: Any = None) -> Backend:
        if device is not None and str(device) != "cpu":
            raise ValueError(f"NumPy has no device {device!r}; name the library that has it with xp=")
        return HOST

    @staticmethod
    def key_words(rng: Any) -> tuple[int, ...] | None:
        source = getattr(rng, "bit_generator", rng)
        if isinstance(source, np.random.BitGenerator):
            return source.random_raw() & WORD_MASK, source.random_raw() & WORD_MASK  # some give only 32 bits
        if isinstance(source, np.random.RandomState):
            return tuple(source.randint(2**32, size=2, dtype=np.uint32).tolist())
        if isinstance(source, np.random.SeedSequence):
            return tuple(source.generate_state(2).tolist())
        return None

    def require_writable(self, x: Any) -> None:
        flags = x.flags
        if not flags.forc:
            require_distinct_elements(x.shape, x.strides, x.itemsize)
        if not flags.writeable:
            raise ValueError("the array is read-only; fill a copy, or use the form without the underscore")

    def create(self, plan: Plan, box: Box, key: RawKey) -> Any:
        x = np.empty(box.shape, self.native(plan.dtype).newbyteorder(self.byteorder))
        plan.write(self, x, box, key)
        return x

    def write(self, x: Any, plan: Plan, box: Box, key: RawKey) -> None:
        plan.write(self, np.asarray(x), box, key)  # subclasses change what indexing means

    def sample(self, x: Any, distribution: Distribution, box: Box, key: RawKey) -> None:
        if Host.patience > 0:
            Host.patience -= x.size + self.tile
            if Host.patience > 0:
                with np.errstate(under="ignore"):
                    return super().sample(x, distribution, box, key)
        fill = _kernels().fill
        if x.flags.carray and x.dtype.isnative:
            if x.size <= THREAD_TILE:
                return fill(x, distribution, box, key)  # type: ignore[no-any-return]
            tiles = box.tiles(THREAD_TILE)  # contiguous too, since outer axes are split first
            return self.for_each(tiles, lambda tile: fill(x[tile.index_in(box)], distribution, tile, key))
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


HOST = Host()


def _fill_through_cache(x: Any, distribution: Distribution, box: Box, key: RawKey) -> None:
    """Fill an array with any strides, alignment and byte order."""
    # Rows that are a multiple of 256 bytes apart would evict each other as the copy reads down a column.
    padding = 64 // x.itemsize if x.ndim and x.shape[-1] % 64 == 0 else 0
    values = HOST.empty((*x.shape[:-1], x.shape[-1] + padding) if padding else x.shape, distribution.dtype)
    _kernels().fill(values, distribution, box, key, padding)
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
def _kernels() -> Any:
    from xinit._backends import host_kernel

    return host_kernel


@cache
def _numpy_dtype(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        import ml_dtypes  # noqa: F401 (teaches NumPy the name)
    return np.dtype(name)
