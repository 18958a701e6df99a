"""The backend for PyTorch: kernels on the CPU and on CUDA, and array operations elsewhere."""

import ctypes
import mmap
import sys
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import array_api_compat.torch
import numpy as np
import torch
from numpy.typing import NDArray

from xinit._backends.base import Backend, MutableBackend
from xinit._backends.host import HOST
from xinit._backends.torch_writers import writer_for
from xinit._plans import Plan
from xinit._rng.torch import ADAPTER, RECORDING, refuse_tracing
from xinit._spec.arguments import Shape
from xinit._spec.dtypes import DType
from xinit._spec.libraries import PYTORCH_LAYOUT
from xinit._spec.shard import Box
from xinit._spec.strides import require_distinct_elements
from xinit._stream.sampler import RawKey
from xinit._upstream.torch import (
    default_device,
    is_fake,
    is_loaded_by_transformers,
    is_plain_memory,
    storage_size,
)


class Torch(MutableBackend):
    xp = array_api_compat.torch
    adapter = ADAPTER
    default_layout = PYTORCH_LAYOUT

    def __init__(self, device: Any, *, plain: bool = False, fake: bool = False) -> None:
        self.device = device
        self.is_plain = plain  # whether the bytes at a tensor's `data_ptr` are its values
        self.has_data = device.type != "meta" and not fake

    @classmethod
    def of(cls, x: Any) -> "Torch":
        if is_plain_memory(x):
            return _CPU if x.is_cpu else _plain_on(x.device)
        return Torch(x.device, fake=is_fake(x))

    @classmethod
    def on(cls, device: Any, xp: Any = None) -> Backend:
        return Torch(default_device() if device is None else torch.device(device))

    @staticmethod
    def evaluate(function: Callable[..., Any], points: NDArray[Any]) -> Any:
        return function(torch.from_numpy(points)).detach().double().numpy()

    def require_writable(self, x: Any) -> None:
        refuse_tracing()
        if x.layout is not torch.strided:
            raise TypeError(f"a {x.layout} tensor cannot be filled in place; fill a dense one and convert it")
        span = x.numel() if x.is_contiguous() else require_distinct_elements(x.shape, x.stride(), 1)
        if span and self.is_plain and (x.storage_offset() + span) * x.itemsize > storage_size(x):
            raise ValueError("the tensor's storage has been freed or shrunk; allocate it again first")

    def create(self, plan: Plan, box: Box, key: RawKey) -> Any:
        refuse_tracing()
        x = torch.empty(box.shape, dtype=getattr(torch, plan.dtype.name), device=self.device)
        backend = Torch.of(x)  # a mode such as FakeTensorMode decides what `empty` returns
        if backend is _CPU:
            advise_huge_pages(x)
        if box.size:
            backend.fill(x, plan, box, key)
        return x

    def fill(self, x: Any, plan: Plan, box: Box, key: RawKey) -> None:
        if is_loaded_by_transformers(x):
            return  # as `torch.nn.init` does then
        if self.has_data and (recording := RECORDING.get()):
            recording.fill(x, plan, box, key)
        elif self is _CPU:
            plan.write(HOST, _numpy_view(x, box.shape, plan.dtype), box, key)
        elif self.has_data:
            plan.write(writer_for(self.device, self.is_plain), x.detach(), box, key)
        torch.autograd.graph.increment_version(x)

    def pieces(self, x: Any, box: Box) -> Iterator[tuple[Any, Box]]:
        """Yield a view of each part of `x` that this process holds, with its place."""
        yield x.detach(), box


_CPU = Torch(torch.device("cpu"), plain=True)
_Memory: Any = ctypes.c_char * sys.maxsize


@cache
def _plain_on(device: Any) -> Torch:
    return Torch(device, plain=device.type != "meta")


def advise_huge_pages(x: Any) -> None:
    """Ask for huge pages as NumPy does, or page faults take several times as long as the fill."""
    if x.nbytes >= 1 << 22 and sys.platform == "linux":
        skip = -x.data_ptr() % mmap.PAGESIZE
        start, length = ctypes.c_void_p(x.data_ptr() + skip), ctypes.c_size_t(x.nbytes - skip)
        ctypes.CDLL(None).madvise(start, length, mmap.MADV_HUGEPAGE)


def _numpy_view(x: Any, shape: Shape, dtype: DType) -> NDArray[Any]:
    """Unlike `x.numpy()`, this takes bfloat16 and leaves the storage resizable."""
    memory = _Memory.from_address(x.data_ptr())
    memory.owner = x  # the memory must live for as long as any thread holds the view
    strides = None if x.is_contiguous() else [stride * x.itemsize for stride in x.stride()]
    return np.ndarray(shape, HOST.native(dtype), memory, 0, strides)


BACKEND = Torch
