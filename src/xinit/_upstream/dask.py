"""Private and unstable parts of Dask."""

from typing import Any

from dask.array.core import normalize_chunks
from dask.array.utils import meta_from_array

__all__ = ["chunk_example", "meta_from_array", "normalize_chunks"]


def chunk_example(x: Any) -> Any:
    """Return an empty array of the kind that the chunks of `x` are."""
    return x._meta
