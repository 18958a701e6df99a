"""JAX's functional keys: typed or raw, concrete or traced."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from xinit._kernels.jax_ops import OPS
from xinit._rng.adapter import Adapter
from xinit._stream.sampler import RawKey, philox
from xinit._upstream.jax import is_eager


class JaxAdapter(Adapter):
    def key_words(self, rng: Any) -> Any:
        if not isinstance(rng, jax.Array):
            return None
        with jax.ensure_compile_time_eval():
            words = jax.random.key_data(rng) if jnp.issubdtype(rng.dtype, jax.dtypes.prng_key) else rng
            if words.dtype != np.uint32 or words.shape not in ((2,), (4,)):
                raise TypeError(
                    f"rng is a {rng.dtype} array of shape {rng.shape}, not one key of two or four words; "
                    "make one with jax.random.key, and map over a batch of keys with jax.vmap"
                )
            if len(words) == 4:
                words = _two_words(words, np.zeros(2, np.uint32))  # XOR would send every `rbg` seed to zero
        return words if isinstance(words, jax.core.Tracer) else tuple(words.tolist())

    def device_of(self, rng: Any) -> Any:
        if is_eager() and isinstance(rng, jax.Array) and rng.committed and len(rng.devices()) == 1:
            return next(iter(rng.devices()))
        return None

    def default_rng(self, device: Any) -> Any:
        raise ValueError("JAX has no global generator; pass rng=jax.random.key(seed), an int or an xinit.Key")

    def move_key(self, key: RawKey, device: Any) -> RawKey:
        return key if isinstance(key.words, jax.core.Tracer) else key.on_host()


def jax_key(counter: tuple[int, ...], words: Any) -> Any:
    """Return a JAX key made of one block of Philox."""
    data = _two_words(np.array(counter, np.uint32), jnp.asarray(words, np.uint32))
    return jax.random.wrap_key_data(data, impl="threefry2x32")


@jax.jit  # type: ignore[untyped-decorator]
def _two_words(counter: Any, key: Any) -> Any:
    return jnp.stack(philox(OPS, counter, key)[:2])


ADAPTER = JaxAdapter()
