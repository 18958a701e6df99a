"""Observes the layers of a Keras model, and leaves no trace in it."""

import inspect
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

import keras
import numpy as np

from xinit._check.calls import Call, Hook, Matrix, Weight
from xinit._upstream.keras import own_layers


def require_built(model: Any) -> None:
    if not isinstance(model, keras.Layer):
        raise TypeError(f"expected a Keras model or layer, got a {type(model).__name__}")
    if not model.built:
        raise ValueError(f"{model.name} is not built and has no weights yet; call it once, or call its build")


def weights_of(model: Any) -> list[Weight]:
    weights = []
    for name, layer in [*_whole_layers(model), (model.name, model)]:
        for x in layer.weights:
            # TensorFlow has no Array API, so NumPy stands in.
            values = np.asarray(x) if keras.backend.backend() == "tensorflow" else _constant(x)
            is_buffer = not x.trainable and (layer.trainable or x.name.startswith("moving_"))
            weights.append(Weight(f"{name}.{x.name}", values, id(x), x.trainable, is_buffer))
    return weights


def run_with_hook(model: Any, hook: Hook, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if "training" in inspect.signature(model.call).parameters:
        kwargs = {"training": True} | kwargs
    names: dict[Any, str] = {}
    for name, layer in _whole_layers(model):
        names.setdefault(layer, name)
    tables = {id(x) for layer in names if isinstance(layer, keras.layers.Embedding) for x in layer.weights}
    scalable = {id(x) for x in model.trainable_weights} - tables
    with ExitStack() as undo:
        # Updates to statistics and seeds go into the scope, and end with it.
        undo.enter_context(keras.StatelessScope([(x, _constant(x)) for x in model.variables]))
        for layer, name in names.items():
            activation = _detach_activation(layer, undo)
            _set(layer, "call", partial(_on_call, hook, name, scalable, layer, layer.call, activation), undo)
        return model(*args, **kwargs)


def _on_call(
    hook: Hook,
    name: str,
    scalable: set[int],
    layer: Any,
    call: Any,
    activation: Any,
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    kernel = _kernel(layer)

    def rerun(factor: float) -> Any:
        with keras.StatelessScope([(kernel, _constant(kernel) * factor)]):
            return call(*args, **kwargs)

    matrix = Matrix(id(kernel), rerun) if id(kernel) in scalable else None
    return activation(hook(Call(name, type(layer).__name__, (args, kwargs), call(*args, **kwargs), matrix)))


def _whole_layers(layer: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each layer that does its own arithmetic, and none of the layers inside it."""
    inner = own_layers(layer)
    if not inner or isinstance(layer, keras.layers.RNN | keras.layers.Bidirectional):
        yield name or layer.name, layer
    else:
        for child in inner:
            yield from _whole_layers(child, f"{name}.{child.name}" if name else child.name)


def _detach_activation(layer: Any, undo: ExitStack) -> Any:
    """Take away and return the activation with which one of Keras's own kernel layers ends."""
    is_fused = _kernel(layer) is not None and type(layer).call.__module__.startswith("keras.")
    activation = getattr(layer, "activation", None) if is_fused else None
    if activation is None:
        return keras.activations.linear
    _set(layer, "activation", keras.activations.linear, undo)
    return activation


def _set(layer: Any, attribute: str, value: Any, undo: ExitStack) -> None:
    """Set an attribute for a while, unseen by Keras's tracking."""
    attributes = vars(layer)
    if attribute in attributes:
        undo.callback(attributes.__setitem__, attribute, attributes[attribute])
    else:
        undo.callback(attributes.pop, attribute)
    attributes[attribute] = value


def _kernel(layer: Any) -> Any:
    if not layer.built or hasattr(layer, "state_size"):  # a recurrent layer's output is bounded
        return None
    return getattr(layer, "pointwise_kernel", getattr(layer, "kernel", None))


def _constant(variable: Any) -> Any:
    return keras.ops.stop_gradient(variable.value)
