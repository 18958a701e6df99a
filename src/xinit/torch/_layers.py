"""What PyTorch's layers keep in each of their parameters."""

import re
from collections.abc import Iterator
from typing import Any

from torch import Tensor, nn

import xinit
from xinit._models.containers import without_wrappers
from xinit._models.rules import Rule
from xinit._spec.layout import Layout
from xinit._upstream.torch import Convolution, NormWithStatistics, own_layers

NORMS = (nn.LayerNorm, nn.RMSNorm, nn.GroupNorm, NormWithStatistics)
EMBEDDINGS = (nn.Embedding, nn.EmbeddingBag)


def named_layers(module: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield every layer under each of its names, as a prefix that has no wrappers in it."""
    yield without_wrappers(prefix), module
    is_wrapper = isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel)
    for name, child in own_layers(module).items():
        if child is not None:
            yield from named_layers(child, prefix if is_wrapper else f"{prefix}{name}.")


def reset_parameters(x: Any, *, rng: Any) -> Any:
    """The rule that marks a tensor as left to its normalization layer's own reset."""
    return x


def default_rule(layer: Any, name: str, weights: Rule) -> Rule | None:
    if layout_of(layer, name):
        return weights
    if isinstance(layer, NORMS) and name in ("weight", "bias"):
        return reset_parameters
    if isinstance(layer, EMBEDDINGS) and name == "weight":
        return xinit.normal
    has_biases = (
        nn.Linear,
        nn.Bilinear,
        Convolution,
        nn.MultiheadAttention,
        nn.RNNBase,
        nn.RNNCellBase,
    )
    if isinstance(layer, has_biases) and re.fullmatch(r"(in_proj_)?bias(_[kv]|_[ih]h.*)?", name):
        return xinit.zeros
    return None


def is_parametrized(layer: Any, name: str) -> bool:
    """Say whether the layer's real weight is computed from this parameter."""
    # The older weight_norm, spectral_norm and prune leave that weight behind as a plain attribute.
    weight, _, suffix = name.rpartition("_")
    is_hooked = suffix in ("g", "v", "orig") and isinstance(vars(layer).get(weight), Tensor)
    return is_hooked or isinstance(layer, nn.utils.parametrize.ParametrizationList)


def layout_of(layer: Any, name: str) -> Layout | None:
    """Return the layout of a parameter that multiplies the layer's input."""
    match layer, name:
        case nn.Linear(), "weight":
            return Layout("oi")
        case nn.Bilinear(), "weight":
            return Layout("oii")
        case Convolution(transposed=True), "weight":
            return Layout("io...", in_groups=layer.groups)
        case Convolution(), "weight":
            return Layout("oi...", groups=layer.groups)
        case nn.MultiheadAttention(), "in_proj_weight":
            return Layout("oi", groups=3)
        case nn.MultiheadAttention(), "q_proj_weight" | "k_proj_weight" | "v_proj_weight":
            return Layout("oi")
        case nn.RNNBase() | nn.RNNCellBase(), _ if re.fullmatch(
            r"weight_(ih|hh|hr)(_l\d+)?(_reverse)?", name
        ):
            gates = 1 if name.startswith("weight_hr") else len(getattr(layer, name)) // layer.hidden_size
            return Layout("oi", groups=gates)
    return None
