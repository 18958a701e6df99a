"""Plans in which no element depends on another."""

import math
from dataclasses import dataclass
from typing import Any

from xinit._plans import Plan
from xinit._plans.primitives import Builder, Writer
from xinit._spec.shard import Box
from xinit._stream.distributions import Distribution
from xinit._stream.sampler import RawKey


@dataclass(frozen=True)
class Constant(Plan):
    value: complex

    @property
    def is_random(self) -> bool:
        return False

    @property
    def stds(self) -> list[float]:
        return [0.0]

    def build(self, builder: Builder, box: Box, key: RawKey) -> Any:
        return builder.xp.full(box.shape, self.value, dtype=builder.native(self.dtype), device=builder.device)

    def write(self, writer: Writer, x: Any, box: Box, key: RawKey) -> None:
        writer.set_all(x, self.value)


@dataclass(frozen=True)
class Draw(Plan):
    """Independent draws: from one distribution, or from one for each entry of `axes.groups`."""

    distributions: tuple[Distribution, ...]

    @property
    def stds(self) -> list[float]:
        return [each.std * math.sqrt(1 + self.dtype.is_complex) for each in self.distributions]

    def build(self, builder: Builder, box: Box, key: RawKey) -> Any:
        x = builder.draw(self.distributions[0], box, key)
        # A selection, unlike a concatenation, leaves XLA free to shard the grouped axis.
        for distribution, part in self._parts(box)[1:]:
            assert self.axes is not None
            later = box.indices(self.axes.grouped) >= part.offset[self.axes.grouped]
            x = builder.xp.where(builder.asarray(later), builder.draw(distribution, box, key), x)
        return x

    def write(self, writer: Writer, x: Any, box: Box, key: RawKey) -> None:
        if len(self.distributions) == 1:
            return writer.sample(x, self.distributions[0], box, key)
        for distribution, part in self._parts(box):
            if part.size:
                with writer.view(x, part.index_in(box)) as view:
                    writer.sample(view, distribution, part, key)

    def _parts(self, box: Box) -> list[tuple[Distribution, Box]]:
        if self.axes is None:
            return []
        parts = (box.cut(self.axes.grouped, groups.start, groups.stop) for groups in self.axes.groups)
        return list(zip(self.distributions, parts, strict=True))
