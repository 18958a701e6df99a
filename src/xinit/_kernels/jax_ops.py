"""Runs the sampler as JAX operations that XLA can fuse and shard."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from xinit._spec.shard import Box
from xinit._stream import sampler
from xinit._stream.distributions import Distribution
from xinit._stream.sampler import RawKey


class JaxOps:
    def word(self, value: Any) -> Any:
        return np.uint32(value) if isinstance(value, int) else value

    def mulhilo(self, word: Any, factor: int) -> tuple[Any, Any]:
        # `lax.mulhi` is faster, but cannot be sharded, and older releases of JAX lack it.
        if jax.device_count() == 1 and hasattr(lax, "mulhi"):
            return lax.mulhi(word, np.uint32(factor)), jnp.multiply(word, np.uint32(factor))
        with jax.enable_x64(True):
            product = word.astype(np.uint64) * np.uint64(factor)
            return (product >> np.uint64(32)).astype(np.uint32), product.astype(np.uint32)

    def signed(self, word: Any) -> Any:
        return lax.bitcast_convert_type(word, np.int32)

    def float_bits(self, integer: Any) -> Any:
        return lax.bitcast_convert_type(integer.astype(np.float32), np.int32)

    def knots(self, table: Any, index: Any) -> tuple[Any, Any]:
        # XLA fuses a gather only if its result has one use, so the drops have a table of their own.
        height, drop = (
            part.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False) for part in table
        )
        return height, drop

    def scale(self, integer: Any, step: Any) -> Any:
        # XLA would fuse the multiply with the next add, but not across a minimum.
        return _at_most(integer.astype(step.dtype) * step, np.finfo(step.dtype).max)

    def clamp(self, value: Any, low: Any, high: Any) -> Any:
        return _at_most(jnp.where(value > low, value, low), high)


OPS = JaxOps()


def _at_most(value: Any, limit: Any) -> Any:
    """On a CPU this is one instruction, where `minimum` spends several on NaNs and signed zeros."""
    return jnp.where(value < limit, value, limit)


def sample(distribution: Distribution, box: Box, key: RawKey) -> Any:
    """Return the draws of `box`, before any rounding to 16 bits."""
    heights = distribution.table
    table = None if heights is None else (heights, heights - np.roll(heights, -1))
    # As opaque inputs, these cannot be folded together, and layers of one shape share compiled code.
    (words, stream), table, reals = lax.optimization_barrier((key, table, distribution.reals))

    def part(scale: int, offset: int) -> Any:
        # An index made of iotas over the array's own axes lets each device compute its shard alone.
        with jax.enable_x64(True):
            index_type = np.uint32 if scale * np.prod(box.whole, dtype=object) <= 2**32 else np.uint64
            index = jnp.full(box.shape, scale * box.start + offset, index_type)
            for axis, step in enumerate(box.steps):
                if box.shape[axis] > 1:
                    index += lax.broadcasted_iota(index_type, box.shape, axis) * index_type(scale * step)
            low, high, which = (
                each.astype(np.uint32) for each in (index >> 2, index >> 2 >> 16 >> 16, index & 3)
            )
        w0, w1, w2, w3 = sampler.philox(OPS, (low, high, *stream), words)
        word = jnp.where(which < 2, jnp.where(which == 0, w0, w1), jnp.where(which == 2, w2, w3))
        return sampler.value(OPS, word, table, distribution.shift, reals)

    return lax.complex(part(2, 0), part(2, 1)) if distribution.dtype.is_complex else part(1, 0)
