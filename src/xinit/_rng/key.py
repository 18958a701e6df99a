"""Keys: the one source of randomness that every kind of `rng` becomes."""

import hashlib
import operator
import secrets
import struct
from typing import Any, Protocol, TypeAlias

import numpy as np

from xinit._rng import adapter_for
from xinit._spec.libraries import library_of
from xinit._stream.sampler import WORD_MASK, RawKey

_STREAM = struct.Struct("<II")
_ROOT_STREAM = _STREAM.unpack(b"xinit.v1")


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

    __slots__ = ("_library", "_raw")

    def __init__(self, rng: "Rng" = None) -> None:
        self._raw: RawKey = raw_key(rng)
        self._library: str = library_of_rng(rng)

    def fold(self, name: str | int) -> "Key":
        """Return an independent key for `name`. A dotted name folds each of its parts in turn."""
        if not isinstance(name, str | int | np.integer):
            raise TypeError(
                f"fold takes a str or an int, got {name!r}; for a traced index use jax.random.fold_in"
            )
        key = Key(self)
        for part in (name if isinstance(name, str) else str(operator.index(name))).split("."):
            key._raw = _folded(key._raw, part)
        return key

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Key) and self._raw.on_host() == other._raw.on_host()

    def __hash__(self) -> int:
        return hash(self._raw.on_host())

    def __repr__(self) -> str:
        return f"<xinit.Key words={self._raw.words} stream={self._raw.stream}>"


# These describe the other libraries' types, so that a type checker needs none of them installed.


class JaxKey(Protocol):
    def block_until_ready(self) -> Any: ...


class TorchGenerator(Protocol):
    def initial_seed(self) -> int: ...


class CuPyGenerator(Protocol):
    def standard_normal(self) -> Any: ...


NumPyRng: TypeAlias = (
    "int | np.integer[Any] | np.random.Generator | np.random.RandomState | np.random.BitGenerator"
    " | np.random.SeedSequence | None"
)
Rng: TypeAlias = "NumPyRng | Key | JaxKey | TorchGenerator | CuPyGenerator"


def raw_key(rng: Any) -> RawKey:
    """Take a key from any kind of `rng`. A generator advances."""
    if isinstance(rng, Key):
        return rng._raw
    if rng is None or (isinstance(rng, (int, np.integer)) and type(rng) is not bool):
        seed = secrets.randbits(64) if rng is None else int(rng)
        if seed < 0:
            raise ValueError(f"a seed must not be negative, got rng={seed}")
        key = RawKey((seed >> 32 & WORD_MASK, seed & WORD_MASK), _ROOT_STREAM)
        return _folded(key, f".{seed >> 64:x}") if seed >> 64 else key  # no part of a name has a dot
    library = library_of(rng)
    words = adapter_for(library).key_words(rng) if library else None
    if words is None:
        raise TypeError(
            f"cannot use a {type(rng).__module__}.{type(rng).__qualname__} as rng; pass an int, "
            "an xinit.Key, a JAX key, or a NumPy, CuPy or PyTorch generator"
        )
    return RawKey(words, _ROOT_STREAM)


def library_of_rng(rng: Any) -> str:
    """Return the library in which a bare shape becomes an array."""
    return rng._library if isinstance(rng, Key) else library_of(rng) or "numpy"


def _folded(key: RawKey, part: str) -> RawKey:
    digest = hashlib.blake2b(_STREAM.pack(*key.stream) + part.encode(), digest_size=8).digest()
    return RawKey(key.words, _STREAM.unpack(digest))
