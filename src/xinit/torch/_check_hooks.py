"""Observes the layers of a PyTorch model, and leaves no trace in it."""

import sys
from collections.abc import Hashable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import nn

from xinit._check.calls import Call, Hook, Matrix, Weight
from xinit._check.record import Run
from xinit._upstream.torch import isolate_state, map_tensors, own_buffers, own_parameters
from xinit.torch._layers import EMBEDDINGS
from xinit.torch._walk import PARALLEL_WRAPPERS, named_layers


def weights_of(model: Any) -> list[Weight]:
    if not isinstance(model, nn.Module):
        raise TypeError(
            f"expected a torch.nn.Module, got a {type(model).__name__}; for matrices use xinit.check"
        )
    weights = []
    for prefix, layer in named_layers(model):
        if isinstance(layer, torch.jit.ScriptModule):
            raise TypeError("TorchScript hides a model's layers; use the model as it was before scripting")
        buffers = own_buffers(layer)
        for attribute, x in (own_parameters(layer) | buffers).items():
            if x is not None and x.layout is torch.strided:
                name = prefix + attribute
                _require_values(name, x)
                weights.append(Weight(name, x.detach(), _key(x), x.requires_grad, attribute in buffers))
    return weights


@contextmanager
def observed(model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[Run]:
    """Yield a way to run the model, frozen. Afterwards its weights, attributes and hooks are as before."""
    while isinstance(model, PARALLEL_WRAPPERS):
        model = model.module
    tables = {_key(layer.weight) for layer in model.modules() if isinstance(layer, EMBEDDINGS)}
    scalable = {_key(x) for x in model.parameters() if x.requires_grad and x.ndim > 1} - tables
    args, kwargs = map_tensors(lambda x: x.detach().clone(), (args, kwargs))

    def run(hook: Hook) -> Any:
        for name, layer in _whole_layers(model):
            layer.register_forward_hook(
                partial(_on_call, hook, name, scalable), with_kwargs=True, prepend=True
            )
        return model(*args, **kwargs)

    with ExitStack() as undo:
        _protect(model, undo)
        yield run


def _protect(model: Any, undo: ExitStack) -> None:
    for layer in model.modules():
        undo.callback(_restore, layer, vars(layer).copy())
        isolate_state(layer)
        for name, value in vars(layer).items():
            if isinstance(value, torch.Generator):
                undo.callback(value.set_state, value.get_state())
            elif isinstance(value, torch.Tensor | list | dict) and not name.startswith("_"):
                vars(layer)[name] = map_tensors(_copy_unless_parameter, value)
        for name, x in own_buffers(layer).items():
            setattr(layer, name, None if x is None else x.detach().clone())
    for x in model.parameters():
        undo.callback(x.requires_grad_, x.requires_grad)
        undo.callback(_restore_values, x, x.data, x.detach().clone())  # a forward pass may clip or rescale it
        x.requires_grad_(False)
    undo.enter_context(torch.random.fork_rng({x.device for x in model.parameters() if x.is_cuda}))
    # Fused and compiled code would skip the hooks.
    undo.callback(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled())
    torch.backends.mha.set_fastpath_enabled(False)
    if "torch._dynamo" in sys.modules:
        undo.enter_context(torch.compiler.set_stance("force_eager"))


def _restore(layer: Any, attributes: dict[str, Any]) -> None:
    vars(layer).clear()
    vars(layer).update(attributes)


def _restore_values(x: Any, memory: Any, values: Any) -> None:
    x.data = memory
    with torch.inference_mode(memory.is_inference()):
        memory.copy_(values)


def _copy_unless_parameter(x: Any) -> Any:
    return x if isinstance(x, nn.Parameter) else x.detach().clone()


def _whole_layers(model: Any) -> Iterator[tuple[str, Any]]:
    """Yield each layer that does its own arithmetic, once, and none of the layers inside it."""
    seen = set()
    for prefix, layer in named_layers(model):
        is_whole = (
            not any(True for _ in layer.children())
            or "weight" in own_parameters(layer)
            or isinstance(layer, nn.MultiheadAttention)
            or nn.utils.parametrize.is_parametrized(layer)
        )
        if is_whole and layer not in seen:
            seen.update(layer.modules())
            yield prefix.removesuffix("."), layer


def _on_call(
    hook: Hook, name: str, scalable: set[Hashable], layer: Any, args: Any, kwargs: Any, outputs: Any
) -> Any:
    holder = layer.out_proj if isinstance(layer, nn.MultiheadAttention) else layer
    weight: Any = own_parameters(holder).get("weight")

    def rerun(factor: float) -> Any:
        holder.weight = nn.Parameter(weight * factor, requires_grad=False)
        outputs = layer.forward(*args, **kwargs)
        holder.weight = weight
        return outputs

    matrix = Matrix(_key(weight), rerun) if weight is not None and _key(weight) in scalable else None
    return hook(Call(name, type(layer).__name__, (args, kwargs), outputs, matrix))


def _key(x: Any) -> Hashable:
    """Weights are tied if they share memory, even as different objects."""
    return x.device, x.data_ptr()


def _require_values(name: str, x: Any) -> None:
    if nn.parameter.is_lazy(x):
        raise ValueError(f"{name} is lazy and has no values yet; run one forward pass first")
    if x.is_meta:
        raise ValueError(f"{name} is on the meta device and has no values; materialize the model first")
    if hasattr(x, "placements"):
        raise ValueError(f"{name} is sharded; use an unsharded copy of the model, which may be narrower")
