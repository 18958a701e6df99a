"""The backend for Dask: a lazy array in which each chunk is a shard."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize

from xinit._arguments import Shape
from xinit._backends import backend_class, library_of
from xinit._backends.host import HOST
from xinit._backends.portable import Backend
from xinit._dtypes import DType
from xinit._plans import Plan
from xinit._sampler import RawKey
from xinit._shard import Box


class Dask(Backend):
    immutable = True

    def __init__(self, chunks: Any = "auto", meta: Any = None) -> None:
        super().__init__(da)
        self.chunks = chunks
        self.meta = meta if library_of(meta) == "cupy" else np.empty(0)

    @classmethod
    def of(cls, x: Any) -> Backend:
        return cls(x.chunks, x._meta)

    @classmethod
    def on(cls, device: Any, xp: Any = None) -> Backend:
        HOST.on(device)
        return cls()

    def shape_of(self, x: Any) -> Shape:
        if any(map(math.isnan, x.shape)):
            raise ValueError("the Dask array has unknown chunk sizes; call its compute_chunk_sizes() first")
        return tuple(x.shape)

    def native(self, dtype: DType) -> Any:
        return HOST.native(dtype)

    def create(self, plan: Plan, box: Box, key: RawKey) -> Any:
        dtype, library = self.native(plan.dtype), library_of(self.meta) or "numpy"
        chunks = da.core.normalize_chunks(self.chunks, box.shape, dtype=dtype)
        return da.map_blocks(
            partial(_chunk, library, plan, box, key),
            name=f"xinit-{tokenize(repr((library, plan, box, key)), chunks)}",
            chunks=chunks,
            dtype=dtype,
            meta=da.utils.meta_from_array(self.meta, len(box.shape), dtype),
        )


def _chunk(library: str, plan: Plan, box: Box, key: RawKey, block_info: Any = None) -> Any:
    backend, piece = backend_class(library).on(None), box.piece(block_info[None]["array-location"])
    return backend.create(plan, piece, key) if piece.size else backend.empty(piece.shape, plan.dtype)
