"""Plans: checked descriptions of a whole weight that can produce any box of it on any backend."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from xinit._backends.portable import Backend
    from xinit._dtypes import DType
    from xinit._layout import Axes
    from xinit._sampler import RawKey
    from xinit._shard import Box


@dataclass(frozen=True)
class Plan(ABC):
    """Plans are hashable and hold no arrays, so they can be cached, pickled and static under jit."""

    dtype: DType
    axes: Axes | None  # None if the layout plays no part
    random: ClassVar[bool] = True

    @property
    def stds(self) -> list[float]:
        """The target standard deviation for each size of group, if there is one."""
        return []

    @property
    def coupled(self) -> list[int]:
        """The axes along which elements depend on each other, so that a piece needs the rest of its layer."""
        return []

    @abstractmethod
    def build(self, backend: Backend, box: Box, key: RawKey) -> Any:
        """Return the values of `box` as a new array."""

    def write(self, backend: Backend, x: Any, box: Box, key: RawKey) -> None:
        """Store the values of `box` in `x`."""
        x[...] = self.build(backend, box, key)
