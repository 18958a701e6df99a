"""Turns what a user's rule returned into an array like the weight."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xinit._backends import backend_of
from xinit._backends.base import Backend
from xinit._plans import Plan
from xinit._plans.primitives import Builder
from xinit._rng.key import raw_key
from xinit._spec.dtypes import dtype_name, is_floating
from xinit._spec.libraries import library_of
from xinit._spec.shard import Box
from xinit._stream.sampler import RawKey


def converted(values: Any, x: Any, name: str) -> Any:
    """Return `values` with the library, dtype, device and sharding of `x`."""
    shape = getattr(values, "shape", None)
    if shape is None or tuple(shape) != tuple(x.shape):
        got = type(values).__name__ if shape is None else f"shape {tuple(shape)}"
        raise ValueError(f"the rule for {name} must return an array of shape {tuple(x.shape)}, got {got}")
    if "complex" in dtype_name(values.dtype) and "complex" not in dtype_name(x.dtype):
        raise ValueError(f"the rule for {name} returned complex values, but the weight is {x.dtype}")

    target, source = backend_of(x), backend_of(values)
    assert target is not None
    if source is not None and _place(source) == _place(target):
        if values.dtype != x.dtype:
            values = target.xp.astype(values, x.dtype)
        sharding = getattr(target, "sharding", None)  # JAX's, which can also move a traced array
        return values if sharding is None else values.to_device(sharding)
    if not target.has_data:
        return values  # a meta tensor has no place to move values to
    if source is not None and source.spans_processes:
        raise ValueError(f"the rule for {name} returned a DTensor that is not sharded as the weight is")
    if not is_floating(x):
        return target.xp.asarray(_on_host(values), dtype=x.dtype, device=target.device)
    dtype = target.dtype_of(x)
    plan = Given(dtype, None, _on_host(values).astype(dtype.wide.name))
    return target.create(plan, Box.of(tuple(x.shape)), raw_key(0))


def _place(backend: Backend) -> tuple[Any, ...]:
    return backend.xp, backend.device, getattr(backend, "placements", None)


def _on_host(values: Any) -> NDArray[Any]:
    match library_of(values):
        case "torch":
            is_narrow = values.is_floating_point() and values.itemsize < 4  # NumPy has no bfloat16
            values = (values.float() if is_narrow else values).numpy(force=True)
        case "cupy":
            values = values.get()
    return np.asarray(values)


@dataclass(frozen=True)
class Given(Plan):
    """Values that are known already. Any backend can place and shard them."""

    values: NDArray[Any]

    def __eq__(self, other: object) -> bool:
        return self is other

    def __hash__(self) -> int:
        return id(self)

    def build(self, builder: Builder, box: Box, key: RawKey) -> Any:
        piece = self.values[box.index_in(Box.of(box.whole))]
        return builder.xp.astype(builder.asarray(piece), builder.native(self.dtype))
