"""The identity matrix of each layer in a weight."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from xinit._layout import Axes
from xinit._plans import Plan
from xinit._shard import Box

if TYPE_CHECKING:
    from xinit._backends.portable import Backend
    from xinit._sampler import RawKey


@dataclass(frozen=True)
class Eye(Plan):
    """`gain` where a layer's input number equals its output number."""

    axes: Axes
    gain: float
    random = False

    def build(self, backend: Backend, box: Box, key: RawKey) -> Any:
        inputs, outputs = map(backend.asarray, _ranks(self.axes, box))
        gain = backend.xp.full((), self.gain, dtype=backend.native(self.dtype), device=backend.device)
        return backend.keep_where(backend.xp.broadcast_to(inputs == outputs, box.shape), gain)

    def write(self, backend: Backend, x: Any, box: Box, key: RawKey) -> None:
        backend.set_all(x, 0.0)
        for tile in self._tiles_on_diagonal(box, backend.tile):
            x[tile.index_in(box)] = self.build(backend, tile, key)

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
