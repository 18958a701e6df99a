"""Plans: checked descriptions of a whole weight that can produce any box of it in any library."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from xinit._plans.primitives import Builder, Writer
from xinit._spec.axes import Axes
from xinit._spec.dtypes import DType
from xinit._spec.shard import Box
from xinit._stream.sampler import RawKey


@dataclass(frozen=True)
class Plan(ABC):
    """Plans are hashable and hold no arrays, so they can be cached, pickled and static under jit."""

    dtype: DType
    axes: Axes | None  # None if the layout plays no part

    @property
    def is_random(self) -> bool:
        return True

    @property
    def stds(self) -> list[float]:
        """The target standard deviation for each size of group, if there is one."""
        return []

    @property
    def coupled(self) -> list[int]:
        """The axes along which elements depend on each other, so that a piece needs the rest of its layer."""
        return []

    @abstractmethod
    def build(self, builder: Builder, box: Box, key: RawKey) -> Any:
        """Return the values of `box` as a new array."""

    def write(self, writer: Writer, x: Any, box: Box, key: RawKey) -> None:
        """Store the values of `box` in `x`."""
        x[...] = self.build(writer, box, key)
