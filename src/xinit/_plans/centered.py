"""Kernels that are zero but for their center tap, and the identity matrix that may sit there."""

from __future__ import annotations

from dataclasses import dataclass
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
class Centered(Plan):
    """`tap` at the position that "same" padding aligns with the input: (size - 1) // 2."""

    axes: Axes
    tap: Plan  # for a weight whose receptive field is one element

    @property
    def random(self) -> bool:  # type: ignore[override]
        return self.tap.random

    @property
    def coupled(self) -> list[int]:
        return self.tap.coupled

    def build(self, backend: Backend, box: Box, key: RawKey) -> Any:
        x = self.tap.build(backend, self._tap_box(box), key)
        for axis, center in self._centers():
            x = backend.keep_where(backend.along(np.arange(box.whole[axis]) == center, axis, box), x)
        return x

    def write(self, backend: Backend, x: Any, box: Box, key: RawKey) -> None:
        middle = box
        for axis, center in self._centers():
            middle = middle.cut(axis, center, center + 1)
        if middle != box:
            backend.set_all(x, 0.0)
        if middle.size:
            self.tap.write(backend, x[middle.index_in(box)], self._tap_box(box), key)

    def _centers(self) -> list[tuple[int, int]]:
        return [(axis, (self.axes.shape[axis] - 1) // 2) for axis in self.axes.having("r")]

    def _tap_box(self, box: Box) -> Box:
        for axis in self.axes.having("r"):
            box = box.along(axis, 0, 1)
        return box._replace(whole=self.axes.one_tap().shape)


@dataclass(frozen=True)
class Eye(Plan):
    """`gain` where a layer's input number equals its output number."""

    axes: Axes
    gain: float
    random = False

    def build(self, backend: Backend, box: Box, key: RawKey) -> Any:
        xp = backend.xp
        inputs, outputs = (xp.asarray(self._numbers(side, box), device=backend.device) for side in "io")
        gain = xp.full((), self.gain, dtype=backend.native(self.dtype), device=backend.device)
        return backend.keep_where(xp.broadcast_to(inputs == outputs, box.shape), gain)

    def write(self, backend: Backend, x: Any, box: Box, key: RawKey) -> None:
        backend.set_all(x, 0.0)
        self._write_diagonal(backend, x, box, key)

    def _write_diagonal(self, backend: Backend, x: Any, box: Box, key: RawKey) -> None:
        """Halve the box, and skip the halves that the diagonal misses."""
        inputs, outputs = self._numbers("i", box), self._numbers("o", box)
        if inputs.min() > outputs.max() or outputs.min() > inputs.max():
            return
        if box.size <= backend.tile:
            return super().write(backend, x, box, key)
        for half in box.tiles(box.size - 1, spacing=[1] * len(box.shape)):
            self._write_diagonal(backend, x[half.index_in(box)], half, key)

    def _numbers(self, side: str, box: Box) -> NDArray[np.int32]:
        """Number the inputs or outputs of `box` within their layers, in a shape that broadcasts to it."""
        numbers = np.zeros((1,) * len(box.shape), np.int32)
        for axis in self.axes.having(side):
            place = np.arange(box.offset[axis], box.offset[axis] + box.shape[axis], dtype=np.int32)
            if axis == self.axes.grouped:  # always the first axis of its side
                for start, stop, size in self.axes.groups:
                    place = np.where((start <= place) & (place < stop), (place - start) % size, place)
            numbers = numbers * box.whole[axis] + place.reshape(-1, *(1,) * (len(box.shape) - axis - 1))
        return numbers
