"""The identity matrix of each layer in a weight."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xinit._plans import Plan
from xinit._plans.primitives import Builder, Writer
from xinit._spec.axes import Axes
from xinit._spec.shard import Box
from xinit._stream.sampler import RawKey


@dataclass(frozen=True)
class Eye(Plan):
    """`gain` where a layer's input number equals its output number."""

    axes: Axes
    gain: float

    @property
    def is_random(self) -> bool:
        return False

    def build(self, builder: Builder, box: Box, key: RawKey) -> Any:
        inputs, outputs = map(builder.asarray, _ranks(self.axes, box))
        gain = builder.xp.full((), self.gain, dtype=builder.native(self.dtype), device=builder.device)
        return builder.keep_where(builder.xp.broadcast_to(inputs == outputs, box.shape), gain)

    def write(self, writer: Writer, x: Any, box: Box, key: RawKey) -> None:
        writer.set_all(x, 0.0)
        if writer.takes_index_arrays and {"i", "o"} <= set(self.axes.roles):
            x[_diagonal(self.axes, box)] = self.gain
            return
        for tile in self._tiles_on_diagonal(box, writer.tile):
            x[tile.index_in(box)] = self.build(writer, tile, key)

    def _tiles_on_diagonal(self, box: Box, limit: int) -> Iterator[Box]:
        """Split the box down to `limit` elements, and skip the parts that the diagonal misses."""
        if box.size <= limit:
            yield box
            return
        for part in box.tiles(box.size // 4, spacing=[1] * len(box.shape)):
            inputs, outputs = _ranks(self.axes, part)
            if inputs.min() <= outputs.max() and outputs.min() <= inputs.max():
                yield from self._tiles_on_diagonal(part, limit)


@lru_cache(maxsize=256)
def _diagonal(axes: Axes, box: Box) -> tuple[Any, ...]:
    """Return the index of every element of `box` whose input and output numbers are equal."""
    # Numbers repeat on the side that has groups, and only rise on the other.
    sides = "io" if axes.roles[axes.grouped] == "i" else "oi"
    repeating, rising = (_numbers(axes, side, box).ravel() for side in sides)
    matched = np.flatnonzero(np.isin(repeating, rising))
    index: list[Any] = [slice(None)] * len(box.shape)
    for side, places in zip(sides, (matched, rising.searchsorted(repeating[matched])), strict=True):
        coordinates = np.unravel_index(places, [box.shape[axis] for axis in axes.having(side)])
        for axis, along in zip(axes.having(side), coordinates, strict=True):
            index[axis] = along
    return tuple(index)


@lru_cache(maxsize=256)
def _ranks(axes: Axes, box: Box) -> list[NDArray[np.int32]]:
    """Rank the input and output numbers together, to fit the 32 bits at which some libraries stop."""
    sides = [_numbers(axes, side, box) for side in "io"]
    known = np.union1d(*sides)
    return [known.searchsorted(side).astype(np.int32) for side in sides]


def _numbers(axes: Axes, side: str, box: Box) -> NDArray[np.int64]:
    """Number the inputs or outputs of `box` within their layers, in a shape that broadcasts to it."""
    numbers = np.zeros((1,) * len(box.shape), np.int64)
    for axis in axes.having(side):
        place = box.indices(axis)
        if axis == axes.grouped:  # always the first axis of its side
            for start, stop, size in axes.groups:
                place = np.where((start <= place) & (place < stop), (place - start) % size, place)
        numbers = numbers * box.whole[axis] + place
    return numbers
