"""The backend for any Array API namespace, and the base of the faster ones."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import array_api_compat
from numpy.typing import NDArray

from xinit._arguments import Shape
from xinit._backends.array_ops import sample_tile
from xinit._distributions import Distribution
from xinit._dtypes import DTYPES, DType, as_dtype
from xinit._plans import Plan
from xinit._sampler import RawKey
from xinit._shard import Box


class Backend:
    """An array library and a device in it."""

    default_layout: str | None = None
    has_data = True
    immutable = False
    slices_are_views = False  # the standard lets them be copies
    tile = 1 << 16  # elements in each temporary

    def __init__(self, xp: Any, device: Any = None) -> None:
        self.xp, self.device = xp, device

    # Reading a call's arguments.

    @classmethod
    def of(cls, x: Any) -> Backend:
        """Return the backend where `x` lives."""
        return cls(array_api_compat.array_namespace(x), array_api_compat.device(x))

    @classmethod
    def on(cls, device: Any, xp: Any = None) -> Backend:
        """Return the backend for a `device=` argument, which may be None."""
        return cls(xp, device)

    @staticmethod
    def key_words(rng: Any) -> Any:
        """Draw two 32-bit words from one of this library's generators, or return None if it is not one."""

    @staticmethod
    def device_of_rng(rng: Any) -> Any:
        """Return the device to which one of this library's generators is tied, if any."""

    @staticmethod
    def evaluate(function: Callable[..., Any], points: NDArray[Any]) -> Any:
        """Apply one of this library's elementwise functions to NumPy points."""
        return function(points)

    def default_rng(self) -> Any:
        """Return what `rng=None` stands for."""

    def accept(self, key: RawKey) -> RawKey:
        """Return `key` in the form that this backend reads."""
        if type(key.words) is tuple:
            return key
        if array_api_compat.is_jax_array(key.words):
            raise TypeError("a traced JAX key can only make JAX arrays; use a concrete key or an int")
        return key.on_host()

    def shape_of(self, x: Any) -> Shape:
        return tuple(x.shape)

    def dtype_of(self, x: Any) -> DType:
        try:
            return as_dtype(x.dtype)
        except TypeError:  # the standard promises only that dtypes can be compared
            for name in DTYPES:
                if hasattr(self.xp, name) and x.dtype == getattr(self.xp, name):
                    return DTYPES[name]
            raise

    def require_dtype(self, dtype: DType) -> None:
        try:
            self.native(dtype)
        except AttributeError:
            raise TypeError(f"{self.xp.__name__} has no {dtype.name}; use another dtype") from None

    def require_writable(self, x: Any) -> None:
        if self.immutable or not array_api_compat.is_writeable_array(x):
            raise TypeError(
                f"{self.xp.__name__} arrays cannot be filled in place; "
                "use the form without the underscore, which returns a new one"
            )

    # Running a plan.

    def create(self, plan: Plan, box: Box, key: RawKey) -> Any:
        x = self.empty(box.shape, plan.dtype)
        self.write(x, plan, box, key)
        return x

    def write(self, x: Any, plan: Plan, box: Box, key: RawKey) -> None:
        plan.write(self, x, box, key)

    # What plans are made of.

    def sample(self, x: Any, distribution: Distribution, box: Box, key: RawKey) -> None:
        """Fill `x` with the draws of `box`. A faster backend overrides this."""
        for tile in box.tiles(self.tile):
            values = sample_tile(self.xp, self.device, distribution, tile, key)
            x[tile.index_in(box)] = self.xp.astype(values, x.dtype, copy=False)

    def draw(self, distribution: Distribution, box: Box, key: RawKey) -> Any:
        x = self.empty(box.shape, distribution.dtype)
        self.sample(x, distribution, box, key)
        return x

    def native(self, dtype: DType) -> Any:
        return getattr(self.xp, dtype.name)

    def product_dtype(self, dtype: DType) -> DType:
        """Return a dtype whose matrix products are at least as exact as float32 and `dtype`."""
        return dtype.wide

    def empty(self, shape: Shape, dtype: DType) -> Any:
        return self.xp.empty(shape, dtype=self.native(dtype), device=self.device)

    @contextmanager
    def view(self, x: Any, index: tuple[Any, ...]) -> Iterator[Any]:
        """Yield a part of `x` to write to."""
        part = x[index]
        yield part
        if not self.slices_are_views:
            x[index] = part

    def set_all(self, x: Any, value: complex) -> None:
        x[...] = value

    def add_at(self, x: Any, index: tuple[slice, ...], values: Any) -> Any:
        """Return `x`, which may be overwritten, with `values` added to a part of it."""
        x[index] += values
        return x

    def keep_where(self, condition: Any, x: Any) -> Any:
        return self.xp.where(condition, x, self.xp.zeros((), dtype=x.dtype, device=self.device))

    def smallest(self, x: Any, rank: int) -> Any:
        """Return the element of this rank in each column of a stack of matrices."""
        return self.xp.sort(x, axis=1, stable=False)[:, rank : rank + 1, :]

    def asarray(self, x: NDArray[Any]) -> Any:
        return self.xp.asarray(x, device=self.device)

    def for_each(self, tiles: Iterable[Box], work: Callable[[Box], None]) -> None:
        for tile in tiles:
            work(tile)


def require_distinct_elements(shape: Sequence[int], strides: Sequence[int], itemsize: int) -> int:
    """Return how much memory a strided array spans. Raise if two of its elements may share any."""
    reach = itemsize
    for stride, size in sorted(zip(map(abs, strides), shape, strict=True)):
        if size > 1 and stride < reach and 0 not in shape:
            raise ValueError(
                "the array is broadcast or overlapping, so its elements share memory; "
                "fill a copy, or use the form without the underscore"
            )
        reach += (size - 1) * stride
    return reach
