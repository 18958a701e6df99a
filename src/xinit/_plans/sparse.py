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
_TALL = 1 << 14  # rows: beyond this, a score that makes room for the row number ties too often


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
            # Without the allowance, 0.07 * 100 = 7.000000000000001 would give 8.
            zeros = math.ceil(self.sparsity * scores.shape[1] * (1 - 2**-50))
            return _all_but_lowest(builder, builder.by_columns(scores), zeros) if zeros else scores == scores

        x = builder.draw(self.values, box, key)
        if self.dtype.name == "float16" and self.values.step:  # no other draw can round to zero
            x = xp.where(x == 0, xp.full_like(x, self.dtype.tiny), x)
        return builder.keep_where(map_matrices(xp, self.axes, box, self.coupled, scores, survivors), x)

    def write(self, writer: Writer, x: Any, box: Box, key: RawKey) -> None:
        whole_columns = [step * (axis not in self.coupled) for axis, step in enumerate(box.steps)]

        def write_tile(tile: Box) -> None:
            x[tile.index_in(box)] = self.build(writer, tile, key)

        writer.for_each(box.tiles(4 * writer.tile, whole_columns), write_tile)


def _all_but_lowest(builder: Builder, scores: Any, count: int) -> Any:
    """Return a mask that leaves out exactly `count` of each column's scores, the lowest."""
    xp, rows = builder.xp, scores.shape[1]
    row = xp.arange(rows, dtype=xp.int32, device=builder.device)[:, None]

    def distinct(scores: Any) -> Any:
        return scores & -(1 << (rows - 1).bit_length()) | row

    if rows <= _TALL:
        ranks = distinct(scores)
    else:
        # Only the rows whose whole score equals the last zero's are in doubt. The score of the row
        # before is as good as a fresh draw to decide between them.
        last = builder.smallest(scores, count - 1)
        is_above, is_below = (xp.astype(mask, xp.int32) for mask in (scores > last, scores < last))
        # The others move beyond ±2**30. They stay varied, since equal values make a selection slow.
        settled = (is_above - is_below) * (3 << 29) + (scores >> 3)
        ranks = xp.where(scores == last, distinct(xp.roll(scores, 1, axis=1) >> 1), settled)
    return ranks > builder.smallest(ranks, count - 1)
