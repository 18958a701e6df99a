"""What the layers of Keras keep in each of their variables."""

import copy
from typing import Any

import keras
from keras import layers

import xinit
from xinit._models.held import Held, bias, einsum, embedding, matrix, statistic
from xinit._models.rules import Rule
from xinit._upstream import keras as upstream
from xinit.keras._drop_ins import get

_NORMS = (layers.BatchNormalization, layers.LayerNormalization, layers.GroupNormalization)
_GATES = {layers.SimpleRNNCell: 1, layers.GRUCell: 3, layers.LSTMCell: 4, upstream.ConvLSTMCell: 4}
WITH_KERNELS = (
    layers.Dense,
    layers.TernaryDense,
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
        case layers.Dense() | layers.TernaryDense(), _:
            return matrix("io")
    gates = next((count for cell, count in _GATES.items() if isinstance(layer, cell)), 1)
    return matrix(f"{field}io", groups=gates, twin=False)


def own_rule(layer: Any, variable: Any) -> Rule:
    """Return the rule that runs a variable's own initializer, which is looked for only if it is needed."""

    def find(parameter: Any) -> Rule:
        problem = f"cannot find the initializer of {variable.name!r} in a {type(layer).__name__}"
        try:
            initializers = upstream.own_initializers(layer)
        except Exception as error:  # the layer's own code may raise anything
            raise ValueError(f"{problem}, which cannot be rebuilt ({error}); give it a rule") from error
        variables = [*upstream.own_weights(layer), *upstream.own_state(layer)]
        initializer = initializers[[each is variable for each in variables].index(True)]
        if initializer is None:
            raise ValueError(f"{problem}, which assigns to it; give it a rule")
        return as_rule(initializer)

    return xinit.per_parameter(find)


def as_rule(initializer: Any) -> Rule:
    """Return a rule that runs one of Keras's initializers with the weight's key in place of its seed."""
    if type(initializer) in (keras.initializers.Zeros, keras.initializers.Ones):
        return xinit.zeros if type(initializer) is keras.initializers.Zeros else xinit.ones

    def run(x: Any, *, rng: Any) -> Any:
        seed = int(rng.to_numpy().integers(2**31))
        with upstream.seeded(seed):
            return _reseeded(initializer, seed)(
                tuple(x.shape), dtype=keras.backend.standardize_dtype(x.dtype)
            )

    run.__name__ = getattr(initializer, "__name__", type(initializer).__name__)
    return run


def _reseeded(initializer: Any, seed: int) -> Any:
    """Return a copy with another seed. One of Keras's own becomes its drop-in."""
    if not hasattr(initializer, "seed"):
        return initializer
    is_built_in = type(initializer).__module__.startswith("keras.")
    other = get(keras.initializers.serialize(initializer)) if is_built_in else copy.copy(initializer)
    other.seed = seed
    return other
