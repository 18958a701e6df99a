"""Names the library that an object comes from, without importing any."""

import sys
from functools import cache
from typing import Any

from numpy.lib.mixins import NDArrayOperatorsMixin

# Each has a backend of its own. Any other Array API library shares the portable one.
LIBRARIES = ("numpy", "torch", "jax", "cupy", "dask")
PYTORCH_LAYOUT = "oi..."


def library_of(value: object) -> str | None:
    """Return the one of LIBRARIES that defines the class of `value`, or one of its bases."""
    kind: type = type(value)
    return library_of_class(kind)


@cache
def library_of_class(kind: type) -> str | None:
    for base in kind.__mro__:
        package = base.__module__.partition(".")[0].replace("jaxlib", "jax")
        if package in LIBRARIES and base is not NDArrayOperatorsMixin:  # other libraries' arrays use that
            return package
    return None


def is_traced(value: object) -> bool:
    """Say whether `value` stands for an array inside a JAX transformation, such as `jit` or `grad`."""
    return library_of(value) == "jax" and isinstance(value, sys.modules["jax"].core.Tracer)


def library_of_namespace(xp: Any) -> str:
    module: str = getattr(xp, "__name__", type(xp).__module__)
    package = module.removeprefix("array_api_compat.").partition(".")[0]
    if package not in LIBRARIES and not hasattr(xp, "empty"):
        raise TypeError(f"xp must be an array namespace, such as numpy, torch or jax.numpy, got xp={xp!r}")
    return package


def default_layout_of(value: object) -> str | None:
    """Return the layout that an array or a shape implies. Only PyTorch has one convention."""
    return PYTORCH_LAYOUT if library_of(value) == "torch" else None
