"""Observes the layers of an Equinox model."""

import dataclasses
from collections.abc import Hashable, Mapping
from functools import cache, partial
from typing import Any

import equinox as eqx
import jax

from xinit._check.calls import Call, Hook, Matrix, Weight


class Observer:
    def __init__(self, model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.model, self.args, self.kwargs = model, args, kwargs
        self.weights = [
            Weight(_name(path), x, id(x))
            for path, x in jax.tree.leaves_with_path(model)
            if hasattr(x, "dtype")
        ]

    def run(self, hook: Hook) -> Any:
        tables = {id(x.weight) for x in _layers(self.model) if isinstance(x, eqx.nn.Embedding)}

        def observe(path: Any, layer: Any) -> Any:
            if not _is_layer(layer):
                return layer
            copy = object.__new__(_observed_class(layer.__class__))
            vars(copy).update(vars(layer), on_call=partial(_on_call, hook, _name(path), tables, type(layer)))
            return copy

        model = jax.tree.map_with_path(observe, self.model, is_leaf=_is_layer)
        return self._mapped(model) if self._takes_one_example() else self._direct(model)

    def scaled(self, factors: Mapping[Hashable, float]) -> Any:
        scaled = {w.key: w.values * factors[w.key] for w in self.weights if w.key in factors}
        return jax.tree.map(lambda x: scaled.get(id(x), x), self.model)

    def _takes_one_example(self) -> bool:
        try:
            eqx.filter_eval_shape(lambda: self._mapped(self.model))
        except Exception as error:  # each layer has its own way to reject a shape
            try:
                eqx.filter_eval_shape(lambda: self._direct(self.model))
            except Exception as direct_error:
                direct_error.add_note(
                    f"Mapped over the first axis of its arguments, the model raised {error!r}"
                )
                raise direct_error from None
            return False
        return True

    def _direct(self, model: Any) -> Any:
        args, kwargs = jax.tree.map(lambda x: x, (self.args, self.kwargs))  # a call uses up a `State`
        return model(*args, **kwargs)

    def _mapped(self, model: Any) -> Any:
        """Call the model on each example. Arrays as long as the first are the batch; the rest are shared."""
        arguments = self.args, self.kwargs
        leaves = jax.tree.leaves(arguments, is_leaf=_is_state)
        length = next(len(x) for x in leaves if eqx.is_array(x) and x.ndim)
        axes = jax.tree.map(
            lambda x: 0 if eqx.is_array(x) and x.shape[:1] == (length,) else None,
            arguments,
            is_leaf=_is_state,
        )
        names = (x.axis_name for x in _layers(model) if isinstance(x, eqx.nn.BatchNorm))
        call = eqx.filter_vmap(lambda a, k: model(*a, **k), in_axes=axes, axis_name=next(names, None))
        return call(*arguments)


def _on_call(
    hook: Hook, name: str, tables: set[int], cls: Any, layer: Any, /, *args: Any, **kwargs: Any
) -> Any:
    weight: Any = getattr(layer, "weight", None)

    def rerun(factor: float) -> Any:
        return cls.__call__(eqx.tree_at(lambda x: x.weight, layer, weight * factor), *args, **kwargs)

    is_norm = isinstance(layer, eqx.nn.LayerNorm | eqx.nn.RMSNorm)
    is_matrix = getattr(weight, "ndim", 0) > 1 and id(weight) not in tables and not is_norm
    outputs = cls.__call__(layer, *args, **kwargs)
    matrix = Matrix(id(weight), rerun) if is_matrix else None
    return hook(Call(name, cls.__name__, (args, kwargs), outputs, matrix))


@cache
def _observed_class(cls: Any) -> Any:
    class Observed(cls):  # type: ignore[misc]
        on_call: Any = eqx.field(static=True, default=None, kw_only=True)

        def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
            return self.on_call(self, *args, **kwargs)

    return Observed


def _is_layer(node: Any) -> bool:
    """Say whether a node is a callable module with no other inside it."""
    if not _is_callable_module(node):
        return False
    fields = [getattr(node, field.name, None) for field in dataclasses.fields(node)]
    return not any(map(_is_callable_module, jax.tree.leaves(fields, is_leaf=_is_callable_module)))


def _is_callable_module(node: Any) -> bool:
    return isinstance(node, eqx.Module) and callable(node)


def _layers(model: Any) -> list[Any]:
    return list(jax.tree.leaves(model, is_leaf=_is_layer))


def _is_state(node: Any) -> bool:
    return isinstance(node, eqx.nn.State)


def _name(path: Any) -> str:
    return str(jax.tree_util.keystr(path, simple=True, separator="."))
