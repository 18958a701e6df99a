"""The backend for CuPy: everything runs on the array's device and the current stream."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import array_api_compat.cupy as xp
import cupy
import numpy as np
from numpy.typing import NDArray

from xinit._backends import cuda_kernel
from xinit._backends.host import HOST
from xinit._backends.portable import Backend, require_distinct_elements
from xinit._distributions import Distribution
from xinit._dtypes import DType
from xinit._plans import Plan
from xinit._sampler import RawKey
from xinit._shard import Box


class CuPy(Backend):
    slices_are_views = True
    tile = 1 << 22  # every operation has a launch to pay for

    def __init__(self, index: int | None) -> None:
        # CuPy's functions follow the current device, so `device` stays None and each job switches to `index`.
        super().__init__(xp)
        self.index = index

    @classmethod
    def of(cls, x: Any) -> Backend:
        return cls(x.device.id)

    @classmethod
    def on(cls, device: Any, xp: Any = None) -> Backend:
        if not isinstance(device, cupy.cuda.Device | int | np.integer | None):
            raise TypeError(f"device must be a cupy.cuda.Device or its number, got device={device!r}")
        return cls(None if device is None else int(device))

    @staticmethod
    def key_words(rng: Any) -> Any:
        # The words stay on the device, where the kernel reads them: the host never waits.
        if isinstance(rng, cupy.random.Generator):
            # The low 32 bits of a larger range: in CuPy 14.0, a bound of 2**32 leaves the result unwritten.
            return rng.integers(2**40, size=2).astype(np.uint32)
        if isinstance(rng, cupy.random.RandomState):
            return rng.randint(0, 2**32, 2, np.uint32)
        return None

    @staticmethod
    def evaluate(function: Callable[..., Any], points: NDArray[Any]) -> Any:
        return function(cupy.asarray(points)).get()

    def default_rng(self) -> Any:
        with cupy.cuda.Device(self.index):
            return cupy.random.get_random_state()

    def accept(self, key: RawKey) -> RawKey:
        if isinstance(key.words, cupy.ndarray) and key.words.device.id == cupy.cuda.Device(self.index).id:
            return key
        return super().accept(key)

    def require_writable(self, x: Any) -> None:
        if not x.flags.c_contiguous:
            require_distinct_elements(x.shape, x.strides, x.itemsize)
        if any(place % x.itemsize for place in (x.data.ptr, *x.strides)):
            raise ValueError("the array is not aligned to its dtype, which a GPU requires; fill a copy")

    def write(self, x: Any, plan: Plan, box: Box, key: RawKey) -> None:
        with cupy.cuda.Device(self.index):
            plan.write(self, x, box, key)

    def sample(self, x: Any, distribution: Distribution, box: Box, key: RawKey) -> None:
        cuda_kernel.fill(
            x.data.ptr, tuple(stride // x.itemsize for stride in x.strides), distribution, box, key
        )

    def native(self, dtype: DType) -> Any:
        return HOST.native(dtype)

    def product_dtype(self, dtype: DType) -> DType:
        return dtype.double  # out of reach of TF32

    def empty(self, shape: tuple[int, ...], dtype: DType) -> Any:
        with cupy.cuda.Device(self.index):
            return cupy.empty(shape, self.native(dtype))
