"""PyTorch's generators."""

from contextvars import ContextVar
from functools import cache
from typing import Any

import torch

from xinit._rng import torch_cpu, torch_cuda
from xinit._rng.adapter import Adapter
from xinit._stream.sampler import RawKey
from xinit._upstream.torch import is_being_traced, is_intercepted, is_plain_memory

_CPU = torch.device("cpu")

# While a constructor is recorded, this stands in for the global generator and takes every fill.
RECORDING: ContextVar[Any] = ContextVar("recording", default=None)


class TorchAdapter(Adapter):
    def key_words(self, rng: Any) -> Any:
        if not isinstance(rng, torch.Generator):
            return None
        if rng is torch.default_generator and (recording := RECORDING.get()):
            return recording.key_words()
        if rng.device == _CPU and not is_intercepted():
            return torch_cpu.key_words(rng)
        refuse_tracing()
        words = torch.randint(2**32, (2,), generator=rng, device=rng.device)
        if not words.is_cuda:
            return tuple(map(int, words))  # in PyTorch 2.7, `tolist` fails inside a transform
        if rng in torch.cuda.default_generators:
            # A rank whose two seeds are equal draws from the CPU's generator. The others keep in step.
            self.key_words(torch.default_generator)
        return torch_cuda.DeviceWords(words) if is_plain_memory(words) else tuple(words.tolist())

    def device_of(self, rng: Any) -> Any:
        return rng.device if isinstance(rng, torch.Generator) and rng.device.type != "cpu" else None

    def default_rng(self, device: Any) -> Any:
        # The CPU's serves other devices too, so that one seed gives the same weights on all of them.
        if _is_cuda(device) and not RECORDING.get():
            return torch_cuda.default_generator(device)
        return torch.default_generator

    def move_key(self, key: RawKey, device: Any) -> RawKey:
        if type(key.words) is tuple or (type(key.words) is torch_cuda.DeviceWords and _is_cuda(device)):
            return key
        return super().move_key(key, device)


def refuse_tracing() -> None:
    if is_being_traced():
        raise ValueError(
            "xinit's draws cannot be part of a traced or exported graph; initialize before tracing, "
            "or call a function of xinit.torch with no seed, which then draws as torch.nn.init does"
        )


@cache  # PyTorch builds the string anew each time
def _is_cuda(device: Any) -> bool:
    return bool(device.type == "cuda")


ADAPTER = TorchAdapter()
