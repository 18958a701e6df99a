"""Haar-distributed orthogonal and unitary weights, one for each layer."""

import math
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from xinit._plans import Plan
from xinit._plans.matrices import map_matrices
from xinit._plans.primitives import Builder
from xinit._spec.axes import Axes
from xinit._spec.shard import Box
from xinit._stream.distributions import normal
from xinit._stream.sampler import RawKey

_normal = cache(normal)


@dataclass(frozen=True)
class Orthogonal(Plan):
    axes: Axes
    gain: float

    @property
    def coupled(self) -> list[int]:
        return self.axes.having("ior")

    @property
    def stds(self) -> list[float]:
        taps = self.axes.size_of("r") or 1
        fans = map(self.axes.fans, self.axes.groups)
        return [self.gain / math.sqrt(max(fan_in, fan_out // taps, 1)) for fan_in, fan_out in fans]

    def build(self, builder: Builder, box: Box, key: RawKey) -> Any:
        xp, gaussian = builder.xp, _normal(builder.product_dtype(self.dtype), 0.0, 1.0)
        # A square matrix keeps its axis order, so that "oi" and "io" give the same values.
        outputs_first = self.axes.roles.lstrip("b").startswith("o")

        def orthogonalize(x: Any) -> Any:
            tall = outputs_first if x.shape[1] == x.shape[2] else x.shape[1] > x.shape[2]
            return builder.orthonormalize(x) if tall else builder.orthonormalize(x.mT).mT

        draw = partial(builder.draw, gaussian, key=key)
        with np.errstate(under="ignore"):  # an entry close to zero may round to it
            x = map_matrices(xp, self.axes, box, self.coupled, draw, orthogonalize)
            return xp.astype(x if self.gain == 1 else x * self.gain, builder.native(self.dtype), copy=False)
