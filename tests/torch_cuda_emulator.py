"""Makes PyTorch's CPU tensors and generators pass for those of two CUDA devices."""

import contextlib
from unittest import mock

import torch
from cuda.bindings.driver import CUDA_VERSION
from torch.overrides import TorchFunctionMode

from xinit._backends import torch_writers


class CudaTensor(torch.Tensor):
    is_cpu, is_cuda = False, True
    device = torch.device("cuda", 0)

    def get_device(self):
        return self.device.index


class SecondCudaTensor(CudaTensor):
    device = torch.device("cuda", 1)


class CudaGenerator(torch.Generator):
    device = torch.device("cuda", 0)


class SecondCudaGenerator(CudaGenerator):
    device = torch.device("cuda", 1)


def on_cuda(x, index=0):
    return x.as_subclass([CudaTensor, SecondCudaTensor][index])


class Cuda(TorchFunctionMode):
    """Holds what `torch.cuda` would, and counts the times that the host waits for a GPU."""

    def __init__(self):
        super().__init__()
        self.generators = CudaGenerator(), SecondCudaGenerator()
        self.stream, self.is_capturing, self.waits = 0, False, 0

    def current_stream(self, index):
        return self.stream

    def wait(self, device=None):
        assert not self.is_capturing, "this would end the capture with an obscure error"
        self.waits += 1

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is torch.Tensor.tolist and isinstance(args[0], CudaTensor):
            self.wait()
        if function is torch.Tensor.to and getattr(args[-1], "type", None) == "cuda":
            self.wait()
            return on_cuda(args[0].clone(), args[-1].index)
        if (device := torch.device(kwargs.get("device") or "cpu")).type == "cuda":
            return on_cuda(function(*args, **kwargs | {"device": "cpu"}), device.index or 0)
        return function(*args, **kwargs)


@contextlib.contextmanager
def emulated_torch(gpu):
    with (
        torch.random.fork_rng(devices=[]),
        Cuda() as cuda,
        mock.patch.multiple(
            torch.cuda,
            init=lambda: None,
            current_device=lambda: 0,
            default_generators=cuda.generators,
            get_device_capability=lambda device: divmod(gpu.capability, 10),
            is_current_stream_capturing=lambda: cuda.is_capturing,
            synchronize=cuda.wait,
        ),
        mock.patch.multiple(
            torch.cuda.random,
            _lazy_call=lambda call, **options: call(),
            current_device=lambda: 0,
            device_count=lambda: 2,
        ),
        mock.patch.object(torch._C, "_cuda_getCurrentRawStream", cuda.current_stream, create=True),
        mock.patch.object(torch.version, "cuda", f"{CUDA_VERSION // 1000}.0"),
    ):
        forget_writers()
        try:
            yield cuda
        finally:
            forget_writers()


def forget_writers():
    torch_writers.writer_for.cache_clear()
    torch_writers.has_cuda_bindings.cache_clear()
