"""Private parts of Keras that say how a model is called."""

from typing import Any


def inner_layers(layer: Any) -> list[Any]:
    return list(layer._flatten_layers(include_self=False, recursive=False))


def takes_training(layer: Any) -> bool:
    return bool(layer._call_has_training_arg)
