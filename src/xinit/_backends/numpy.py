"""The backend for NumPy."""

from typing import Any

import numpy as np

from xinit._backends.base import Backend, MutableBackend
from xinit._backends.host import HOST
from xinit._plans import Plan
from xinit._rng.numpy import ADAPTER
from xinit._spec.shard import Box
from xinit._spec.strides import require_distinct_elements
from xinit._stream.sampler import RawKey


class NumPy(MutableBackend):
    xp = np
    adapter = ADAPTER

    def __init__(self, byteorder: Any) -> None:
        self.byteorder = byteorder

    @classmethod
    def of(cls, x: Any) -> Backend:
        return _NATIVE if x.dtype.isnative else cls(x.dtype.byteorder)

    @classmethod
    def on(cls, device: Any, xp: Any = None) -> Backend:
        if device is not None and str(device) != "cpu":
            raise ValueError(f"NumPy has no device {device!r}; name the library that has it with xp=")
        return _NATIVE

    def require_writable(self, x: Any) -> None:
        flags = x.flags
        if not flags.forc:
            require_distinct_elements(x.shape, x.strides, x.itemsize)
        if not flags.writeable:
            raise ValueError("the array is read-only; fill a copy, or use the form without the underscore")

    def create(self, plan: Plan, box: Box, key: RawKey) -> Any:
        x = np.empty(box.shape, HOST.native(plan.dtype).newbyteorder(self.byteorder))
        plan.write(HOST, x, box, key)
        return x

    def fill(self, x: Any, plan: Plan, box: Box, key: RawKey) -> None:
        plan.write(HOST, np.asarray(x), box, key)  # subclasses change what indexing means


_NATIVE = NumPy("=")
BACKEND = NumPy
