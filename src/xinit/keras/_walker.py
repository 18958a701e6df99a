"""The walker for Keras."""

from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from xinit._models.held import BUFFER, OTHER, Held
from xinit._models.layered import Layered, Use, dotted
from xinit._models.tied_output import is_used_as_output
from xinit._upstream.keras import own_layers, own_state, own_weights
from xinit.keras._layers import WITH_KERNELS, held_by
from xinit.keras._names import Named, attributes_of, named
from xinit.keras._own import own_rule


def walk(model: Any) -> tuple[Layered, dict[str, Any]]:
    """Return what the model holds, and its variables by name."""
    if not isinstance(model, keras.Layer):
        raise TypeError(
            f"expected a Keras model or layer, got a {type(model).__name__}; for a dict use xinit.init_tree"
        )
    if not model.built and not model.weights:
        raise ValueError(
            "the model is not built, so it has no weights yet; call it once, or call its build()"
        )
    layers = list(_layers(Named(model, "", "")))
    arrays: dict[Any, list[Use]] = {}
    variables = {}
    for holder in layers:
        layer, path, stable_path = holder
        if not layer.built and isinstance(layer, (*WITH_KERNELS, keras.layers.Embedding)):
            arrays[path] = [Use(path, "kernel", layer, np.empty(0), OTHER)]
        for variable, name, stable_name in named([*own_weights(layer), *own_state(layer)], holder):
            x, held, stable = array_of(variable), _held(layer, variable), (stable_path, stable_name)
            use = Use(path, name, layer, x, held, variable.trainable, stable=stable)
            arrays.setdefault(id(variable), []).append(use)
            variables[use.name] = variable
    # A wrapper may hold the variable of its inner layer too, but only that one says what it is.
    by_knowledge = [sorted(uses, key=lambda use: use.held.role == "other") for uses in arrays.values()]
    return Layered(by_knowledge, _has_tied_output([each.part for each in layers])), variables


def array_of(variable: Any, *, with_values: bool = False) -> Any:
    """Return a variable's array, or a NumPy one if xinit cannot draw in the backend's library."""
    if keras.backend.backend() == "jax":
        return variable.value
    if keras.backend.backend() == "torch":
        return variable.value.detach()
    if with_values:
        return variable.numpy()
    return np.broadcast_to(np.zeros((), variable.dtype), tuple(variable.shape))


def _layers(holder: Named) -> Iterator[Named]:
    """Yield every layer under each of its paths."""
    yield holder
    for layer, name, stable_name in named(own_layers(holder.part), holder):
        yield from _layers(Named(layer, dotted(holder.name, name), dotted(holder.stable_name, stable_name)))


def _held(layer: Any, variable: Any) -> Held:
    if held := held_by(layer, variable):
        return held
    if any(variable is each for each in own_state(layer)):
        return BUFFER
    return Held("other", own_rule(layer, variable))


def _has_tied_output(layers: list[Any]) -> bool:
    tables = [layer for layer in layers if isinstance(layer, keras.layers.Embedding)]
    held = (item for layer in layers for item in attributes_of(layer))
    names = (name for name, part in held if isinstance(part, keras.layers.Embedding))
    return any(getattr(table, "tie_weights", False) for table in tables) or any(
        is_used_as_output(name, "embeddings", layers) for name in names
    )
