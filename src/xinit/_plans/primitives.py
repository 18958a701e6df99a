"""All that a plan may ask of an array library."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any, Protocol

from numpy.typing import NDArray

from xinit._spec.dtypes import DType
from xinit._spec.shard import Box
from xinit._stream.distributions import Distribution
from xinit._stream.sampler import RawKey


class Builder(Protocol):
    """Makes new arrays."""

    xp: Any  # an Array API namespace
    device: Any

    def draw(self, distribution: Distribution, box: Box, key: RawKey) -> Any:
        """Return the draws of `box`."""

    def native(self, dtype: DType) -> Any:
        """Return the library's own object for `dtype`."""

    def product_dtype(self, dtype: DType) -> DType:
        """Return a dtype whose matrix products are at least as exact as float32 and `dtype`."""

    def asarray(self, x: NDArray[Any]) -> Any:
        """Bring a NumPy array to the device."""

    def add_at(self, x: Any, index: tuple[slice, ...], values: Any) -> Any:
        """Return `x`, which may be overwritten, with `values` added to a part of it."""

    def keep_where(self, condition: Any, x: Any) -> Any:
        """Return `x` where `condition` holds, and zero elsewhere."""

    def orthonormalize(self, gaussians: Any) -> Any:
        """Turn a stack of tall Gaussian matrices into ones with orthonormal columns (docs/stream.md)."""

    def by_columns(self, x: Any) -> Any:
        """Return a stack of matrices, stored so that work along its columns is fast."""

    def smallest(self, x: Any, rank: int) -> Any:
        """Return the element of this rank in each column of a stack of matrices."""


class Writer(Builder, Protocol):
    """Also changes arrays in place."""

    tile: int  # elements in each temporary
    takes_index_arrays: bool  # whether `x[index] = value` works with NumPy arrays in the index

    def sample(self, x: Any, distribution: Distribution, box: Box, key: RawKey) -> None:
        """Store the draws of `box` in `x`."""

    def set_all(self, x: Any, value: complex) -> None:
        """Store `value` in every element of `x`."""

    def view(self, x: Any, index: tuple[Any, ...]) -> AbstractContextManager[Any]:
        """Give a part of `x` to write to."""

    def for_each(self, tiles: Iterable[Box], work: Callable[[Box], None]) -> None:
        """Run `work` on every tile, in any order."""
