"""The writers for tensors that the host kernels cannot reach: xinit's CUDA kernel, or array operations."""

import warnings
from contextlib import suppress
from functools import cache
from typing import Any

import array_api_compat.torch
import torch
from numpy.typing import NDArray

from xinit._backends.standard import StandardWriter
from xinit._kernels.cuda.launch import knots, plan_launch
from xinit._rng.torch_cuda import refuse_capture
from xinit._spec.dtypes import DType
from xinit._spec.shard import Box
from xinit._stream.distributions import Distribution
from xinit._stream.quantiles import Support
from xinit._stream.sampler import RawKey
from xinit._upstream.torch import current_cuda_stream


@cache
def writer_for(device: Any, is_plain_memory: bool) -> StandardWriter:
    if device.type != "cuda":
        return TorchWriter(device)
    return KernelWriter(device) if is_plain_memory and has_cuda_bindings() else CudaWriter(device)


class TorchWriter(StandardWriter):
    slices_are_views = True
    tile = 1 << 20  # every operation has a launch to pay for

    def __init__(self, device: Any) -> None:
        super().__init__(array_api_compat.torch, device)

    def product_dtype(self, dtype: DType) -> DType:
        # Out of reach of TF32 and autocast. Apple's GPUs have no float64.
        return dtype.wide if self.device.type == "mps" else dtype.double


class CudaWriter(TorchWriter):
    """Array operations on a CUDA device. What they copy from the host, no graph can capture."""

    def asarray(self, x: NDArray[Any]) -> Any:
        refuse_capture("it copies indices from the host", "initialize outside the graph")
        return super().asarray(x)

    def sample(self, x: Any, distribution: Distribution, box: Box, key: RawKey) -> None:
        refuse_capture("xinit's CUDA kernel cannot serve this tensor", "initialize outside the graph")
        super().sample(x, distribution, box, key.on_host())


class KernelWriter(CudaWriter):
    """Draws with xinit's kernel, on the current stream of one device."""

    def __init__(self, device: Any) -> None:
        from xinit._kernels.cuda.with_driver import Launcher

        super().__init__(device)
        self._index = device.index
        self._launcher = Launcher(device.index, torch.cuda.get_device_capability(device))
        self._tables: dict[Support, Any] = {}  # none is ever freed, since a captured graph may point at it

    def sample(self, x: Any, distribution: Distribution, box: Box, key: RawKey) -> None:
        key_addresses = None if type(key.words) is tuple else key.words.addresses(self._index)
        key = key if key_addresses else key.on_host()
        table = 0 if distribution.support is None else self._table(distribution.support).data_ptr()
        launch = plan_launch(x.data_ptr(), x.stride(), distribution, box, key, key_addresses, table)
        self._launcher.launch(*launch, current_cuda_stream(self._index))

    def _table(self, support: Support) -> Any:
        if support in self._tables:
            return self._tables[support]
        refuse_capture("its first use copies a table to the GPU", "run it once before the capture")
        # The copy waits until it is done, so every stream may read the table.
        return self._tables.setdefault(support, torch.from_numpy(knots(support)).to(self.device))


@cache
def has_cuda_bindings() -> bool:
    """Say whether `cuda-bindings` is installed for PyTorch's version of CUDA, and warn if it could be."""
    major = int((torch.version.cuda or "0").partition(".")[0])  # ROCm has none
    if major < 12:
        return False
    with suppress(ImportError):
        from cuda.bindings.driver import CUDA_VERSION

        if major == CUDA_VERSION // 1000:
            return True
    warnings.warn(
        f"without cuda-bindings {major}, xinit fills CUDA tensors about 1,000 times slower; "
        f"run: pip install 'cuda-bindings=={major}.*'",
        stacklevel=1,
    )
    return False
