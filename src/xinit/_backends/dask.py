"""The backend for Dask: a lazy array in which each chunk is a shard."""

import math
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.utils import parse_bytes

from xinit._backends import backend_class
from xinit._backends.base import Backend
from xinit._backends.host import HOST
from xinit._backends.numpy import NumPy
from xinit._plans import Plan
from xinit._plans.elementwise import Constant
from xinit._spec.arguments import Shape
from xinit._spec.dtypes import DType
from xinit._spec.libraries import library_of
from xinit._spec.shard import Box
from xinit._stream.sampler import RawKey
from xinit._upstream.dask import chunk_example, meta_from_array, normalize_chunks

_MOST_CHUNKS = 2_000_000  # listing more takes minutes and gigabytes, before any is computed


class Dask(Backend):
    xp = da

    def __init__(self, chunks: Any = "auto", meta: Any = None) -> None:
        self.chunks = chunks
        self.meta = meta if library_of(meta) == "cupy" else np.empty(0)

    @classmethod
    def of(cls, x: Any) -> Backend:
        return cls(x.chunks, chunk_example(x))

    @classmethod
    def on(cls, device: Any, xp: Any = None) -> Backend:
        NumPy.on(device)  # refuses any device but the CPU
        return cls()

    def shape_of(self, x: Any) -> Shape:
        if any(map(math.isnan, x.shape)):
            raise ValueError("the Dask array has unknown chunk sizes; call its compute_chunk_sizes() first")
        return tuple(x.shape)

    def require_size(self, shape: Shape, dtype: DType) -> None:
        if self.chunks == "auto":
            chunk_bytes = parse_bytes(dask.config.get("array.chunk-size"))
            count = math.prod(shape) * HOST.native(dtype).itemsize // chunk_bytes
        else:
            count = math.prod(map(len, self.chunks))
        if count > _MOST_CHUNKS:
            raise ValueError(
                f"shape {shape} is too large: it makes {count:,} Dask chunks, and the limit is "
                f"{_MOST_CHUNKS:,}; check the shape, or pass a Dask array with larger chunks"
            )

    def create(self, plan: Plan, box: Box, key: RawKey) -> Any:
        dtype, library = HOST.native(plan.dtype), library_of(self.meta) or "numpy"
        chunks = normalize_chunks(self.chunks, box.shape, dtype=dtype)
        return da.map_blocks(
            partial(_chunk, library, plan, box, key),
            name=f"xinit-{tokenize(repr((library, plan, box, key)), chunks)}",
            chunks=chunks,
            dtype=dtype,
            meta=meta_from_array(self.meta, len(box.shape), dtype),
        )


def _chunk(library: str, plan: Plan, box: Box, key: RawKey, block_info: Any = None) -> Any:
    piece = box.piece(block_info[None]["array-location"])
    if not piece.size:
        plan = Constant(plan.dtype, None, 0.0)
    return backend_class(library).on(None).create(plan, piece, key)


BACKEND = Dask
