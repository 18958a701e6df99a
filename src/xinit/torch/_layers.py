"""What PyTorch's layers keep in each of their parameters."""

import re
import sys
from typing import Any

from torch import Tensor, nn

from xinit._models.parameter import Role
from xinit._spec.layout import Layout
from xinit._upstream.torch import Convolution, NormWithStatistics

NORMS = (nn.LayerNorm, nn.RMSNorm, nn.GroupNorm, NormWithStatistics)
EMBEDDINGS = (nn.Embedding, nn.EmbeddingBag)
RECURRENT = (nn.RNNBase, nn.RNNCellBase)
WITH_MATRICES = (nn.Linear, nn.Bilinear, Convolution, nn.MultiheadAttention, *RECURRENT)

_OI, _IO, _OII, _QKV = Layout("oi"), Layout("io"), Layout("oii"), Layout("oi", groups=3)


def role_of(layer: Any, attribute: str) -> Role:
    if isinstance(layer, EMBEDDINGS) and attribute == "weight":
        return "embedding"
    if layout_of(layer, attribute):
        return "matrix"
    # Many models bring a normalization layer of their own, such as LlamaRMSNorm.
    is_norm = isinstance(layer, NORMS) or re.search(r"Norm(\dd)?$", type(layer).__name__)
    if is_norm and attribute == "weight":
        return "scale"
    if (is_norm and attribute == "bias") or matrix_of_bias(layer, attribute):
        return "bias"
    return "other"


def layout_of(layer: Any, attribute: str) -> Layout | None:
    """Return the layout of a parameter that multiplies the layer's input."""
    match layer, attribute:
        case nn.Linear() | nn.Embedding() | nn.EmbeddingBag(), "weight":
            layout = _OI  # an embedding is read as the output layer that it may be tied to
        case nn.Bilinear(), "weight":
            layout = _OII
        case Convolution(transposed=True), "weight":
            return Layout("io...", in_groups=layer.groups)
        case Convolution(), "weight":
            return Layout("oi...", groups=layer.groups)
        case nn.MultiheadAttention(), "in_proj_weight":
            layout = _QKV
        case nn.MultiheadAttention(), "q_proj_weight" | "k_proj_weight" | "v_proj_weight":
            layout = _OI
        case _, "weight" if _is_conv1d_of_transformers(layer):
            layout = _IO
        case _ if isinstance(layer, RECURRENT) and re.fullmatch(
            r"weight_(ih|hh|hr)(_l\d+)?(_reverse)?", attribute
        ):
            is_projection = attribute.startswith("weight_hr")
            layout = Layout("oi", 1 if is_projection else len(getattr(layer, attribute)) // layer.hidden_size)
        case _:
            return None
    # A subclass may keep something else there, such as a stack of experts.
    return layout if getattr(getattr(layer, attribute, None), "ndim", None) == len(layout.axes) else None


def matrix_of_bias(layer: Any, attribute: str) -> str | None:
    """Return the name of the matrix to whose product this parameter is added."""
    if isinstance(layer, nn.MultiheadAttention) and attribute in ("in_proj_bias", "bias_k", "bias_v"):
        return "in_proj_weight"
    if isinstance(layer, RECURRENT) and re.fullmatch(r"bias_[ih]h.*", attribute):
        return attribute.replace("bias", "weight")
    if attribute == "bias" and (isinstance(layer, WITH_MATRICES) or _is_conv1d_of_transformers(layer)):
        return "weight"
    return None


def is_parametrized(layer: Any, attribute: str) -> bool:
    """Say whether the layer's real weight is computed from this parameter."""
    # The older weight_norm, spectral_norm and prune leave that weight behind as a plain attribute.
    weight, _, suffix = attribute.rpartition("_")
    is_hooked = suffix in ("g", "v", "orig") and isinstance(vars(layer).get(weight), Tensor)
    return is_hooked or isinstance(layer, nn.utils.parametrize.ParametrizationList)


def _is_conv1d_of_transformers(layer: Any) -> bool:
    """GPT-2's `Conv1D` is a linear layer whose matrix is transposed."""
    conv1d = getattr(sys.modules.get("transformers.pytorch_utils"), "Conv1D", ())
    return isinstance(layer, conv1d)
