"""Checks that turn what a user wrote into plain Python values."""

import math
import operator
import reprlib
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any

import numpy as np

Shape = tuple[int, ...]


def real(name: str, value: Any, *, signed: bool = True, finite: bool = True) -> float:
    """Return a real number, given as any library's scalar."""
    try:
        if isinstance(value, str | bytes | complex | np.complexfloating):
            raise TypeError
        number = float(value)
    except TypeError as error:
        raise TypeError(f"{name} must be a concrete real number, got {value!r}") from error
    if finite and not math.isfinite(number):
        raise ValueError(f"{name} must be a finite number, got {name}={number}")
    if math.isnan(number):
        raise ValueError(f"{name} must be a number, got {name}={number}")
    if number < 0 and not signed:
        raise ValueError(f"{name} must not be negative, got {name}={number}")
    return number


def choice(name: str, value: Any, choices: Collection[str]) -> str:
    """Return one of `choices`, given in any letter case."""
    if isinstance(value, str) and value.lower() in choices:
        return value.lower()
    raise ValueError(f"unknown {name} {value!r}; use one of: {', '.join(choices)}")


def sizes(name: str, value: Any) -> Shape:
    """Return a tuple of non-negative ints, given one or a sequence of them."""
    with suppress(TypeError):
        result = tuple(map(operator.index, value if isinstance(value, Iterable) else [value]))
        if min(result, default=0) < 0:
            raise ValueError(f"{name} must not be negative, got {name}={result}")
        return result
    raise TypeError(f"{name} must be an integer or a sequence of integers, got {reprlib.repr(value)}")
