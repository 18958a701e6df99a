"""What the layers of Flax linen keep in each of their variables."""

from typing import Any

import numpy as np
from flax import linen as nn

import xinit
from xinit._models.held import Held, bias, einsum, embedding, matrix, statistic
from xinit._models.rules import Own, Rule
from xinit._spec.arguments import Shape
from xinit._upstream.flax import DenseParams

OWN = Own("its own initializer")

_NORMS = (nn.BatchNorm, nn.LayerNorm, nn.RMSNorm, nn.GroupNorm, nn.InstanceNorm)
_WITH_KERNELS = (nn.Dense, DenseParams, nn.DenseGeneral, nn.Einsum, nn.Conv, nn.ConvLocal, nn.ConvTranspose)
KNOWN = (*_WITH_KERNELS, *_NORMS, nn.Embed)


def held_by(layer: Any, name: str, shape: Shape, equation: Any) -> Held | None:
    """`shape` is what the layer itself sees, and `equation` what an ``Einsum`` was called with."""
    match layer, name:
        case nn.Einsum(), "kernel":
            return einsum(layer.einsum_str or equation, shape)
        case _, "kernel" if isinstance(layer, _WITH_KERNELS):
            return _kernel(layer, shape)
        case _, "bias" if isinstance(layer, _WITH_KERNELS):
            return bias("kernel")
        case nn.Embed(), "embedding":
            return embedding(shape)
        case _, "scale" if isinstance(layer, _NORMS):
            return Held("scale", _as_rule(layer.scale_init), twin="weight")
        case _, "bias" if isinstance(layer, _NORMS):
            return Held("bias", _as_rule(layer.bias_init), twin="bias")
        case nn.BatchNorm(), "mean" | "var":
            return statistic(xinit.zeros if name == "mean" else xinit.ones)
    return None


def _kernel(layer: Any, shape: Shape) -> Held:
    field = len(shape) - 2
    match layer:
        case nn.DenseGeneral():
            stack, outputs = np.size(layer.batch_dims), np.size(layer.features)
            return matrix("b" * stack + "i" * np.size(layer.axis) + "o" * outputs, shape, twin=not stack)
        case nn.ConvLocal():  # a dense layer at each position
            return matrix("b" * field + "io", shape, twin=False)
        case nn.ConvTranspose():
            return matrix("r" * field + ("oi" if layer.transpose_kernel else "io"), shape, twin=False)
        case nn.Conv() if isinstance(layer.parent, nn.ConvLSTMCell):
            return matrix("r" * field + "io", shape, groups=4, twin=False)
        case nn.Conv():
            return matrix("r" * field + "io", shape, layer.feature_group_count)
    return matrix("io", shape)


def _as_rule(initializer: Any) -> Rule:
    """Spare the usual initializers a compilation."""
    if initializer is nn.initializers.ones:
        return xinit.ones
    return xinit.zeros if initializer is nn.initializers.zeros else OWN
