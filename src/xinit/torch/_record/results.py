"""Makes the tensors that an operation would return, without running it."""

import tempfile
from typing import Any

import numpy as np
import torch

from xinit._upstream.torch_operators import Operator
from xinit.torch._record.history import find_arguments, map_arguments

aten = torch.ops.aten

_OPTIONS = ("dtype", "layout", "device", "pin_memory", "memory_format")


class NeedsValuesError(Exception):
    """An operation's result, or its shape, depends on the values of its arguments."""


def allocate(operator: Operator, args: Any, kwargs: dict[str, Any], *, may_exceed_memory: bool) -> Any:
    """Return an empty tensor like the result of a factory or a copy."""
    options = {name: kwargs[name] for name in _OPTIONS if kwargs.get(name) is not None}
    if operator.name.startswith(("empty", "new_empty")):
        empty = operator.op
    elif operator.name.startswith("new_"):
        empty, args = aten.new_empty.default, args[:2]
    elif isinstance(args[0], torch.Tensor):
        empty, args = aten.empty_like.default, args[:1]
    else:
        if operator.name == "full":
            options.setdefault("dtype", torch.full((), args[-1], device="cpu").dtype)
        empty, args = aten.empty.memory_format, args[:1]
    try:
        return empty(*args, **options)
    except RuntimeError:
        if not may_exceed_memory:
            raise
    # The system refuses one tensor that is larger than its memory, unless a file stands behind it.
    like = empty(*args, **options | {"device": torch.device("meta")})
    with tempfile.NamedTemporaryFile() as file:
        memory = torch.from_file(file.name, shared=True, size=like.numel(), dtype=like.dtype, device="cpu")
    return memory.as_strided(like.shape, like.stride())


def empty_results(operator: Operator, args: Any, kwargs: dict[str, Any]) -> Any:
    """Return what the operation would, with empty tensors for new ones."""
    if operator.is_in_place and not operator.has_out:
        return args[0] if operator.has_results else None
    tensors = find_arguments(torch.Tensor, (*args, *kwargs.values()))
    devices = [kwargs.get("device"), *(x.device for x in tensors if x.ndim), torch.device("cpu")]
    device = next(each for each in devices if each is not None)

    if operator.is_elementwise and not operator.has_out and all(x.is_contiguous() for x in tensors):
        # The meta device would do too, but its first use imports PyTorch's compiler, which takes a second.
        tiny_args, tiny_kwargs = map_arguments(torch.Tensor, _one_element, (args, kwargs))
        if isinstance(like := operator.op(*tiny_args, **tiny_kwargs), torch.Tensor):
            shape = np.broadcast_shapes(*(x.shape for x in tensors))
            return torch.empty(shape, dtype=like.dtype, device=device)

    meta_args, meta_kwargs = map_arguments(torch.Tensor, _on_meta, (args, kwargs))
    if operator.has_device:
        meta_kwargs["device"] = torch.device("meta")
    try:
        like = operator.op(*meta_args, **meta_kwargs)
    except Exception as error:  # if the call itself is at fault, running it will say so
        raise NeedsValuesError from error
    results = find_arguments(torch.Tensor, [like])
    if not results or not all(
        x.is_meta and x.layout is torch.strided and not x.is_quantized for x in results
    ):
        raise NeedsValuesError
    if operator.has_out:
        outs = [
            out.resize_(x.shape) if out.shape != x.shape else out
            for out, x in zip(operator.written(args, kwargs), results, strict=True)
        ]
        return outs[0] if len(outs) == 1 else tuple(outs)
    return map_arguments(
        torch.Tensor, lambda x: torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device=device), like
    )


def _one_element(x: Any) -> Any:
    return torch.ones((1,) * x.ndim, dtype=x.dtype, device="cpu")


def _on_meta(x: Any) -> Any:
    return torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device="meta")
