"""Activations on the Array API, for plain stacks."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from array_api_compat import array_namespace

from xinit._api.gain import Activation
from xinit._spec.arguments import choice


def _sigmoid(xp: Any, z: Any) -> Any:
    return (1 + xp.tanh(z / 2)) / 2


def _elu(xp: Any, z: Any, alpha: float = 1.0) -> Any:
    return xp.where(z > 0, z, alpha * xp.expm1(-xp.abs(z)))


_BY_NAME: dict[str, Callable[[Any, Any], Any]] = {
    "linear": lambda xp, z: z,
    "identity": lambda xp, z: z,
    "sigmoid": _sigmoid,
    "tanh": lambda xp, z: xp.tanh(z),
    "relu": lambda xp, z: xp.maximum(z, xp.zeros_like(z)),
    "leaky_relu": lambda xp, z: xp.maximum(z, 0.01 * z),
    "elu": _elu,
    "selu": lambda xp, z: 1.0507009873554805 * _elu(xp, z, 1.6732632423543772),
    # The Array API has no erf, so this is the usual tanh approximation.
    "gelu": lambda xp, z: z * _sigmoid(xp, math.sqrt(8 / math.pi) * z * (1 + 0.044715 * z * z)),
    "silu": lambda xp, z: z * _sigmoid(xp, z),
    "mish": lambda xp, z: z * xp.tanh(xp.logaddexp(z, xp.zeros_like(z))),
}


def as_function(activation: Activation, xp: Any) -> Callable[[Any], Any]:
    if callable(activation):
        return activation
    return partial(_BY_NAME[choice("activation", activation, _BY_NAME)], xp)


def slope(function: Callable[[Any], Any], z: Any, values: Any) -> Any:
    """Differentiate an elementwise function whose `values` at `z` are known, to about three digits."""
    xp = array_namespace(z)
    # Stepping away from zero never crosses the kink of a ReLU.
    step = 1e-3 * (z + xp.copysign(xp.ones_like(z), z))
    return (function(z + step) - values) / step
