"""Keys: the one source of randomness that every kind of `rng` becomes."""

import operator
import sys
from collections.abc import Sequence
from functools import cache
from typing import Any, Protocol, TypeAlias

import numpy as np

from xinit._kernels.array_ops import ArrayOps
from xinit._rng.seeds import folded, seeded
from xinit._spec.libraries import is_traced, library_of
from xinit._stream.sampler import WORD_MASK, RawKey, philox


class Key:
    """An immutable seed. The same key gives the same weights on every library and device.

    It can be an argument or a result of ``jax.jit``.

    Parameters
    ----------
    rng
        A non-negative int or a list of them, None for fresh entropy, another key, a JAX key,
        NumPy's ``SeedSequence``, or a NumPy, CuPy or PyTorch generator, which advances.

    Examples
    --------
    >>> key = xinit.Key(42)
    >>> key.fold("encoder.0.weight") == key.fold("encoder").fold(0).fold("weight")
    True
    """

    __slots__ = ("_library", "_raw")

    _raw: RawKey
    _library: str

    def __new__(cls, rng: "Rng" = None) -> "Key":
        return _key(raw_key(rng), library_of_rng(rng))

    def fold(self, name: str | int) -> "Key":
        """Return an independent key for `name`. A dotted name folds each of its parts in turn."""
        if not isinstance(name, (str, int, np.integer)):
            raise TypeError(
                f"fold takes a str or an int, got {name!r}; for a traced index use jax.random.fold_in"
            )
        parts = (name if isinstance(name, str) else str(operator.index(name))).split(".")
        return _key(folded(self._raw, parts), self._library)

    def to_jax(self) -> Any:
        """Return a JAX key, to draw what xinit lacks.

        Its draws are independent of those of other folds, and of xinit's own with this key.
        """
        from xinit._rng.jax import ADAPTER, jax_key

        return jax_key(self._spare_counter(), ADAPTER.move_key(raw_key(self), None).words)

    def to_numpy(self) -> "np.random.Generator":
        """Return a new NumPy generator, as `to_jax` does a key. It starts in the same state every time."""
        if is_traced(self._raw.words):
            raise TypeError("a traced key cannot seed a NumPy generator; use to_jax()")
        words = philox(ArrayOps(np), self._spare_counter(), raw_key(self).on_host().words)
        return np.random.Generator(np.random.PCG64(words))

    def _spare_counter(self) -> tuple[int, ...]:
        """Name the last block of this key's stream, which no array is large enough to reach."""
        return (WORD_MASK, WORD_MASK, *self._raw.stream)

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
    " | np.random.SeedSequence | Sequence[int] | np.ndarray[Any, Any] | None"
)
Rng: TypeAlias = "NumPyRng | Key | JaxKey | TorchGenerator | CuPyGenerator"


def raw_key(rng: Any) -> RawKey:
    """Take a key from any kind of `rng`. A generator advances."""
    if not isinstance(rng, Key):
        return seeded(rng)
    if getattr(rng._raw.words, "ndim", 1) > 1:
        raise TypeError("rng is a batch of keys; map over it with jax.vmap")
    return rng._raw


def library_of_rng(rng: Any) -> str:
    """Return the library in which a bare shape becomes an array."""
    if isinstance(rng, Key):
        return "jax" if is_traced(rng._raw.words) else rng._library
    return library_of(rng) or "numpy"


def _key(raw: RawKey, library: str) -> Key:
    if tree_util := sys.modules.get("jax.tree_util"):  # xinit never imports JAX by itself
        _register_pytree(tree_util)
    key = object.__new__(Key)
    key._raw, key._library = raw, library
    return key


@cache
def _register_pytree(tree_util: Any) -> None:
    """Let JAX trace a key's words. Its folds stay static, since they are hashed on the host."""

    def flatten(key: Key) -> tuple[Any, Any]:
        words, stream = key._raw
        # Whatever JAX put here goes back as it is: an array, a tracer or a placeholder.
        if type(words) is tuple or (hasattr(words, "tolist") and library_of(words) not in ("jax", "numpy")):
            words = np.array(key._raw.on_host().words, np.uint32)
        return [words], (stream, key._library)

    tree_util.register_pytree_node(
        Key, flatten, lambda static, leaves: _key(RawKey(leaves[0], static[0]), static[1])
    )
