"""One backend for each array library, and the way to find an object's backend.

A backend says where an array lives, and runs a plan there. It gives the plan a builder or a writer,
and never calls a layer above. No library is imported until one of its objects is seen.
"""

import importlib
from functools import cache
from typing import Any

import numpy as np

from xinit._backends.base import Backend
from xinit._spec.libraries import LIBRARIES, library_of_class


@cache
def backend_class(library: str) -> type[Backend]:
    return _load(library if library in LIBRARIES else "portable")


def is_array(x: Any) -> bool:
    kind: type = type(x)
    return _backend_of_class(kind) is not None


def backend_of(x: Any) -> Backend | None:
    """Return the backend of an array, or None for anything else."""
    kind: type = type(x)
    backend = _backend_of_class(kind)
    return backend.of(x) if backend else None


@cache
def _backend_of_class(kind: type) -> type[Backend] | None:
    library = library_of_class(kind)
    if library is None:
        return _load("portable") if hasattr(kind, "__array_namespace__") else None
    if issubclass(kind, np.generic) or not (hasattr(kind, "dtype") and hasattr(kind, "shape")):
        return None
    return _load("dtensor" if hasattr(kind, "placements") else library)


def _load(module: str) -> type[Backend]:
    backend: type[Backend] = importlib.import_module(f"{__name__}.{module}").BACKEND
    return backend
