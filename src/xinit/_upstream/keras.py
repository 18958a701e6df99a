"""Private and unstable parts of Keras."""

import copy
import inspect
import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import keras
import numpy as np
from keras.src.backend.common import global_state
from keras.src.layers.convolutional.base_conv import BaseConv as Convolution
from keras.src.layers.convolutional.base_conv_transpose import BaseConvTranspose as TransposedConvolution
from keras.src.layers.convolutional.base_depthwise_conv import BaseDepthwiseConv as DepthwiseConvolution
from keras.src.layers.convolutional.base_separable_conv import BaseSeparableConv as SeparableConvolution
from keras.src.layers.rnn.conv_lstm import ConvLSTMCell
from keras.src.utils.naming import to_snake_case

__all__ = [
    "DENSE",
    "ConvLSTMCell",
    "Convolution",
    "DepthwiseConvolution",
    "SeparableConvolution",
    "TransposedConvolution",
    "automatic_name",
    "own_attributes",
    "own_initializers",
    "own_layers",
    "own_state",
    "own_weights",
    "seeded",
]

# Keras 3.15 lacks the second.
DENSE = tuple(getattr(keras.layers, name, keras.layers.Dense) for name in ("Dense", "TernaryDense"))


def own_attributes(layer: Any) -> dict[str, Any]:
    # On the PyTorch backend, `vars` lacks the attributes that are layers.
    return {**vars(layer), **getattr(layer, "_modules", {})}


def own_layers(layer: Any) -> list[Any]:
    return list(layer._flatten_layers(include_self=False, recursive=False))


def own_weights(layer: Any) -> list[Any]:
    """Return the variables that were made to be trained, frozen or not, without those of inner layers."""
    return list(layer._trainable_variables)


def own_state(layer: Any) -> list[Any]:
    """Return the layer's other variables, such as running statistics."""
    return list(layer._non_trainable_variables)


def automatic_name(kind: type) -> str:
    """Return the name that Keras gives the first object of a class. Later ones get a number too."""
    return str(to_snake_case(kind.__name__))


def own_initializers(layer: Any, seed: int) -> list[Any]:
    """Return the initializer of each of `own_weights` and `own_state`, or None where the layer assigns to it.

    A variable forgets its initializer once that has run, so this builds a copy in which none runs.
    """
    names = copy.copy(global_state.get_global_attribute("object_name_uids"))
    with (
        _replaced("object_name_uids", names),
        _replaced("uninitialized_variables", []),
        seeded(seed),
        keras.StatelessScope(initialize_variables=False) as scope,
    ):
        other = _unbuilt_copy(layer)
        if not other.built:
            other.build_from_config(layer.get_build_config())
    variables = [*own_weights(other), *own_state(other)]
    if [each.shape for each in variables] != [
        each.shape for each in (*own_weights(layer), *own_state(layer))
    ]:
        raise ValueError("a copy of it has other weights")
    return [each._initializer if scope.get_current_value(each) is None else None for each in variables]


def _unbuilt_copy(layer: Any) -> Any:
    with suppress(NotImplementedError, TypeError):
        if not _is_incomplete(config := layer.get_config(), type(layer)):
            return type(layer).from_config(config)
    return type(layer)(**_arguments(layer))


def _is_incomplete(config: dict[str, Any], kind: type) -> bool:
    """Say whether a subclass has an argument that its config omits, and that would get its default."""
    own = (cls for cls in kind.__mro__ if "__init__" in vars(cls) and issubclass(cls, keras.Layer))
    return any(
        each.default is not each.empty and each.name not in config
        for cls in own
        if not cls.__module__.startswith("keras.")
        for each in inspect.signature(cls.__init__).parameters.values()  # type: ignore[misc]
    )


def _arguments(layer: Any) -> dict[str, Any]:
    """Read a layer's arguments from the attributes of the same names, for one that has no working config."""
    arguments: dict[str, Any] = {}
    for cls in type(layer).__mro__:
        if cls is keras.Layer:
            return arguments | {"dtype": layer.dtype_policy}
        _, *parameters = inspect.signature(cls.__init__).parameters.values()  # type: ignore[misc]
        for name in (each.name for each in parameters if each.kind != each.VAR_KEYWORD):
            arguments[name] = getattr(layer, name)
            if any(isinstance(each, keras.Layer) for each in keras.tree.flatten(arguments[name])):
                raise ValueError(f"building a copy would build the layer in its argument {name!r} again")
        if not any(each.kind == each.VAR_KEYWORD for each in parameters):
            break
    return arguments


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the global generators from which an initializer may draw, and restore them afterwards."""
    python, numpy = random.getstate(), np.random.get_state()  # noqa: NPY002
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    try:
        with _replaced("global_seed_generator", None), ExitStack() as stack:
            if torch := sys.modules.get("torch"):
                stack.enter_context(torch.random.fork_rng(devices=[]))
                torch.default_generator.manual_seed(seed)
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002


@contextmanager
def _replaced(name: str, value: Any) -> Iterator[None]:
    before = global_state.get_global_attribute(name)
    global_state.set_global_attribute(name, value)
    try:
        yield
    finally:
        global_state.set_global_attribute(name, before)
