"""What the layers of Keras keep in each of their variables."""

from typing import Any

from keras import layers

import xinit
from xinit._models.held import Held, bias, einsum, embedding, matrix, statistic
from xinit._upstream import keras as upstream
from xinit.keras._own import as_rule, own_rule

_NORMS = (layers.BatchNormalization, layers.LayerNormalization, layers.GroupNormalization)
_GATES = {layers.SimpleRNNCell: 1, layers.GRUCell: 3, layers.LSTMCell: 4, upstream.ConvLSTMCell: 4}
WITH_KERNELS = (
    *upstream.DENSE,
    layers.EinsumDense,
    upstream.Convolution,
    upstream.TransposedConvolution,
    upstream.DepthwiseConvolution,
    upstream.SeparableConvolution,
    *_GATES,
)


def held_by(layer: Any, variable: Any) -> Held | None:
    match layer, variable.name:
        case _, "kernel" | "recurrent_kernel" | "depthwise_kernel" | "pointwise_kernel" if isinstance(
            layer, WITH_KERNELS
        ):
            return _kernel(layer, variable.name, tuple(variable.shape))
        case upstream.SeparableConvolution(), "bias":
            return bias("pointwise_kernel")
        case _, "bias" if isinstance(layer, WITH_KERNELS):
            return bias("kernel")
        case layers.Embedding(), "embeddings":
            return embedding()
        case layers.ReversibleEmbedding(), "reverse_embeddings":
            return matrix("io", twin=False)
        case _, "gamma" if isinstance(layer, _NORMS):
            return Held("scale", as_rule(layer.gamma_initializer), twin="weight")
        case _, "beta" if isinstance(layer, _NORMS):
            return Held("bias", as_rule(layer.beta_initializer), twin="bias")
        case layers.RMSNormalization(), "scale":
            return Held("scale", xinit.ones, twin="weight")
        case layers.BatchNormalization(), "moving_mean" | "moving_variance":
            return statistic(as_rule(getattr(layer, f"{variable.name}_initializer")))
        case ((layers.BatchNormalization() | layers.SpectralNormalization()), _) if not variable.trainable:
            return statistic(own_rule(layer, variable))
    return None


def _kernel(layer: Any, name: str, shape: tuple[int, ...]) -> Held:
    field = "r" * (len(shape) - 2)
    match layer, name:
        case layers.EinsumDense(), _:
            return einsum(layer.equation, shape)
        case upstream.Convolution(), _:
            return matrix(f"{field}io", groups=layer.groups)
        case upstream.TransposedConvolution(), _:
            return matrix(f"{field}oi", twin=False)
        case (upstream.DepthwiseConvolution(), _) | (_, "depthwise_kernel"):
            return matrix(f"{field}bo", twin=name == "kernel")  # each channel is a layer with one input
        case _ if isinstance(layer, upstream.DENSE):
            return matrix("io")
    gates = next((count for cell, count in _GATES.items() if isinstance(layer, cell)), 1)
    return matrix(f"{field}io", groups=gates, twin=False)
