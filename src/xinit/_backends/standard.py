"""The primitives that plans need, written on the Array API standard. Backends override them for speed."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from numpy.typing import NDArray

from xinit._backends.triangles import block_and_solve
from xinit._kernels.array_ops import sample_tile
from xinit._kernels.reflections import stewart
from xinit._spec.arguments import Shape
from xinit._spec.dtypes import DType
from xinit._spec.shard import Box
from xinit._stream.distributions import Distribution
from xinit._stream.sampler import RawKey


class StandardBuilder(ABC):
    """A `Builder`, less the two primitives that the standard has only for mutable arrays."""

    def __init__(self, xp: Any, device: Any = None) -> None:
        self.xp, self.device = xp, device

    @abstractmethod
    def draw(self, distribution: Distribution, box: Box, key: RawKey) -> Any: ...

    @abstractmethod
    def add_at(self, x: Any, index: tuple[slice, ...], values: Any) -> Any: ...

    def native(self, dtype: DType) -> Any:
        return getattr(self.xp, dtype.name)

    def product_dtype(self, dtype: DType) -> DType:
        return dtype.wide

    def asarray(self, x: NDArray[Any]) -> Any:
        return self.xp.asarray(x, device=self.device)

    def keep_where(self, condition: Any, x: Any) -> Any:
        return self.xp.where(condition, x, self.xp.zeros((), dtype=x.dtype, device=self.device))

    def orthonormalize(self, gaussians: Any) -> Any:
        return stewart(self, gaussians, *block_and_solve(self, gaussians.shape[2]))

    def by_columns(self, x: Any) -> Any:
        return x

    def smallest(self, x: Any, rank: int) -> Any:
        return self.xp.sort(x, axis=1, stable=False)[:, rank : rank + 1, :]


class StandardWriter(StandardBuilder):
    """A `Writer` for any namespace that has mutable arrays and int64."""

    slices_are_views = False  # the standard lets them be copies
    takes_index_arrays = False
    tile = 1 << 16

    def empty(self, shape: Shape, dtype: DType) -> Any:
        return self.xp.empty(shape, dtype=self.native(dtype), device=self.device)

    def draw(self, distribution: Distribution, box: Box, key: RawKey) -> Any:
        x = self.empty(box.shape, distribution.dtype)
        self.sample(x, distribution, box, key)
        return x

    def add_at(self, x: Any, index: tuple[slice, ...], values: Any) -> Any:
        x[index] += values
        return x

    def sample(self, x: Any, distribution: Distribution, box: Box, key: RawKey) -> None:
        for tile in box.tiles(self.tile):
            values = sample_tile(self.xp, self.device, distribution, tile, key)
            x[tile.index_in(box)] = self.xp.astype(values, x.dtype, copy=False)

    def set_all(self, x: Any, value: complex) -> None:
        x[...] = value

    @contextmanager
    def view(self, x: Any, index: tuple[Any, ...]) -> Iterator[Any]:
        part = x[index]
        yield part
        if not self.slices_are_views:
            x[index] = part

    def for_each(self, tiles: Iterable[Box], work: Callable[[Box], None]) -> None:
        for tile in tiles:
            work(tile)
