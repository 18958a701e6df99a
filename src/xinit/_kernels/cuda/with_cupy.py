"""Compiles and launches a kernel with CuPy, on its current device and stream."""

from functools import cache
from typing import Any

import cupy
import numpy as np

from xinit._kernels.cuda.source import NAME, OPTIONS, THREADS


def launch(source: str, blocks: int, argument: bytes) -> None:
    # CuPy passes an array of one element by value. Version 14.0 refuses so large a scalar.
    struct = np.frombuffer(argument, (np.void, len(argument)))
    _kernel(source)((blocks,), (THREADS,), (struct,))


@cache
def _kernel(source: str) -> Any:
    return cupy.RawKernel(source, NAME, options=OPTIONS)
