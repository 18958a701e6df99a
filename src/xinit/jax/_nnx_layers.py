"""What the layers of Flax NNX keep in each of their variables."""

from functools import partial
from typing import Any

import jax.numpy as jnp
from flax import nnx

import xinit
from xinit._models.held import OFFSET, SCALE, Held, bias, einsum, embedding, matrix, statistic
from xinit._upstream.flax import SpectralNorm, WeightNorm

_NORMS = (nnx.BatchNorm, nnx.LayerNorm, nnx.RMSNorm, nnx.GroupNorm, nnx.InstanceNorm)
_GATES = {nnx.GRUCell: 3, nnx.OptimizedLSTMCell: 4}
_WITH_KERNELS = (nnx.Linear, nnx.LinearGeneral, nnx.Einsum, nnx.Conv, nnx.ConvTranspose)


def held_by(layer: Any, name: str, parent: Any) -> Held | None:
    match layer, name:
        case _, "kernel" if isinstance(layer, _WITH_KERNELS):
            return _kernel(layer, parent)
        case _, "bias" if isinstance(layer, _WITH_KERNELS):
            return bias("kernel")
        case nnx.Embed(), "embedding":
            return embedding((layer.num_embeddings, layer.features))
        case _, "scale" | "bias" if isinstance(layer, _NORMS):
            return SCALE if name == "scale" else OFFSET
        case nnx.BatchNorm(), "mean" | "var":
            return statistic(xinit.zeros if name == "mean" else xinit.ones)
        case nnx.LoRA(), "lora_a":
            return matrix("io", (layer.in_features, layer.lora_a.shape[-1]), twin=False)
        case nnx.LoRA(), "lora_b":
            return Held("other", xinit.zeros)  # so that the adapter starts with no effect
        case nnx.PReLU(), "negative_slope":
            return Held("other", partial(xinit.constant, value=0.01))
        case _ if isinstance(layer, WeightNorm) and name.startswith("scales."):
            return Held("scale", partial(scale_init, layer))
        case _ if isinstance(layer, SpectralNorm) and name.startswith("batch_stats."):
            return statistic(partial(xinit.normal, std=0.01) if name.endswith(".u") else xinit.ones)
        case nnx.MultiHeadAttention(), "cached_key" | "cached_value" | "cache_index":
            return Held("buffer", empty_cache)
    return None


def _kernel(layer: Any, parent: Any) -> Held:
    match layer:
        case nnx.Linear():
            gates = _gates(layer, parent)
            return matrix("io", (layer.in_features, layer.out_features), gates, twin=gates == 1)
        case nnx.LinearGeneral():
            stack, inputs, outputs = tuple(layer.batch_axis.values()), layer.in_features, layer.out_features
            axes = "b" * len(stack) + "i" * len(inputs) + "o" * len(outputs)
            return matrix(axes, (*stack, *inputs, *outputs), twin=not stack)
        case nnx.Einsum():
            return einsum(layer.einsum_str, layer.kernel_shape)
        case nnx.Conv():
            return matrix("r" * len(layer.kernel_size) + "io", layer.kernel_shape, layer.feature_group_count)
    axes = "r" * len(layer.kernel_size) + ("oi" if layer.transpose_kernel else "io")
    return matrix(axes, layer.kernel_shape, twin=False)


def _gates(linear: Any, parent: Any) -> int:
    for cell, count in _GATES.items():
        if isinstance(parent, cell) and (linear is parent.dense_i or linear is parent.dense_h):
            return count
    return 1


def scale_init(layer: Any, x: Any, *, rng: Any) -> Any:
    return layer.scale_init(rng.to_jax(), x.shape)


def empty_cache(x: Any, *, rng: Any) -> Any:
    return jnp.zeros(x.shape, x.dtype)
