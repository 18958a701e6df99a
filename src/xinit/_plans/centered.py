"""Kernels that are zero but for their center tap."""

from dataclasses import dataclass
from typing import Any

from xinit._plans import Plan
from xinit._plans.primitives import Builder, Writer
from xinit._spec.axes import Axes
from xinit._spec.shard import Box
from xinit._stream.sampler import RawKey


@dataclass(frozen=True)
class Centered(Plan):
    """`tap` at the position that "same" padding aligns with the input: (size - 1) // 2."""

    axes: Axes
    tap: Plan  # for a weight whose receptive field is one element

    @property
    def is_random(self) -> bool:
        return self.tap.is_random

    @property
    def coupled(self) -> list[int]:
        return self.tap.coupled

    def build(self, builder: Builder, box: Box, key: RawKey) -> Any:
        x = self.tap.build(builder, self._tap_box(box), key)
        for axis, center in self._centers():
            x = builder.keep_where(builder.asarray(box.indices(axis) == center), x)
        return x

    def write(self, writer: Writer, x: Any, box: Box, key: RawKey) -> None:
        middle = box
        for axis, center in self._centers():
            middle = middle.cut(axis, center, center + 1)
        if middle != box:
            writer.set_all(x, 0.0)
        if middle.size:
            with writer.view(x, middle.index_in(box)) as view:
                self.tap.write(writer, view, self._tap_box(box), key)

    def _centers(self) -> list[tuple[int, int]]:
        return [(axis, (self.axes.shape[axis] - 1) // 2) for axis in self.axes.having("r")]

    def _tap_box(self, box: Box) -> Box:
        for axis in self.axes.having("r"):
            box = box.along(axis, 0, 1)
        return box._replace(whole=self.axes.one_tap().shape)
