"""Private and unstable parts of PyTorch."""

from typing import Any, cast

import torch
from torch._C import (
    _are_functorch_transforms_active,
    _is_torch_function_mode_enabled,
    _is_tracing,
    _len_torch_dispatch_stack,
)
from torch._C._functorch import is_functorch_wrapped_tensor
from torch.nn.init import _calculate_correct_fan, _calculate_fan_in_and_fan_out
from torch.nn.modules.batchnorm import _NormBase as NormWithStatistics
from torch.nn.modules.conv import _ConvNd as Convolution
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

__all__ = ["Convolution", "NormWithStatistics", "_calculate_correct_fan", "_calculate_fan_in_and_fan_out"]

_NO_DISPATCH = torch.Tensor.__torch_dispatch__

no_function_modes = torch._C.DisableTorchFunction
no_dispatch_modes = _disable_current_modes
skipping_dispatch = torch._C._DisableTorchDispatch  # much quicker, but it skips subclasses too


class DispatchMode(TorchDispatchMode):  # type: ignore[misc]
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or its first operation would import Dynamo, which takes over a second


def is_plain_memory(x: Any) -> bool:
    """Say whether the bytes at a tensor's `data_ptr` are its values."""
    is_wrapper = type(x).__torch_dispatch__ is not _NO_DISPATCH or is_functorch_wrapped_tensor(x)
    return not (is_wrapper or x.is_conj() or x.is_neg())


def has_own_dispatch(kind: Any) -> bool:
    return kind.__torch_dispatch__ is not _NO_DISPATCH


def is_default_generator(generator: Any) -> bool:
    """The dispatcher wraps a generator in a new Python object, so `is` cannot tell."""
    return bool(generator._cdata == torch.default_generator._cdata)


def is_fake(x: Any) -> bool:
    return hasattr(x, "fake_mode")


def default_device() -> Any:
    # PyTorch 2.7's `get_default_device` overlooks `with torch.device(...)`.
    return torch.empty(0).device


def is_being_traced() -> bool:
    """Say whether `torch.jit.trace`, `torch.export` or `make_fx` is making a graph of this call."""
    if torch.compiler.is_exporting() or _is_tracing():
        return True
    if not _is_torch_function_mode_enabled():  # `make_fx` always has one
        return False
    from torch.fx.experimental.proxy_tensor import get_proxy_mode

    return get_proxy_mode() is not None


def is_loaded_by_transformers(x: Any) -> bool:
    """Say whether `from_pretrained` is filling in missing weights now, and `x` is not one of them."""
    is_marked = getattr(x, "_is_hf_initialized", False)
    return is_marked and torch.nn.init.normal_.__module__.startswith("transformers.")


def replace_truncated_normal(function: Any) -> Any:
    """Replace what every reference to `torch.nn.init.trunc_normal_` calls, and return the old function."""
    old, torch.nn.init._no_grad_trunc_normal_ = torch.nn.init._no_grad_trunc_normal_, function
    return old


def storage_size(x: Any) -> int:
    if not _is_torch_function_mode_enabled():
        return x.untyped_storage().nbytes()  # type: ignore[no-any-return]
    with no_function_modes():  # or a recording would think that the storage is about to be written
        return int(x.untyped_storage().nbytes())


def was_written(x: Any) -> bool:
    """Say whether a tensor has been changed in place since it got its memory."""
    return not x.is_inference() and version(x) > 0


def local_tensor(x: Any) -> Any:
    """Return this rank's part of a DTensor, or else `x`."""
    return getattr(x, "_local_tensor", x)


def swap_memory(x: Any, local: Any) -> None:
    """Give `x` the memory and device of `local`. Unlike `swap_tensors`, this allows references to `x`."""
    new = local = local.data  # which has not been written to
    if hasattr(x, "_local_tensor"):
        new = type(x)(local, x._spec, requires_grad=False)
        x._local_tensor = local
    hooks = {name: getattr(x, name) for name in ("_backward_hooks", "_post_accumulate_grad_hooks")}
    torch._C._swap_tensor_impl(x, new.requires_grad_(x.requires_grad and x.is_leaf))
    for name, each in hooks.items():
        if each:
            setattr(x, name, each)  # registers them with the new memory


# The public iterators skip the later names of whatever a layer holds twice.


def own_layers(layer: Any) -> dict[str, Any]:
    return cast("dict[str, Any]", layer._modules)


def own_parameters(layer: Any) -> dict[str, Any]:
    return cast("dict[str, Any]", layer._parameters)


def own_buffers(layer: Any) -> dict[str, Any]:
    return cast("dict[str, Any]", layer._buffers)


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


_CONTAINERS = [name for name, value in vars(torch.nn.Module()).items() if isinstance(value, dict | set)]


def isolate_state(layer: Any) -> None:
    """Give a layer its own copies of the containers that hold its tensors and hooks, to change freely."""
    vars(layer).update({name: vars(layer)[name].copy() for name in _CONTAINERS})


def map_tensors(function: Any, tree: Any) -> Any:
    return torch.utils._pytree.tree_map_only(torch.Tensor, function, tree)


def is_intercepted() -> bool:
    """Say whether a compiler, a dispatch mode or a transform stands between an operation and its kernel."""
    if torch.compiler.is_compiling():
        return True
    return bool(_len_torch_dispatch_stack() or _are_functorch_transforms_active())
