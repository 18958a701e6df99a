"""PyTorch's CUDA generators. The kernel reads their words on the GPU, so the host need not wait."""

from functools import cached_property
from typing import Any

import torch

from xinit._upstream.torch import current_cuda_stream


def default_generator(device: Any) -> Any:
    """Return the CPU's generator if `torch.manual_seed` seeded it with the device's, or else the device's."""
    torch.cuda.init()
    own = torch.cuda.default_generators[torch.cuda.current_device() if device.index is None else device.index]
    if torch.cuda.is_current_stream_capturing():  # no other advances when the graph is replayed
        return own
    return torch.default_generator if own.initial_seed() == torch.default_generator.initial_seed() else own


class DeviceWords:
    """A key's two words, in an int64 tensor that the GPU may not have written yet."""

    shape = (2,)

    def __init__(self, tensor: Any) -> None:
        self._tensor = tensor
        self._queue = _current_queue(tensor.get_device())

    def addresses(self, index: int) -> tuple[int, int] | None:
        """Say where the words are, if a kernel launched now on this device is sure to find them there."""
        if _current_queue(index) != self._queue:
            return None
        start = self._tensor.data_ptr()
        return start, start + 8

    def tolist(self) -> list[int]:
        return self._on_host

    def __repr__(self) -> str:
        return f"<on {self._tensor.device}>"

    @cached_property
    def _on_host(self) -> list[int]:
        refuse_capture("a key must be read back from the GPU", "pass the generator itself, or a seed")
        torch.cuda.synchronize(self._tensor.device)  # another stream may have drawn the words
        words: list[int] = self._tensor.tolist()
        return words


def refuse_capture(cause: str, remedy: str) -> None:
    if torch.cuda.is_current_stream_capturing():
        raise RuntimeError(f"a CUDA graph cannot capture this call, since {cause}; {remedy}")


def _current_queue(index: int) -> tuple[int, int, bool]:
    """Name the queue that a launch would join. Work in one queue runs in order."""
    return index, current_cuda_stream(index), torch.cuda.is_current_stream_capturing()
