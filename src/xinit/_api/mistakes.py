"""Errors for the mistakes that people bring from other libraries."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

_RNG = "the generator or seed is rng="
_KEYWORDS = {
    "nonlinearity": "name the activation with gain=, or use the drop-ins of xinit.torch",
    "stddev": "the standard deviation is std=",
    **dict.fromkeys(("generator", "key", "seed", "random_state"), _RNG),
}
# Here a number after a length is no mistake: uniform(10, 1, 2) is ten numbers from 1 to 2.
_TAKE_VECTORS_AND_NUMBERS = ("uniform", "normal", "truncated_normal", "constant")
_VARIABLES = {
    "flax": "a Flax variable, not an array; write `x[...] = xinit.{}(x[...], rng=key)`, "
    "or use xinit.jax.init_module for a whole model",
    "keras": "a Keras variable, not an array; write `x.assign(xinit.{}(x.shape, rng=seed))`, "
    "or use xinit.keras.init_module for a whole model",
}


def refuse_foreign_keywords(scheme: Callable[..., Any], keywords: Collection[str]) -> None:
    for keyword in keywords:
        if keyword in _KEYWORDS:
            raise TypeError(f"xinit.{scheme.__name__} takes no {keyword}=; {_KEYWORDS[keyword]}")


def refuse_loose_sizes(scheme: Callable[..., Any], *values: Any) -> None:
    """Catch a shape that was written without its parentheses."""
    name = scheme.__name__
    are_sizes = len(values) > 1 and all(isinstance(value, int | np.integer) for value in values)
    if are_sizes and name not in _TAKE_VECTORS_AND_NUMBERS:
        shape = tuple(map(int, values))
        raise TypeError(f"a shape is one argument; write xinit.{name}({shape}), not xinit.{name}{shape}")


def refuse_variable(scheme: Callable[..., Any], x: Any) -> None:
    """Catch a framework's wrapper around an array."""
    for base in type(x).__mro__:
        framework = base.__module__.partition(".")[0]
        if base.__name__ == "Variable" and framework in _VARIABLES:
            raise TypeError(f"x is {_VARIABLES[framework].format(scheme.__name__)}")
