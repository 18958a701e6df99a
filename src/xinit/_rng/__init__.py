"""Keys, and one adapter for the generators of each library."""

import importlib
from functools import cache

from xinit._rng.adapter import Adapter


@cache
def adapter_for(library: str) -> Adapter:
    """Return a library's adapter, which is imported on first use."""
    if library not in ("numpy", "jax", "cupy", "torch"):
        return Adapter()
    adapter: Adapter = importlib.import_module(f"{__name__}.{library}").ADAPTER
    return adapter
