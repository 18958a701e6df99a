"""Plans in which no element depends on another."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from xinit._distributions import Distribution
from xinit._plans import Plan
from xinit._shard import Box

if TYPE_CHECKING:
    from xinit._backends.portable import Backend
    from xinit._sampler import RawKey


@dataclass(frozen=True)
class Constant(Plan):
    value: complex
    random = False

    @property
    def stds(self) -> list[float]:
        return [0.0]

    def build(self, backend: Backend, box: Box, key: RawKey) -> Any:
        return backend.xp.full(box.shape, self.value, dtype=backend.native(self.dtype), device=backend.device)

    def write(self, backend: Backend, x: Any, box: Box, key: RawKey) -> None:
        backend.set_all(x, self.value)


@dataclass(frozen=True)
class Draw(Plan):
    """Independent draws: from one distribution, or from one for each entry of `axes.groups`."""

    distributions: tuple[Distribution, ...]

    @property
    def stds(self) -> list[float]:
        return [each.std * math.sqrt(1 + self.dtype.is_complex) for each in self.distributions]

    def build(self, backend: Backend, box: Box, key: RawKey) -> Any:
        x = backend.draw(self.distributions[0], box, key)
        # A selection, unlike a concatenation, leaves XLA free to shard the grouped axis.
        for distribution, part in self._parts(box)[1:]:
            assert self.axes is not None
            later = box.indices(self.axes.grouped) >= part.offset[self.axes.grouped]
            x = backend.xp.where(backend.asarray(later), backend.draw(distribution, box, key), x)
        return x

    def write(self, backend: Backend, x: Any, box: Box, key: RawKey) -> None:
        if len(self.distributions) == 1:
            return backend.sample(x, self.distributions[0], box, key)
        for distribution, part in self._parts(box):
            if part.size:
                with backend.view(x, part.index_in(box)) as view:
                    backend.sample(view, distribution, part, key)

    def _parts(self, box: Box) -> list[tuple[Distribution, Box]]:
        if self.axes is None:
            return []
        parts = (box.cut(self.axes.grouped, groups.start, groups.stop) for groups in self.axes.groups)
        return list(zip(self.distributions, parts, strict=True))
