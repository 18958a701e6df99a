"""What a framework tells about its model: the weights, and each call of a layer."""

import dataclasses
import math
from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

from xinit._spec.dtypes import dtype_name


class Weight(NamedTuple):
    """An array that a model holds. Its name is that of its layer, a dot and its own."""

    name: str
    values: Any
    key: Hashable  # the same wherever a tied weight is held
    trainable: bool = True
    is_buffer: bool = False


class Matrix(NamedTuple):
    """A trainable weight that multiplies a layer's input."""

    key: Hashable
    rerun: Callable[[float], Any]  # repeats the call with the weight times a factor, and changes nothing


class Call(NamedTuple):
    name: str  # empty if the model is itself the layer
    kind: str  # the name of the layer's class
    inputs: Any
    outputs: Any
    matrix: Matrix | None = None


# Returns the outputs with which the model goes on.
Hook = Callable[[Call], Any]


def signals_in(value: Any) -> Iterator[Any]:
    """Yield the real floating-point arrays in nested tuples, lists, mappings and dataclasses."""
    if hasattr(value, "dtype") and hasattr(value, "shape"):
        if _is_real_float(value.__class__, value.dtype) and math.prod(value.shape):
            yield value
    elif isinstance(value, tuple | list):
        for item in value:
            yield from signals_in(item)
    elif isinstance(value, Mapping):
        yield from signals_in(list(value.values()))
    elif dataclasses.is_dataclass(value):
        yield from signals_in([getattr(value, field.name, None) for field in dataclasses.fields(value)])


@cache
def _is_real_float(kind: type, dtype: Any) -> bool:
    # `kind` keeps the cache from comparing dtypes of different libraries.
    return "float" in dtype_name(dtype)


def first_signal(value: Any) -> Any:
    return next(signals_in(value), None)


def replaced(value: Any, old: Any, new: Any) -> Any:
    """Return a layer's outputs with `new` in place of the array `old`."""
    if isinstance(value, tuple | list):
        items = [replaced(item, old, new) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    if type(value) is dict:
        return {key: replaced(item, old, new) for key, item in value.items()}
    return new if value is old else value
