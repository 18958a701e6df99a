"""Uniform and normal distributions, reduced to the few numbers that the sampler takes."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xinit._spec.dtypes import DType
from xinit._stream.quantiles import Support, quantiles
from xinit._stream.sampler import LEVEL_BITS

Interval = tuple[float, float]
UNCUT = (-math.inf, math.inf)


@dataclass(frozen=True)
class Distribution:
    """Values are `clamp((level >> shift | 1) * step + center, low, high)` for a random int32 level.

    The bounds are numbers of `dtype`, so they still hold after rounding to it.
    """

    dtype: DType
    support: Support | None  # of the normal that shapes the levels; None leaves them uniform
    shift: int
    step: float
    center: float
    low: float
    high: float
    std: float = field(compare=False)  # for reports

    @cached_property
    def table(self) -> NDArray[np.int32] | None:
        return None if self.support is None else quantiles(self.support).table

    @cached_property
    def reals(self) -> NDArray[np.floating[Any]]:
        return np.array([self.step, self.center, self.low, self.high], self.dtype.working)


def uniform(dtype: DType, low: float, high: float) -> Distribution:
    """U[low, high), or the constant `low` if the two are equal."""
    dtype.require_room(max(abs(low), abs(high)))
    if low == high:
        return _point(dtype, low)
    # Just below zero lies a subnormal, which reads as zero after `torch.set_flush_denormal(True)`.
    last = math.nextafter(high, low) if high else -dtype.tiny
    span, bounds = high / 2 - low / 2, (low, last)
    return _fit(dtype, None, low / 2 + high / 2, span, bounds, span / math.sqrt(3))


def normal(dtype: DType, mean: float, std: float, sigmas: Interval = UNCUT) -> Distribution:
    """N(mean, std**2), cut to `mean + std * sigmas`."""
    if std == 0:
        return _point(dtype, mean)
    support = Support.of(*sigmas)
    if not support.right - support.left > 1e-100:
        raise ValueError(f"sigmas={sigmas} is too narrow or too far out to sample; widen it or move it in")
    curve = quantiles(support)
    center, span = mean + std * curve.median, std * curve.span
    dtype.require_room(abs(center) + span)
    bounds = (mean + std * sigmas[0], mean + std * sigmas[1])
    return _fit(dtype, support, center, span, bounds, std * curve.std)


def _point(dtype: DType, value: float) -> Distribution:
    dtype.require_room(abs(value))
    value = dtype.round(value)
    return Distribution(dtype, None, 0, 0.0, value, value, value, 0.0)


def _fit(
    dtype: DType, support: Support | None, center: float, span: float, bounds: Interval, std: float
) -> Distribution:
    """Stretch the levels over `center ± span`."""
    low = dtype.round(max(bounds[0], -dtype.max), math.ceil)
    high = dtype.round(min(bounds[1], dtype.max), math.floor)
    if low > high:
        raise ValueError(
            f"no {dtype.name} number lies between {bounds[0]} and {bounds[1]}; "
            "use a wider interval or a wider dtype"
        )
    tiny = dtype.wide.tiny
    if abs(center) + std < max(dtype.tiny, 16 * tiny):
        raise ValueError(f"a std of {std:.4g} underflows {dtype.name}; use a larger scale or a wider dtype")

    # Some backends flush subnormals, so none may arise. A very small scale takes fewer, larger
    # steps, and a center near zero lies between two of them.
    bits = 31 if support is None else LEVEL_BITS
    shift = next((n for n in range(bits) if math.ldexp(span, n - bits) >= tiny), bits)
    step = dtype.wide.round(math.ldexp(span, shift - bits))
    if step and abs(center) < tiny * 2**dtype.wide.precision:
        center = 2 * step * round(center / (2 * step))
    return Distribution(dtype, support, shift, step, dtype.wide.round(center), low, high, std)
