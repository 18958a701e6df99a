"""Reduces an array of any library to a few numbers, where it lives."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from array_api_compat import array_namespace

_SAMPLE_SIZE = 2048


class Summary(NamedTuple):
    """`mean` and `std` cover every value; `peak` and `zeros` an even sample of them."""

    size: int = 0
    mean: float = 0.0
    std: float = 0.0
    peak: float = 0.0  # the largest magnitude
    zeros: float = 0.0  # the share of values that are zero
    examples: int = 0  # the length of the first axis
    difference: float = 0.0  # the largest between the first and the last of them

    @classmethod
    def of(cls, measures: Iterable[Any]) -> "Summary":
        size, sampled, nonzero, peak, unit, total, squares, examples, difference = map(float, measures)
        mean = total / size
        variance = max(squares / size - mean * mean, 0.0)
        return cls(
            int(size),
            mean * unit,
            math.sqrt(variance) * unit,
            peak,
            1 - nonzero / sampled,
            int(examples),
            difference,
        )

    @property
    def rms(self) -> float:
        return math.hypot(self.mean, self.std)

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.mean)


def measure(x: Any) -> tuple[Any, ...]:
    """Return the scalars that `Summary.of` takes. They may be traced."""
    xp = array_namespace(x)
    flat = xp.reshape(widened(x), (-1,))
    size = flat.shape[0]
    sample = flat[:: _stride(size)]
    peak = xp.max(xp.abs(sample))
    # In units of the peak, squares neither overflow nor underflow.
    unit = xp.where((peak > 1e-36) & (peak < math.inf), peak, xp.ones_like(peak))
    scaled = flat / unit
    total = xp.sum(scaled)
    scaled *= scaled
    examples = x.shape[0] if x.ndim > 1 else 1
    row = size // examples
    difference = xp.max(xp.abs(flat[:row] - flat[size - row :]))
    return (
        size,
        sample.shape[0],
        xp.count_nonzero(sample),
        peak,
        unit,
        total,
        xp.sum(scaled),
        examples,
        difference,
    )


def summarize(x: Any) -> Summary:
    with np.errstate(all="ignore"):
        return Summary.of(measure(x))


def widened(x: Any) -> Any:
    """Return a real floating-point array in at least 32 bits."""
    xp = array_namespace(x)
    return x if x.dtype in (xp.float32, xp.float64) else xp.astype(x, xp.float32)


def _stride(size: int) -> int:
    """Return a step that shares no factor with any axis, so that the sample visits every channel."""
    stride = size // _SAMPLE_SIZE + 1
    while math.gcd(stride, size) > 1:
        stride += 1
    return stride
