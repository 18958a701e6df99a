"""Private and unstable parts of CuPy."""

from typing import Any

import numpy as np


def random_words(state: Any, count: int) -> Any:
    """Return a RandomState's `randint(0, 2**32, count, uint32)`, in one launch instead of three."""
    return state._curand_generate(count, np.uint32)
