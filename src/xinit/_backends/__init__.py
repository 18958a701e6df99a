"""Finds the backend for an object. No library is imported until one of its objects is seen."""

from __future__ import annotations

import importlib
import sys
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from xinit._backends.portable import Backend

# Top-level package -> the module and class that serve it. Any other library gets `portable.Backend`.
BACKENDS = {
    "numpy": "host.Host",
    "torch": "torch.Torch",
    "jax": "jax.Jax",
    "cupy": "cupy.CuPy",
    "dask": "dask.Dask",
}


@cache
def backend_class(library: str) -> type[Backend]:
    module, _, name = BACKENDS.get(library, "portable.Backend").partition(".")
    found: type[Backend] = getattr(importlib.import_module(f"{__name__}.{module}"), name)
    return found


def imported_backends() -> list[type[Backend]]:
    return [backend_class(library) for library in BACKENDS if sys.modules.get(library)]


def library_of(value: object) -> str | None:
    """Return the entry of BACKENDS that defines the class of `value` or one of its bases."""
    kind: type = type(value)
    return _library_of_class(kind)


@cache
def _library_of_class(kind: type) -> str | None:
    packages = (base.__module__.partition(".")[0].replace("jaxlib", "jax") for base in kind.__mro__)
    return next((package for package in packages if package in BACKENDS), None)


def default_layout_of(value: object) -> str | None:
    """Return the layout that an array or a shape implies, as a tensor and a `torch.Size` do."""
    library = library_of(value)
    return backend_class(library).default_layout if library else None


def library_of_namespace(xp: Any) -> str:
    name = (
        str(getattr(xp, "__name__", type(xp).__module__)).removeprefix("array_api_compat.").partition(".")[0]
    )
    if name not in BACKENDS and not hasattr(xp, "empty"):
        raise TypeError(f"xp must be an array namespace, such as numpy, torch or jax.numpy, got xp={xp!r}")
    return name


def backend_of(x: Any) -> Backend | None:
    """Return the backend of an array, or None for anything else."""
    kind: type = type(x)
    backend = _backend_of_class(kind)
    return backend.of(x) if backend else None


@cache
def _backend_of_class(kind: type) -> type[Backend] | None:
    if library := _library_of_class(kind):
        is_array = hasattr(kind, "dtype") and hasattr(kind, "shape") and not issubclass(kind, np.generic)
        return backend_class(library) if is_array else None
    return backend_class("") if hasattr(kind, "__array_namespace__") else None
