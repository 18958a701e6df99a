"""What every backend does, and what one with mutable arrays adds."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from xinit._plans import Plan
from xinit._rng.adapter import Adapter
from xinit._spec.arguments import Shape
from xinit._spec.dtypes import DType, as_dtype
from xinit._spec.shard import Box
from xinit._stream.sampler import RawKey


class Backend(ABC):
    """An array library, and a place in it where arrays live."""

    xp: Any
    device: Any = None
    adapter = Adapter()
    default_layout: str | None = None
    has_data = True  # False where arrays have a shape but no values
    spans_processes = False

    @classmethod
    @abstractmethod
    def of(cls, x: Any) -> "Backend":
        """Return the backend where `x` lives."""

    @classmethod
    @abstractmethod
    def on(cls, device: Any, xp: Any = None) -> "Backend":
        """Return the backend for a `device=` argument, which may be None."""

    @abstractmethod
    def create(self, plan: Plan, box: Box, key: RawKey) -> Any:
        """Run `plan` into a new array."""

    @staticmethod
    def evaluate(function: Callable[..., Any], points: NDArray[Any]) -> Any:
        """Apply one of this library's elementwise functions to NumPy points."""
        return function(points)

    def holds_values(self, x: Any) -> bool:
        """Say whether `x` is more than a shape and a dtype."""
        return self.has_data

    def shape_of(self, x: Any) -> Shape:
        return tuple(x.shape)

    def dtype_of(self, x: Any) -> DType:
        return as_dtype(x.dtype)

    def supports(self, dtype: DType) -> bool:
        return True

    def require_dtype(self, dtype: DType) -> None:
        if not self.supports(dtype):
            raise TypeError(f"{self.xp.__name__} has no {dtype.name}; use another dtype")

    def require_size(self, shape: Shape, dtype: DType) -> None:  # noqa: B027
        """Raise for an array that the library would hang on, rather than refuse."""

    def require_writable(self, x: Any) -> None:
        raise immutable_error(self.xp)

    def fill(self, x: Any, plan: Plan, box: Box, key: RawKey) -> None:
        raise immutable_error(self.xp)


class MutableBackend(Backend):
    """A backend whose arrays can be filled in place."""

    @abstractmethod
    def require_writable(self, x: Any) -> None:
        """Raise unless `fill` can give each element of `x` its own value."""

    @abstractmethod
    def fill(self, x: Any, plan: Plan, box: Box, key: RawKey) -> None:
        """Run `plan` into `x`."""


def immutable_error(xp: Any) -> TypeError:
    return TypeError(
        f"{xp.__name__} arrays cannot be filled in place; "
        "use the form without the underscore, which returns a new one"
    )
