"""Observes the layers of an NNX model."""

from collections.abc import Hashable, Mapping
from functools import cache, partial
from typing import Any

from flax import nnx

from xinit._check.calls import Call, Hook, Matrix, Weight
from xinit._upstream.flax import value_of


class Observer:
    def __init__(self, model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.model, self.arguments = model, (args, kwargs)
        self.weights = [
            Weight(name, value_of(variable), name, is_buffer=not isinstance(variable, nnx.Param))
            for name, variable in _nodes(model, nnx.Variable)
        ]

    def run(self, hook: Hook) -> Any:
        # The arguments may hold state too, such as an `nnx.Rngs`.
        model, (args, kwargs) = nnx.clone((self.model, self.arguments))
        names = {id(variable): name for name, variable in _nodes(model, nnx.Param)}
        tables = {id(layer.embedding) for _, layer in _nodes(model, nnx.Embed)}
        layers = _nodes(model, nnx.Module)
        in_loops = {id(cell) for _, rnn in layers if _is_recurrent(rnn) for cell in _inside(rnn)}
        for name, layer in layers:
            kernel = id(getattr(layer, "kernel", None))
            is_whole = kernel in names or _is_recurrent(layer) or not _inside(layer)
            if callable(layer) and is_whole and id(layer) not in in_loops:
                key = None if kernel in tables else names.get(kernel)
                # A static attribute follows the layer through NNX's transforms.
                layer.on_call = partial(_on_call, hook, name, key, layer.__class__)
                layer.__class__ = _observed_class(layer.__class__)
        return model(*args, **kwargs)

    def scaled(self, factors: Mapping[Hashable, float]) -> Any:
        model = nnx.clone(self.model)
        for name, variable in _nodes(model, nnx.Param):
            if name in factors:
                variable[...] = variable[...] * factors[name]
        return model


def _on_call(
    hook: Hook, name: str, key: str | None, cls: Any, layer: Any, /, *args: Any, **kwargs: Any
) -> Any:
    def rerun(factor: float) -> Any:
        copy = nnx.clone(layer)
        copy.kernel[...] = copy.kernel[...] * factor
        return cls.__call__(copy, *args, **kwargs)

    outputs = cls.__call__(layer, *args, **kwargs)
    return hook(Call(name, cls.__name__, (args, kwargs), outputs, Matrix(key, rerun) if key else None))


@cache
def _observed_class(cls: Any) -> Any:
    def call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return self.on_call(self, *args, **kwargs)

    return type(cls)(cls.__name__, (cls,), {"__call__": call})


def _nodes(model: Any, kind: Any) -> list[tuple[str, Any]]:
    """Return each node of a kind once, under its first name."""
    found: dict[int, tuple[str, Any]] = {}
    for path, node in nnx.iter_graph(model):
        if isinstance(node, kind):
            found.setdefault(id(node), (".".join(map(str, path)), node))
    return list(found.values())


def _inside(layer: Any) -> list[Any]:
    return [node for _, node in _nodes(layer, nnx.Module) if node is not layer and callable(node)]


def _is_recurrent(layer: Any) -> bool:
    return isinstance(layer, nnx.RNN | nnx.Bidirectional)
