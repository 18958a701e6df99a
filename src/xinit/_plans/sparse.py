"""Normal weights in which every input misses an exact number of outputs."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from xinit._distributions import Distribution, uniform
from xinit._dtypes import FLOAT32
from xinit._layout import Axes
from xinit._plans import Plan
from xinit._plans.matrices import map_matrices
from xinit._shard import Box

if TYPE_CHECKING:
    from xinit._backends.portable import Backend
    from xinit._sampler import RawKey

_SCORES = uniform(FLOAT32, -(2.0**31), 2.0**31)


@dataclass(frozen=True)
class Sparse(Plan):
    axes: Axes
    sparsity: float
    values: Distribution

    @property
    def coupled(self) -> list[int]:
        return self.axes.having("o")

    def build(self, backend: Backend, box: Box, key: RawKey) -> Any:
        xp, mask_key = backend.xp, key.twin()

        def scores(cover: Box) -> Any:
            return xp.astype(backend.draw(_SCORES, cover, mask_key), xp.int32)

        def survivors(scores: Any) -> Any:
            rows = scores.shape[1]
            # Without the allowance, 0.07 * 100 = 7.000000000000001 would give 8.
            zeros = math.ceil(self.sparsity * rows * (1 - 2**-50))
            # The row number in the low bits breaks ties.
            row = xp.arange(rows, dtype=xp.int32, device=backend.device)
            scores = scores & -(1 << (rows - 1).bit_length()) | row[:, None]
            return scores > backend.smallest(scores, zeros - 1) if zeros else scores == scores

        x = backend.draw(self.values, box, key)
        if self.dtype.name == "float16" and self.values.step:  # no other draw can round to zero
            x = xp.where(x == 0, xp.full_like(x, self.dtype.tiny), x)
        return backend.keep_where(map_matrices(backend, self.axes, box, self.coupled, scores, survivors), x)

    def write(self, backend: Backend, x: Any, box: Box, key: RawKey) -> None:
        whole_columns = [step * (axis not in self.coupled) for axis, step in enumerate(box.steps)]

        def write_tile(tile: Box) -> None:
            x[tile.index_in(box)] = self.build(backend, tile, key)

        backend.for_each(box.tiles(4 * backend.tile, whole_columns), write_tile)
