"""Kernels that are zero but for their center tap."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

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
            x = backend.keep_where(backend.asarray(box.indices(axis) == center), x)
        return x

    def write(self, backend: Backend, x: Any, box: Box, key: RawKey) -> None:
        middle = box
        for axis, center in self._centers():
            middle = middle.cut(axis, center, center + 1)
        if middle != box:
            backend.set_all(x, 0.0)
        if middle.size:
            with backend.view(x, middle.index_in(box)) as view:
                self.tap.write(backend, view, self._tap_box(box), key)

    def _centers(self) -> list[tuple[int, int]]:
        return [(axis, (self.axes.shape[axis] - 1) // 2) for axis in self.axes.having("r")]

    def _tap_box(self, box: Box) -> Box:
        for axis in self.axes.having("r"):
            box = box.along(axis, 0, 1)
        return box._replace(whole=self.axes.one_tap().shape)
