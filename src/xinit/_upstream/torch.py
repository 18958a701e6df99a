"""Private and unstable parts of PyTorch."""

from typing import Any

import torch
from torch.nn.init import _calculate_correct_fan, _calculate_fan_in_and_fan_out
from torch.nn.modules.batchnorm import _NormBase as NormWithStatistics
from torch.nn.modules.conv import _ConvNd as Convolution

__all__ = ["Convolution", "NormWithStatistics", "_calculate_correct_fan", "_calculate_fan_in_and_fan_out"]


def is_plain_memory(x: Any) -> bool:
    """Say whether the bytes at a tensor's `data_ptr` are its values."""
    is_wrapper = type(x).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    return not (is_wrapper or x.is_conj() or x.is_neg()) and torch.func.debug_unwrap(x) is x


def is_fake(x: Any) -> bool:
    return hasattr(x, "fake_mode")


# The public iterators skip the later names of whatever a layer holds twice.


def own_layers(layer: Any) -> dict[str, Any]:
    return dict(layer._modules)


def own_parameters(layer: Any) -> dict[str, Any]:
    return dict(layer._parameters)


def own_buffers(layer: Any) -> dict[str, Any]:
    return dict(layer._buffers)


def current_cuda_stream(index: int) -> int:
    """Return `torch.cuda.current_stream(index).cuda_stream`, as Inductor does: without a Stream object."""
    stream: int = torch._C._cuda_getCurrentRawStream(index)
    return stream


def version(x: Any) -> int:
    """Return a count that rises whenever a tensor is changed in place."""
    return int(x._version)


def viewed_tensor(x: Any) -> Any:
    """Return the tensor of which `x` is a rearrangement within autograd's graph, or else `x`."""
    base = x._base
    return base if base is not None and base.requires_grad and base.numel() == x.numel() else x


def isolate_state(layer: Any) -> None:
    """Give a layer its own copies of the dicts that hold its tensors, to change freely."""
    vars(layer).update({name: vars(layer)[name].copy() for name in ("_parameters", "_buffers")})


def map_tensors(function: Any, tree: Any) -> Any:
    return torch.utils._pytree.tree_map_only(torch.Tensor, function, tree)
