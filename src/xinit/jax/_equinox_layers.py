"""What the layers of Equinox keep in each of their arrays."""

from functools import partial
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
from equinox import nn

import xinit
from xinit._models.held import OFFSET, SCALE, Held, bias, embedding, matrix, statistic
from xinit._models.rules import Own

FROM_WEIGHT = Own("from its layer's weight")

_NORMS = (nn.BatchNorm, nn.LayerNorm, nn.RMSNorm, nn.GroupNorm)


def held_by(layer: Any, name: str) -> Held | None:
    match layer, name:
        case nn.Linear(), "weight":
            sizes = [1 if n == "scalar" else n for n in (layer.out_features, layer.in_features)]
            return matrix("oi", sizes)
        case nn.Conv() | nn.ConvTranspose(), "weight":
            shape = (layer.out_channels, layer.in_channels // layer.groups, *layer.kernel_size)
            return matrix(
                "oi" + "r" * len(layer.kernel_size), shape, layer.groups, twin=isinstance(layer, nn.Conv)
            )
        case nn.Linear() | nn.Conv() | nn.ConvTranspose(), "bias":
            return bias("weight")
        case nn.Embedding(), "weight":
            return embedding((layer.num_embeddings, layer.embedding_size))
        case nn.GRUCell() | nn.LSTMCell(), "weight_ih" | "weight_hh":
            gates = 3 if isinstance(layer, nn.GRUCell) else 4
            inputs = layer.input_size if name == "weight_ih" else layer.hidden_size
            return matrix("oi", (gates * layer.hidden_size, inputs), gates, twin=False)
        case nn.GRUCell() | nn.LSTMCell(), "bias" | "bias_n":
            return bias("weight_ih" if name == "bias" else "weight_hh")._replace(twin=None)
        case _, "weight" | "bias" if isinstance(layer, _NORMS):
            return SCALE if name == "weight" else OFFSET
        case nn.BatchNorm(), _ if name in _STATISTICS:
            return statistic(_STATISTICS[name])
        case nn.PReLU(), "negative_slope":
            return Held("other", partial(xinit.constant, value=0.25))
        case nn.WeightNorm(), "g":
            return Held("scale", FROM_WEIGHT, is_statistic=True)
        case nn.SpectralNorm(), "uv_index.init.0" | "uv_index.init.1":
            return statistic(FROM_WEIGHT)
    return None


def from_weight(wrapper: Any, name: str, key: Any) -> Any:
    """Compute an array of a ``WeightNorm`` or a ``SpectralNorm`` as its constructor does, stacked or not."""
    if isinstance(wrapper, nn.WeightNorm):
        axes = tuple(axis for axis, n in enumerate(wrapper.g.shape) if n == 1)
        weight = getattr(wrapper.layer, wrapper.weight_name)
        return jnp.sqrt(jnp.sum(jnp.abs(weight) ** 2, axes, keepdims=True)).astype(wrapper.g.dtype)

    def singular_vectors(weight: Any) -> Any:
        layer = SimpleNamespace(weight=weight)
        return nn.SpectralNorm(layer, "weight", eps=wrapper.eps, key=key.to_jax()).uv_index.init

    for _ in wrapper.uv_index.init[0].shape[:-1]:
        singular_vectors = jax.vmap(singular_vectors)
    return singular_vectors(getattr(wrapper.layer, wrapper.weight_name))[int(name[-1])]


def no_batches(x: Any, *, rng: Any) -> Any:
    return jnp.zeros(x.shape, x.dtype)


def first_time(x: Any, *, rng: Any) -> Any:
    return jnp.ones(x.shape, x.dtype)


_STATISTICS: dict[str, Any] = {
    "ema_first_time_index.init": first_time,
    "ema_state_index.init.0": xinit.zeros,
    "ema_state_index.init.1": xinit.zeros,
    "batch_counter.init": no_batches,
    "batch_state_index.init.0": xinit.zeros,
    "batch_state_index.init.1": xinit.ones,
}
