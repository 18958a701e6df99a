"""Rectangular pieces of an array, and the global indices of their elements."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xinit._spec.arguments import Shape, sizes


@dataclass(frozen=True, init=False)
class Shard:
    """Says that an array is the piece of a larger one that starts at `offset`.

    The piece gets exactly that slice of the whole, with fans from `global_shape`.

    Examples
    --------
    >>> whole = xinit.xavier_uniform((8, 6), rng=0)
    >>> piece = xinit.xavier_uniform((2, 6), rng=0, shard=xinit.Shard((8, 6), (4, 0)))
    >>> bool((piece == whole[4:6]).all())
    True
    """

    global_shape: Shape
    offset: Shape

    def __init__(self, global_shape: Sequence[int], offset: Sequence[int]) -> None:
        object.__setattr__(self, "global_shape", sizes("global_shape", global_shape))
        object.__setattr__(self, "offset", sizes("offset", offset))
        if len(self.offset) != len(self.global_shape):
            raise ValueError(f"{self} needs one offset for each axis of its global shape")


class Box(NamedTuple):
    """The piece of size `shape` at `offset` in an array of size `whole`."""

    whole: Shape
    offset: Shape
    shape: Shape

    @classmethod
    def of(cls, shape: Shape, shard: Shard | None = None) -> "Box":
        if shard is None:
            box = cls(shape, (0,) * len(shape), shape)
        elif isinstance(shard, Shard):
            box = cls(shard.global_shape, shard.offset, shape)
        else:
            raise TypeError(f"shard must be xinit.Shard(global_shape, offset), got {shard!r}")
        if len(shape) != len(box.whole) or any(at + n > limit for limit, at, n in zip(*box, strict=True)):
            raise ValueError(f"a piece of shape {shape} does not fit in {shard}; check its offset and shape")
        if math.prod(box.whole) >= 2**62:
            raise ValueError(f"shape {box.whole} is too large: an array has fewer than 2**62 elements")
        return box

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def steps(self) -> Shape:
        """How far the global index moves for one step along each axis."""
        return tuple(math.prod(self.whole[axis + 1 :]) for axis in range(len(self.whole)))

    @property
    def start(self) -> int:
        """The global index of the first element."""
        return sum(at * step for at, step in zip(self.offset, self.steps, strict=True))

    def indices(self, axis: int) -> NDArray[np.int64]:
        """Return the global coordinates along one axis, in a shape that broadcasts to the box."""
        line = self.offset[axis] + np.arange(self.shape[axis], dtype=np.int64)
        return line.reshape(-1, *(1,) * (len(self.shape) - axis - 1))

    def along(self, axis: int, start: int, stop: int) -> "Box":
        """Move one axis to the global range [start, stop)."""
        offset, shape = list(self.offset), list(self.shape)
        offset[axis], shape[axis] = start, stop - start
        return Box(self.whole, tuple(offset), tuple(shape))

    def cut(self, axis: int, start: int, stop: int) -> "Box":
        """Keep what lies in the global range [start, stop) of one axis, which may be nothing."""
        start = max(start, self.offset[axis])
        return self.along(axis, start, max(start, min(stop, self.offset[axis] + self.shape[axis])))

    def piece(self, ranges: Sequence[Sequence[int]]) -> "Box":
        """Return the part that has a (start, stop) along each axis, counted from this box's corner."""
        offset = tuple(at + start for at, (start, _) in zip(self.offset, ranges, strict=True))
        return Box(self.whole, offset, tuple(stop - start for start, stop in ranges))

    def index_in(self, outer: "Box") -> tuple[Any, ...]:
        """Return the index that views this box in an array that holds `outer`."""
        ranges = zip(self.offset, outer.offset, self.shape, strict=True)
        return (*(slice(at - origin, at - origin + n) for at, origin, n in ranges), ...)

    def as_real(self) -> "Box":
        """Describe complex elements as a last axis of two real ones."""
        return Box((*self.whole, 2), (*self.offset, 0), (*self.shape, 2))

    def merged_axes(self, strides: Sequence[int] | None = None) -> list[tuple[int, int, int]]:
        """Return the fewest (size, index step, memory stride) that walk the box in C order.

        The last is a run of consecutive indices. Without `strides`, memory is contiguous.
        """
        if strides is None:
            strides = Box.of(self.shape).steps
        axes = [(1, 1, strides[-1] if strides else 1)]
        for size, step, stride in reversed(list(zip(self.shape, self.steps, strides, strict=True))):
            count, inner_step, inner_stride = axes[0]
            if step == count * inner_step and (count == 1 or stride == count * inner_stride):
                axes[0] = (size * count, inner_step, stride if count == 1 else inner_stride)
            elif size > 1:
                axes.insert(0, (size, step, stride))
        return axes

    def tiles(self, limit: int, spacing: Sequence[int] | None = None) -> Iterator["Box"]:
        """Split into boxes of at most `limit` elements, by halving the axis with the largest size * spacing.

        An axis whose spacing is zero stays whole, even if that breaks the limit.
        """
        spacing = self.steps if spacing is None else spacing
        tile = list(self.shape)
        while math.prod(tile) > limit:
            spread, axis = max((n * spacing[axis], axis) for axis, n in enumerate(tile) if n > 1)
            if not spread:
                break
            tile[axis] = (tile[axis] + 1) // 2
        starts = (range(at, at + n, step) for at, n, step in zip(self.offset, self.shape, tile, strict=True))
        lengths = (
            [min(step, n - k) for k in range(0, n, step)] for n, step in zip(self.shape, tile, strict=True)
        )
        return map(partial(Box, self.whole), itertools.product(*starts), itertools.product(*lengths))
