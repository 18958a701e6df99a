"""The backend for CuPy: everything runs on the array's device and the current stream."""

from collections.abc import Callable
from functools import cache
from typing import Any

import array_api_compat.cupy
import cupy
import numpy as np
from numpy.typing import NDArray

from xinit._backends.base import Backend, MutableBackend
from xinit._backends.host import HOST
from xinit._backends.standard import StandardWriter
from xinit._kernels.cuda import with_cupy
from xinit._kernels.cuda.launch import knots, plan_launch
from xinit._plans import Plan
from xinit._rng.cupy import ADAPTER
from xinit._spec.dtypes import DType
from xinit._spec.shard import Box
from xinit._spec.strides import require_distinct_elements
from xinit._stream.distributions import Distribution
from xinit._stream.quantiles import Support
from xinit._stream.sampler import RawKey


class CuPy(MutableBackend):
    xp = array_api_compat.cupy
    adapter = ADAPTER

    def __init__(self, device: int | None) -> None:
        self.device = device

    @classmethod
    def of(cls, x: Any) -> Backend:
        return cls(x.device.id)

    @classmethod
    def on(cls, device: Any, xp: Any = None) -> Backend:
        if not isinstance(device, cupy.cuda.Device | int | np.integer | None):
            raise TypeError(f"device must be a cupy.cuda.Device or its number, got device={device!r}")
        return cls(None if device is None else int(device))

    @staticmethod
    def evaluate(function: Callable[..., Any], points: NDArray[Any]) -> Any:
        return function(cupy.asarray(points)).get()

    def require_writable(self, x: Any) -> None:
        if not x.flags.c_contiguous:
            require_distinct_elements(x.shape, x.strides, x.itemsize)
        if any(place % x.itemsize for place in (x.data.ptr, *x.strides)):
            raise ValueError("the array is not aligned to its dtype, which a GPU requires; fill a copy")

    def create(self, plan: Plan, box: Box, key: RawKey) -> Any:
        with cupy.cuda.Device(self.device):
            x = _WRITER.empty(box.shape, plan.dtype)
            plan.write(_WRITER, x, box, key)
        return x

    def fill(self, x: Any, plan: Plan, box: Box, key: RawKey) -> None:
        with cupy.cuda.Device(self.device):
            plan.write(_WRITER, x, box, key)


class CuPyWriter(StandardWriter):
    """Works on the current device, as CuPy's functions do."""

    slices_are_views = True
    tile = 1 << 22  # every operation has a launch to pay for

    def sample(self, x: Any, distribution: Distribution, box: Box, key: RawKey) -> None:
        strides = tuple([stride // x.itemsize for stride in x.strides])
        words, table = key.words, 0
        addresses = None if type(words) is tuple else (words.data.ptr, words.data.ptr + words.strides[0])
        if distribution.support is not None:
            table = _table(
                distribution.support, x.data.device_id, cupy.cuda.get_current_stream().ptr
            ).data.ptr
        with_cupy.launch(*plan_launch(x.data.ptr, strides, distribution, box, key, addresses, table))

    def native(self, dtype: DType) -> Any:
        return HOST.native(dtype)

    def product_dtype(self, dtype: DType) -> DType:
        return dtype.double  # out of reach of TF32


@cache
def _table(support: Support, device: int, stream: int) -> Any:
    # One copy for each stream, since only that stream is ordered after the upload. None is ever
    # freed, since a captured graph may point at it.
    return cupy.asarray(knots(support))


_WRITER = CuPyWriter(CuPy.xp)
BACKEND = CuPy
