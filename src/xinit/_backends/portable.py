"""The backend for any Array API namespace.

Values come from the host kernel, and enter the namespace through `asarray`. Only on a device of its
own, and only if it has all that the sampler needs, does the namespace compute them itself.
"""

from contextlib import suppress
from functools import cached_property
from typing import Any

import array_api_compat
import numpy as np
from numpy.typing import NDArray

from xinit._backends.base import Backend, MutableBackend, immutable_error
from xinit._backends.host import HOST
from xinit._backends.numpy import NumPy
from xinit._backends.standard import StandardWriter
from xinit._plans import Plan
from xinit._spec.arguments import Shape
from xinit._spec.dtypes import DTYPES, DType, as_dtype
from xinit._spec.shard import Box
from xinit._stream.sampler import RawKey

_NEEDED_TO_SAMPLE = ("arange", "astype", "int64", "log2", "maximum", "sort", "stack", "take")


class Portable(MutableBackend):
    def __init__(self, xp: Any, device: Any) -> None:
        self.xp, self.device = xp, device
        # MLX has one memory for all devices, so it takes no such argument.
        self.placement = {} if device is None else {"device": device}

    @classmethod
    def of(cls, x: Any) -> Backend:
        return cls(array_api_compat.array_namespace(x), getattr(x, "device", None))

    @classmethod
    def on(cls, device: Any, xp: Any = None) -> Backend:
        return cls(xp, device)

    def shape_of(self, x: Any) -> Shape:
        if not all(isinstance(size, int) for size in x.shape):
            raise ValueError(f"the array's shape {x.shape} has unknown sizes; pass a shape of ints, and xp=")
        return tuple(x.shape)

    def dtype_of(self, x: Any) -> DType:
        try:
            return as_dtype(x.dtype)
        except TypeError:  # the standard promises only that dtypes can be compared
            for dtype in DTYPES.values():
                if self.supports(dtype) and x.dtype == getattr(self.xp, dtype.name):
                    return dtype
            raise

    def supports(self, dtype: DType) -> bool:
        return hasattr(self.xp, dtype.name)

    def require_dtype(self, dtype: DType) -> None:
        super().require_dtype(dtype)
        if dtype.part == "float64" and self._device_lacks(dtype.name):
            raise TypeError(f"{self.device} has no {dtype.name}; use 32 bits, or another device")

    def require_writable(self, x: Any) -> None:
        if not _is_mutable(x):
            raise immutable_error(self.xp)
        self.shape_of(x)  # refuses unknown sizes
        if (view := _host_view(x)) is not None and view.flags.writeable:
            NumPy.of(view).require_writable(view)

    def create(self, plan: Plan, box: Box, key: RawKey) -> Any:
        if self._device_writer is None:
            values = NumPy.on(None).create(plan, box, key)
            return self.xp.asarray(values, dtype=getattr(self.xp, plan.dtype.name), **self.placement)
        x = self._device_writer.empty(box.shape, plan.dtype)
        self.fill(x, plan, box, key)
        return x

    def fill(self, x: Any, plan: Plan, box: Box, key: RawKey) -> None:
        if self._device_writer is not None:
            plan.write(self._device_writer, x, box, key)
        elif (view := _host_view(x)) is not None and view.flags.writeable:
            plan.write(HOST, view, box, key)
        else:
            x[...] = self.create(plan, box, key)

    @cached_property
    def _device_writer(self) -> StandardWriter | None:
        """The writer that uses the namespace's own operations, if they are the better way."""
        xp = self.xp
        example = xp.empty(1, **self.placement)
        if _is_in_host_memory(example) or array_api_compat.is_lazy_array(example):
            return None
        can_sample = (
            all(hasattr(xp, name) for name in _NEEDED_TO_SAMPLE)
            and not self._device_lacks("int64")
            and _is_mutable(example)
        )
        return StandardWriter(xp, self.device) if can_sample else None

    def _device_lacks(self, dtype_name: str) -> bool:
        if not hasattr(self.xp, "__array_namespace_info__"):  # new in the standard of 2023
            return False
        return dtype_name not in self.xp.__array_namespace_info__().dtypes(device=self.device, kind=None)


def _is_mutable(x: Any) -> bool:
    return hasattr(x, "__setitem__") and array_api_compat.is_writeable_array(x)


def _is_in_host_memory(x: Any) -> bool:
    with suppress(Exception):  # each library has its own way to refuse
        np.asarray(x)  # array-api-strict's pretended devices refuse this, and not DLPack
        return _host_view(x) is not None
    return False


def _host_view(x: Any) -> NDArray[Any] | None:
    """Return a NumPy array that shares the memory of `x`, if there can be one."""
    with suppress(Exception):
        return np.from_dlpack(x)
    return None


BACKEND = Portable
