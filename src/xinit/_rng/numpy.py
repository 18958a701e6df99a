"""NumPy's generators and seed sequences."""

from typing import Any

import numpy as np

from xinit._rng.adapter import Adapter
from xinit._stream.sampler import WORD_MASK


class NumPyAdapter(Adapter):
    def key_words(self, rng: Any) -> tuple[int, ...] | None:
        source = getattr(rng, "bit_generator", rng)
        if isinstance(source, np.random.BitGenerator):
            return source.random_raw() & WORD_MASK, source.random_raw() & WORD_MASK  # some give only 32 bits
        if isinstance(source, np.random.RandomState):
            return tuple(source.randint(2**32, size=2, dtype=np.uint32).tolist())
        if isinstance(source, np.random.SeedSequence):
            return tuple(source.generate_state(2).tolist())
        return None


ADAPTER = NumPyAdapter()
