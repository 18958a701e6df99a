"""Takes a key's words from a CPU generator of PyTorch's, in half the time that `torch.randint` needs."""

import struct
import threading
from typing import Any

import torch

_LOW_WORDS = struct.Struct("<I4xI4x")  # of two int64s


class _Scratch(threading.local):
    """A tensor for each thread, since making one takes as long as the draw."""

    def __init__(self) -> None:
        self.memory = bytearray(_LOW_WORDS.size)
        with torch.inference_mode(False):  # or it could be written only in that mode
            self.tensor = torch.frombuffer(self.memory, dtype=torch.int64)


_SCRATCH = _Scratch()


def key_words(rng: Any) -> tuple[int, ...]:
    """Return what `torch.randint(2**32, (2,))` would. Operations must not be intercepted."""
    _SCRATCH.tensor.random_(generator=rng)
    return _LOW_WORDS.unpack(_SCRATCH.memory)
