"""Normal weights in which every input misses an exact number of outputs."""

import math
from dataclasses import dataclass
from typing import Any

from xinit._plans import Plan
from xinit._plans.matrices import map_matrices
from xinit._plans.primitives import Builder, Writer
from xinit._spec.axes import Axes
from xinit._spec.dtypes import FLOAT32
from xinit._spec.shard import Box
from xinit._stream.distributions import Distribution, uniform
from xinit._stream.sampler import RawKey

_SCORES = uniform(FLOAT32, -(2.0**31), 2.0**31)


@dataclass(frozen=True)
class Sparse(Plan):
    axes: Axes
    sparsity: float
    values: Distribution

    @property
    def coupled(self) -> list[int]:
        return self.axes.having("o")

    def build(self, builder: Builder, box: Box, key: RawKey) -> Any:
        xp, mask_key = builder.xp, key.twin()

        def scores(cover: Box) -> Any:
            return xp.astype(builder.draw(_SCORES, cover, mask_key), xp.int32)

        def survivors(scores: Any) -> Any:
            rows = scores.shape[1]
            # Without the allowance, 0.07 * 100 = 7.000000000000001 would give 8.
            zeros = math.ceil(self.sparsity * rows * (1 - 2**-50))
            # The row number in the low bits breaks ties.
            row = xp.arange(rows, dtype=xp.int32, device=builder.device)
            scores = scores & -(1 << (rows - 1).bit_length()) | row[:, None]
            return scores > builder.smallest(scores, zeros - 1) if zeros else scores == scores

        x = builder.draw(self.values, box, key)
        if self.dtype.name == "float16" and self.values.step:  # no other draw can round to zero
            x = xp.where(x == 0, xp.full_like(x, self.dtype.tiny), x)
        return builder.keep_where(map_matrices(xp, self.axes, box, self.coupled, scores, survivors), x)

    def write(self, writer: Writer, x: Any, box: Box, key: RawKey) -> None:
        whole_columns = [step * (axis not in self.coupled) for axis, step in enumerate(box.steps)]

        def write_tile(tile: Box) -> None:
            x[tile.index_in(box)] = self.build(writer, tile, key)

        writer.for_each(box.tiles(4 * writer.tile, whole_columns), write_tile)
