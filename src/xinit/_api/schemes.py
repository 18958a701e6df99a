"""The initializers. Each turns a weight's shape, dtype and layout into a plan, and touches no array."""

import math
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, get_args

import numpy as np

from xinit._api.gain import Gain, as_gain
from xinit._plans import Plan
from xinit._plans.centered import Centered
from xinit._plans.elementwise import Constant, Draw
from xinit._plans.eye import Eye
from xinit._plans.orthogonal import Orthogonal
from xinit._plans.sparse import Sparse
from xinit._spec.arguments import Shape, choice, real
from xinit._spec.axes import Axes, equal_fans
from xinit._spec.dtypes import DType, dtype_name
from xinit._spec.layout import Layout, Roles
from xinit._stream import distributions
from xinit._stream.distributions import Distribution

Mode = Literal["fan_in", "fan_out", "fan_avg", "fan_geo_avg"]
Family = Literal["uniform", "normal", "truncated_normal"]


class Weight(NamedTuple):
    shape: Shape
    dtype: DType
    layout: Roles | None

    def axes(self, *, symmetric: bool) -> Axes:
        return Axes.of(self.shape, self.layout, symmetric=symmetric)

    def per_part(self, scale: float) -> float:
        """Share a scale between the two parts of a complex weight."""
        return scale / math.sqrt(2) if self.dtype.is_complex else scale


_FANS: dict[str, Callable[[int, int], float]] = {
    "fan_in": lambda fan_in, fan_out: fan_in,
    "fan_out": lambda fan_in, fan_out: fan_out,
    "fan_avg": lambda fan_in, fan_out: (fan_in + fan_out) / 2,
    "fan_geo_avg": lambda fan_in, fan_out: math.sqrt(fan_in * fan_out),
}
_STD_WITHIN_TWO_SIGMAS = 0.87962566103423978


def _bound(gain: float, fan: float) -> float:
    return gain * math.sqrt(3 / fan)


def _scaled(weight: Weight, gain: float, mode: str, distribution: str) -> Plan:
    """Draw with variance `gain**2 / fan`."""
    mode = choice("mode", mode, _FANS)
    distribution = choice("distribution", distribution, get_args(Family))
    gain = weight.per_part(gain)

    def with_fan(fan: float) -> Distribution:
        if distribution == "uniform":
            return distributions.uniform(weight.dtype, -_bound(gain, fan), _bound(gain, fan))
        std = gain / math.sqrt(fan)
        if distribution == "normal":
            return distributions.normal(weight.dtype, 0.0, std)
        return distributions.normal(weight.dtype, 0.0, std / _STD_WITHIN_TWO_SIGMAS, (-2.0, 2.0))

    if not weight.shape and weight.layout == Roles(""):  # JAX and Keras give a scalar fans of one
        return Draw(weight.dtype, None, (with_fan(1),))
    axes = weight.axes(symmetric=mode.endswith("avg"))
    fans = (_FANS[mode](*axes.fans(groups)) or 1 for groups in axes.groups)
    return Draw(weight.dtype, axes, tuple(map(with_fan, fans)))


def _orthogonal(dtype: DType, axes: Axes, gain: float) -> Plan:
    plan = Orthogonal(dtype, axes, gain)
    _require_gain_to_fit(dtype, gain, min(plan.stds))
    return plan


def _require_gain_to_fit(dtype: DType, gain: float, typical_value: float) -> None:
    dtype.require_room(gain)
    if gain and typical_value < dtype.tiny:
        raise ValueError(f"a gain of {gain:.4g} underflows {dtype.name}; use a larger gain or a wider dtype")


def xavier_bound(shape: Sequence[int], gain: Gain = 1.0, layout: str | Layout | None = None) -> float:
    """Return the bound of `xavier_uniform`: ``gain * sqrt(6 / (fan_in + fan_out))``.

    Examples
    --------
    >>> xinit.xavier_bound((16, 8))
    0.5
    """
    return _bound(as_gain(gain), _FANS["fan_avg"](*equal_fans(shape, layout, symmetric=True)) or 1)


def variance_scaling(
    weight: Weight, scale: float = 1.0, mode: Mode = "fan_in", distribution: Family = "normal"
) -> Plan:
    """Draw with mean zero and variance ``scale / fan``."""
    return _scaled(weight, math.sqrt(real("scale", scale, signed=False)), mode, distribution)


def xavier_uniform(weight: Weight, gain: Gain = 1.0) -> Plan:
    """Draw from U(-a, a) with ``a = gain * sqrt(6 / (fan_in + fan_out))`` (Glorot and Bengio, 2010)."""
    return _scaled(weight, as_gain(gain), "fan_avg", "uniform")


def xavier_normal(weight: Weight, gain: Gain = 1.0) -> Plan:
    """Draw from an uncut normal with ``std = gain * sqrt(2 / (fan_in + fan_out))``."""
    return _scaled(weight, as_gain(gain), "fan_avg", "normal")


def kaiming_uniform(weight: Weight, *, gain: Gain = "relu", mode: Mode = "fan_in") -> Plan:
    """Draw from U(-a, a) with ``a = gain * sqrt(3 / fan)`` (He et al., 2015)."""
    return _scaled(weight, as_gain(gain), mode, "uniform")


def kaiming_normal(weight: Weight, *, gain: Gain = "relu", mode: Mode = "fan_in") -> Plan:
    """Draw from an uncut normal with ``std = gain / sqrt(fan)``."""
    return _scaled(weight, as_gain(gain), mode, "normal")


def lecun_uniform(weight: Weight, gain: Gain = 1.0) -> Plan:
    """Draw from U(-a, a) with ``a = gain * sqrt(3 / fan_in)``."""
    return _scaled(weight, as_gain(gain), "fan_in", "uniform")


def lecun_normal(weight: Weight, gain: Gain = 1.0) -> Plan:
    """Draw from an uncut normal with ``std = gain / sqrt(fan_in)``."""
    return _scaled(weight, as_gain(gain), "fan_in", "normal")


def uniform(weight: Weight, low: float = 0.0, high: float = 1.0) -> Plan:
    """Draw from [low, high), which holds after rounding and for each part of a complex weight."""
    low, high = real("low", low), real("high", high)
    if low > high:
        raise ValueError(f"low={low} must not exceed high={high}")
    return Draw(weight.dtype, None, (distributions.uniform(weight.dtype, low, high),))


def normal(weight: Weight, mean: float = 0.0, std: float = 1.0) -> Plan:
    """Draw from a normal. Each part of a complex weight has this mean and half the variance."""
    return truncated_normal(weight, mean, std, sigmas=distributions.UNCUT)


def truncated_normal(
    weight: Weight, mean: float = 0.0, std: float = 1.0, *, sigmas: Sequence[float] = (-2.0, 2.0)
) -> Plan:
    """Draw from a normal cut to ``mean + std * sigmas``. `std` is that of the normal before the cut."""
    try:
        lower, upper = sigmas
    except (TypeError, ValueError):
        raise ValueError(f"sigmas must be a pair (lower, upper), got sigmas={sigmas!r}") from None
    cut = real("sigmas", lower, finite=False), real("sigmas", upper, finite=False)
    if cut[0] >= cut[1]:
        raise ValueError(f"sigmas={cut} is an empty interval; the lower end must be below the upper")
    mean, std = real("mean", mean), weight.per_part(real("std", std, signed=False))
    return Draw(weight.dtype, None, (distributions.normal(weight.dtype, mean, std, cut),))


def orthogonal(weight: Weight, gain: Gain = 1.0) -> Plan:
    """Draw a Haar-random orthogonal matrix for each layer, and multiply by `gain`.

    The matrix has a row for each output. Inputs and receptive field make up its columns.
    """
    return _orthogonal(weight.dtype, weight.axes(symmetric=True), as_gain(gain))


def delta_orthogonal(weight: Weight, gain: Gain = 1.0) -> Plan:
    """Put an orthogonal matrix at a kernel's center and zeros around it (Xiao et al., 2018).

    A "same"-padded convolution then preserves norms, if it has no fewer outputs than inputs.
    """
    axes = weight.axes(symmetric=True)
    return Centered(weight.dtype, axes, _orthogonal(weight.dtype, axes.one_tap(), as_gain(gain)))


def identity(weight: Weight, gain: Gain = 1.0) -> Plan:
    """Pass each input to the output of the same number: an eye matrix, or a Dirac kernel."""
    gain, axes = as_gain(gain), weight.axes(symmetric=True)
    _require_gain_to_fit(weight.dtype, gain, weight.dtype.round(gain))
    eye = Eye(weight.dtype, axes.one_tap(), weight.dtype.round(gain))
    return Centered(weight.dtype, axes, eye) if "r" in axes.roles else eye


def sparse(weight: Weight, sparsity: float, std: float = 0.01) -> Plan:
    """Draw from a normal, then zero exactly ``ceil(sparsity * outputs)`` of each input's weights.

    A matrix with no layout gets that share of zeros in each column.
    """
    is_single = dtype_name(getattr(sparsity, "dtype", float)) == "float32"
    sparsity = real("sparsity", sparsity)
    if is_single:  # its 0.07 is 0.0700000003, which would round up
        sparsity = float(str(np.float32(sparsity)))
    if not 0 <= sparsity <= 1:
        raise ValueError(f"sparsity is a fraction in [0, 1], got sparsity={sparsity}")
    values = distributions.normal(weight.dtype, 0.0, weight.per_part(real("std", std, signed=False)))
    return Sparse(weight.dtype, weight.axes(symmetric=True), sparsity, values)


def constant(weight: Weight, value: complex) -> Plan:
    """Set every element to `value`."""

    def rounded(part: complex) -> float:
        number = real("value", part, finite=False)
        weight.dtype.require_room(abs(number) if math.isfinite(number) else 0)
        return weight.dtype.round(number)

    if weight.dtype.is_complex and "complex" in dtype_name(getattr(value, "dtype", type(value))):
        return Constant(weight.dtype, None, complex(rounded(value.real), rounded(value.imag)))
    return Constant(weight.dtype, None, rounded(value))


def zeros(weight: Weight) -> Plan:
    """Set every element to zero."""
    return constant(weight, 0.0)


def ones(weight: Weight) -> Plan:
    """Set every element to one."""
    return constant(weight, 1.0)
