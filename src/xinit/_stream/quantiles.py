"""Quantile tables of the standard normal, cut to any interval.

Only correctly rounded operations appear here. `exp` and `erf` vary between platforms, and a
table must not. Integrating relative to the peak also keeps far and narrow intervals exact.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xinit._stream.sampler import FRACTION_BITS, HALF_TABLE, KNOT_BITS

CELLS = 1 << 16


class Support(NamedTuple):
    """An interval, as its point of highest density and its two ends relative to that point."""

    peak: float
    left: float
    right: float

    @classmethod
    def of(cls, lower: float, upper: float) -> "Support":
        """Describe [lower, upper], less the part where the density is below e**-50 of its peak."""
        peak = min(max(0.0, lower), upper)
        reach = 100 / (math.sqrt(peak * peak + 100) + abs(peak))
        return cls(peak, max(lower - peak, -reach), min(upper - peak, reach))


class Quantiles(NamedTuple):
    """Distances from the median, in units of `span / 2**KNOT_BITS`: upper tail, then lower tail."""

    table: NDArray[np.int32]
    median: float
    span: float
    std: float


@lru_cache(maxsize=256)
def quantiles(support: Support) -> Quantiles:
    """Tabulate the inverse distribution function by the midpoint rule."""
    peak, left, right = support
    middle, width = (left + right) / 2, (right - left) / CELLS
    cell = np.arange(CELLS) - (CELLS - 1) / 2
    offset = middle + cell * width
    density = 1 - offset * (peak + offset / 2) / 2**30
    for _ in range(30):  # exp(t) as (1 + t / n) ** n
        density *= density

    upper, lower = _depths(density[::-1]), _depths(density)
    median = (lower[-1] - upper[-1]) / 2
    distance = np.concatenate([upper[-1] - upper, lower[-1] - lower])
    span = distance.max()
    table = np.rint(distance / span * 2**KNOT_BITS).astype(np.int32)

    mean = np.average(cell, weights=density)
    std = math.sqrt(np.average((cell - mean) ** 2, weights=density))
    return Quantiles(table, float(peak + (middle + median * width)), float(span * width), std * width)


def _depths(density: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return how many cells from the start it takes to gather each knot's probability."""
    knots = ((np.arange(HALF_TABLE, dtype=np.int32) << FRACTION_BITS) + (127 << 23)).view(np.float32)
    mass = np.concatenate([[0.0], np.cumsum(density)])
    wanted = np.minimum(knots.astype(np.float64) / 2**32, 0.5) * mass[-1]
    cell = np.searchsorted(mass, wanted, side="right") - 1
    depths: NDArray[np.float64] = cell + (wanted - mass[cell]) / density[cell]
    return depths
