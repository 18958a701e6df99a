"""Keys: the one source of randomness that every kind of `rng` becomes."""

import hashlib
import operator
import secrets
from typing import Any

import numpy as np

from xinit._backends import backend_class, library_of
from xinit._sampler import WORD_MASK, RawKey

ROOT_STREAM = int.from_bytes(b"xinit.v1", "little")


class Key:
    """An immutable seed. The same key gives the same weights on every library and device.

    Parameters
    ----------
    rng
        A non-negative int, None for fresh entropy, another key, a JAX key, NumPy's
        ``SeedSequence``, or a NumPy, CuPy or PyTorch generator, which advances.

    Examples
    --------
    >>> key = xinit.Key(42)
    >>> key.fold("encoder.0.weight") == key.fold("encoder").fold(0).fold("weight")
    True
    """

    __slots__ = ("_library", "_stream", "_words")
    _words: Any  # two ints, or an array of two uint32 that is traced or on a GPU
    _stream: int
    _library: str  # what a bare shape becomes

    def __init__(self, rng: Any = None) -> None:
        self._stream, self._library = ROOT_STREAM, "numpy"
        if isinstance(rng, Key):
            self._words, self._stream, self._library = rng._words, rng._stream, rng._library
        elif rng is None or (isinstance(rng, int | np.integer) and not isinstance(rng, bool)):
            seed = secrets.randbits(64) if rng is None else int(rng)
            if seed < 0:
                raise ValueError(f"a seed must not be negative, got rng={seed}")
            self._words = (seed >> 32 & WORD_MASK, seed & WORD_MASK)
            if seed >> 64:
                self._stream = _hash(ROOT_STREAM, f".{seed >> 64:x}")  # no part of a name has a dot
        else:
            library = library_of(rng)
            words = backend_class(library).key_words(rng) if library else None
            if library is None or words is None:
                raise TypeError(
                    f"cannot use a {type(rng).__module__}.{type(rng).__qualname__} as rng; pass an int, "
                    "an xinit.Key, a JAX key, or a NumPy, CuPy or PyTorch generator"
                )
            self._words, self._library = words, library

    def fold(self, name: str | int) -> "Key":
        """Return an independent key for `name`. A dotted name folds each of its parts in turn."""
        if not isinstance(name, str | int | np.integer):
            raise TypeError(
                f"fold takes a str or an int, got {name!r}; for a traced index use jax.random.fold_in"
            )
        key = Key(self)
        for part in (name if isinstance(name, str) else str(operator.index(name))).split("."):
            key._stream = _hash(key._stream, part)
        return key

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Key) and raw_key(self).on_host() == raw_key(other).on_host()

    def __hash__(self) -> int:
        return hash(raw_key(self).on_host())

    def __repr__(self) -> str:
        return f"<xinit.Key words={self._words} stream={self._stream:#018x}>"


def _hash(stream: int, part: str) -> int:
    digest = hashlib.blake2b(stream.to_bytes(8, "little") + part.encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little")


def library_of_rng(rng: Any) -> str:
    return rng._library if isinstance(rng, Key) else library_of(rng) or "numpy"


def raw_key(key: Key) -> RawKey:
    return RawKey(key._words, (key._stream & WORD_MASK, key._stream >> 32))
