"""The backend for PyTorch: host kernels on the CPU, CuPy's on CUDA, and array operations elsewhere."""

from __future__ import annotations

import ctypes
import mmap
import sys
from collections.abc import Callable, Iterator
from functools import cache
from importlib.util import find_spec
from typing import Any

import array_api_compat.torch as xp
import numpy as np
import torch
from numpy.typing import NDArray

from xinit._backends.host import HOST
from xinit._backends.portable import Backend, require_distinct_elements
from xinit._distributions import Distribution
from xinit._dtypes import DType
from xinit._plans import Plan
from xinit._sampler import RawKey
from xinit._shard import Box


class Torch(Backend):
    default_layout = "oi..."
    slices_are_views = True
    tile = 1 << 20  # every operation has a launch to pay for

    def __init__(self, device: Any, *, plain: bool = False, fake: bool = False) -> None:
        super().__init__(xp, device)
        self.is_plain = plain  # whether the bytes at a tensor's `data_ptr` are its values
        self.has_data = device.type != "meta" and not fake

    @classmethod
    def of(cls, x: Any) -> Torch:
        if _is_plain_memory(x):
            return _CPU if x.is_cpu else Torch(x.device, plain=not x.is_meta)
        if hasattr(x, "placements"):
            from xinit._backends.dtensor import Distributed

            return Distributed(x)
        return Torch(x.device, fake=hasattr(x, "fake_mode"))

    @classmethod
    def on(cls, device: Any, xp: Any = None) -> Backend:
        return Torch(torch.get_default_device() if device is None else torch.device(device))

    @staticmethod
    def key_words(rng: Any) -> tuple[int, ...] | None:
        if not isinstance(rng, torch.Generator):
            return None
        return tuple(torch.randint(2**32, (2,), generator=rng, device=rng.device).tolist())

    @staticmethod
    def device_of_rng(rng: Any) -> Any:
        return rng.device if isinstance(rng, torch.Generator) and rng.device.type != "cpu" else None

    @staticmethod
    def evaluate(function: Callable[..., Any], points: NDArray[Any]) -> Any:
        return function(torch.from_numpy(points)).detach().double().numpy()

    def default_rng(self) -> Any:
        return torch.default_generator  # the CPU's for every device, so that one seed serves them all

    def require_writable(self, x: Any) -> None:
        if x.layout is not torch.strided:
            raise TypeError(f"a {x.layout} tensor cannot be filled in place; fill a dense one and convert it")
        span = x.numel() if x.is_contiguous() else require_distinct_elements(x.shape, x.stride(), 1)
        if span and self.is_plain and (x.storage_offset() + span) * x.itemsize > x.untyped_storage().nbytes():
            raise ValueError("the tensor's storage has been freed or shrunk; allocate it again first")

    def create(self, plan: Plan, box: Box, key: RawKey) -> Any:
        x = self.empty(box.shape, plan.dtype)
        backend = Torch.of(x)  # a mode such as FakeTensorMode decides what `empty` returns
        if backend is _CPU and x.nbytes >= 1 << 22 and sys.platform == "linux":
            # Ask for huge pages as NumPy does, or page faults take several times as long as the fill.
            skip = -x.data_ptr() % mmap.PAGESIZE
            start, length = ctypes.c_void_p(x.data_ptr() + skip), ctypes.c_size_t(x.nbytes - skip)
            ctypes.CDLL(None).madvise(start, length, mmap.MADV_HUGEPAGE)
        if box.size:
            backend.write(x, plan, box, key)
        return x

    def write(self, x: Any, plan: Plan, box: Box, key: RawKey) -> None:
        if self is _CPU:
            # Unlike `x.numpy()`, this takes bfloat16 and leaves the storage resizable.
            strides = None if x.is_contiguous() else [stride * x.itemsize for stride in x.stride()]
            memory = _Memory.from_address(x.data_ptr())
            plan.write(HOST, np.ndarray(box.shape, HOST.native(plan.dtype), memory, 0, strides), box, key)
        elif self.has_data:
            plan.write(self, x.detach(), box, key)
        torch.autograd.graph.increment_version(x)

    def pieces(self, x: Any, box: Box) -> Iterator[tuple[Any, Box]]:
        """Yield a view of each part of `x` that this process holds, with its place."""
        yield x.detach(), box

    def sample(self, x: Any, distribution: Distribution, box: Box, key: RawKey) -> None:
        if not (self.is_plain and x.is_cuda and _has_cupy()):
            return super().sample(x, distribution, box, key)
        import cupy

        from xinit._backends import cuda_kernel

        with (
            cupy.cuda.Device(x.device.index),
            cupy.cuda.Stream.from_external(torch.cuda.current_stream(x.device)),
        ):
            cuda_kernel.fill(x.data_ptr(), x.stride(), distribution, box, key)

    def product_dtype(self, dtype: DType) -> DType:
        # Out of reach of TF32 and autocast. Apple's GPUs have no float64.
        return dtype.wide if self.device.type == "mps" else dtype.double


_CPU = Torch(torch.device("cpu"), plain=True)
_Memory: Any = ctypes.c_char * sys.maxsize


def _is_plain_memory(x: Any) -> bool:
    is_wrapper = type(x).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    return not (is_wrapper or x.is_conj() or x.is_neg()) and torch.func.debug_unwrap(x) is x


@cache
def _has_cupy() -> bool:
    if torch.version.cuda is None or find_spec("cupy") is None:
        return False
    import cupy

    return hasattr(cupy.cuda.Stream, "from_external")  # new in CuPy 14
