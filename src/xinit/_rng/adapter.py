"""What xinit needs to know about a library's random generators."""

from typing import Any

from xinit._spec.libraries import is_traced
from xinit._stream.sampler import RawKey


class Adapter:
    """As it stands, this serves a library that has no generators."""

    def key_words(self, rng: Any) -> Any:
        """Take two 32-bit words from one of this library's generators. Return None if `rng` is not one."""

    def device_of(self, rng: Any) -> Any:
        """Return the device to which one of this library's generators is tied, if any."""

    def default_rng(self, device: Any) -> Any:
        """Return what `rng=None` stands for on `device`. None is fresh entropy."""

    def move_key(self, key: RawKey, device: Any) -> RawKey:
        """Return `key` with its words where this library's kernels on `device` can read them."""
        if type(key.words) is tuple:
            return key
        if is_traced(key.words):
            raise TypeError("a traced JAX key can only make JAX arrays; use a concrete key or an int")
        return key.on_host()
