"""CuPy's generators. Their words stay on the GPU, where the kernel reads them, so the host never waits."""

from typing import Any

import cupy
import numpy as np

from xinit._rng.adapter import Adapter
from xinit._stream.sampler import RawKey
from xinit._upstream.cupy import random_words


class CuPyAdapter(Adapter):
    def key_words(self, rng: Any) -> Any:
        if isinstance(rng, cupy.random.Generator):
            # The low 32 bits of a larger range: in CuPy 14.0, a bound of 2**32 leaves the result unwritten.
            return rng.integers(2**40, size=2).view(np.uint32)[::2]
        if isinstance(rng, cupy.random.RandomState):
            return random_words(rng, 2)
        return None

    def default_rng(self, device: int | None) -> Any:
        with cupy.cuda.Device(device):
            return cupy.random.get_random_state()

    def move_key(self, key: RawKey, device: int | None) -> RawKey:
        if isinstance(key.words, cupy.ndarray) and key.words.device.id == cupy.cuda.Device(device).id:
            return key
        return super().move_key(key, device)


ADAPTER = CuPyAdapter()
