"""The backend for any Array API namespace."""

from typing import Any

import array_api_compat

from xinit._backends.base import Backend, MutableBackend, immutable_error
from xinit._backends.standard import StandardWriter
from xinit._plans import Plan
from xinit._spec.dtypes import DTYPES, DType, as_dtype
from xinit._spec.shard import Box
from xinit._stream.sampler import RawKey


class Portable(MutableBackend):
    def __init__(self, xp: Any, device: Any) -> None:
        self.xp, self.device = xp, device
        self.writer = StandardWriter(xp, device)

    @classmethod
    def of(cls, x: Any) -> Backend:
        return cls(array_api_compat.array_namespace(x), array_api_compat.device(x))

    @classmethod
    def on(cls, device: Any, xp: Any = None) -> Backend:
        return cls(xp, device)

    def dtype_of(self, x: Any) -> DType:
        try:
            return as_dtype(x.dtype)
        except TypeError:  # the standard promises only that dtypes can be compared
            for dtype in DTYPES.values():
                if self.supports(dtype) and x.dtype == self.writer.native(dtype):
                    return dtype
            raise

    def supports(self, dtype: DType) -> bool:
        return hasattr(self.xp, dtype.name)

    def require_writable(self, x: Any) -> None:
        if not array_api_compat.is_writeable_array(x):
            raise immutable_error(self.xp)

    def create(self, plan: Plan, box: Box, key: RawKey) -> Any:
        x = self.writer.empty(box.shape, plan.dtype)
        self.fill(x, plan, box, key)
        return x

    def fill(self, x: Any, plan: Plan, box: Box, key: RawKey) -> None:
        plan.write(self.writer, x, box, key)


BACKEND = Portable
