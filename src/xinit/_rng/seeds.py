"""From a seed or a generator to the words and the stream that Philox takes (docs/stream.md)."""

import secrets
import struct
from collections.abc import Iterable
from functools import cache
from hashlib import blake2b
from types import ModuleType
from typing import Any

import numpy as np

from xinit._rng import adapter_for
from xinit._rng.adapter import Adapter
from xinit._spec.arguments import sizes
from xinit._spec.libraries import library_of_class
from xinit._stream.sampler import WORD_MASK, RawKey

_STREAM = struct.Struct("<II")
_ROOT_STREAM = _STREAM.unpack(b"xinit.v1")
_EMPTY_HASH = blake2b(digest_size=8)
_KINDS = "pass an int, a list of ints, an xinit.Key, a JAX key, or a NumPy, CuPy or PyTorch generator"


def seeded(rng: Any) -> RawKey:
    """Take a key from any kind of `rng` but a `Key`. A generator advances."""
    kind: type = type(rng)
    if kind is int:
        return _from_int(rng)
    if (words := _adapter_of_class(kind).key_words(rng)) is not None:
        return RawKey(words, _ROOT_STREAM)
    if isinstance(rng, (int, np.integer)) and kind is not bool:
        return _from_int(int(rng))
    if rng is None:
        return _from_int(secrets.randbits(64))
    if isinstance(rng, (list, tuple, range, np.ndarray)):  # as `numpy.random.default_rng` reads them
        return seeded(np.random.SeedSequence(sizes("rng", rng)))
    if isinstance(rng, ModuleType):
        raise TypeError(
            f"rng is the module {rng.__name__}, and xinit does not use its global generator; "
            "pass an int seed, or a generator such as np.random.default_rng(seed)"
        )
    raise TypeError(f"cannot use a {kind.__module__}.{kind.__qualname__} as rng; {_KINDS}")


def folded(key: RawKey, parts: Iterable[str]) -> RawKey:
    stream = _STREAM.pack(*key.stream)
    for part in parts:
        hasher = _EMPTY_HASH.copy()  # several times faster than making one
        hasher.update(stream + part.encode())
        stream = hasher.digest()
    return RawKey(key.words, _STREAM.unpack(stream))


@cache
def _adapter_of_class(kind: type) -> Adapter:
    return adapter_for(library_of_class(kind) or "")


def _from_int(seed: int) -> RawKey:
    if seed < 0:
        raise ValueError(f"a seed must not be negative, got rng={seed}")
    key = RawKey((seed >> 32 & WORD_MASK, seed & WORD_MASK), _ROOT_STREAM)
    return folded(key, [f".{seed >> 64:x}"]) if seed >> 64 else key  # no part of a name has a dot
