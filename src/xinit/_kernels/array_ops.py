"""Runs the sampler with standard Array API operations alone."""

from typing import Any

from xinit._spec.shard import Box
from xinit._stream import sampler
from xinit._stream.distributions import Distribution
from xinit._stream.sampler import WORD_MASK, RawKey


class ArrayOps:
    """Words and int32s both live in int64, since PyTorch lacks most unsigned operators."""

    def __init__(self, xp: Any) -> None:
        self.xp = xp

    def word(self, value: Any) -> Any:
        return value & WORD_MASK

    def mulhilo(self, word: Any, factor: int) -> tuple[Any, Any]:
        product = word * (factor - 2**32)  # small enough for int64
        return (product >> 32) + word, product & WORD_MASK

    def signed(self, word: Any) -> Any:
        return (word ^ 2**31) - 2**31

    def float_bits(self, integer: Any) -> Any:
        # The standard has no bit cast. The logarithm need only be right to within a half.
        xp = self.xp
        real = xp.astype(integer, xp.float32)
        rounded, exponent = xp.astype(real, xp.int64), xp.astype(xp.log2(real) + 0.5, xp.int64)
        exponent += (rounded >> exponent) - 1
        return (exponent + 126 << 23) + (rounded << 23 >> exponent)

    def knots(self, table: Any, index: Any) -> tuple[Any, Any]:
        height = self.xp.take(table, index)
        return height, height - self.xp.take(table, index + 1)

    def scale(self, integer: Any, step: Any) -> Any:
        return self.xp.astype(integer, step.dtype) * step

    def clamp(self, value: Any, low: Any, high: Any) -> Any:
        return self.xp.minimum(self.xp.maximum(value, low), high)


def sample_tile(xp: Any, device: Any, distribution: Distribution, box: Box, key: RawKey) -> Any:
    """Return the draws of `box`, before any rounding to 16 bits."""
    dtype, ops = distribution.dtype, ArrayOps(xp)
    words = _random_words(ops, device, box.as_real() if dtype.is_complex else box, key)
    table = (
        None if distribution.table is None else xp.asarray(distribution.table, dtype=xp.int64, device=device)
    )
    reals = xp.asarray(distribution.reals, device=device)
    values = sampler.value(ops, words, table, distribution.shift, [reals[n] for n in range(4)])
    if dtype.is_complex:
        parts = xp.astype(values, getattr(xp, dtype.name))
        values = parts[::2] + parts[1::2] * 1j
    return xp.reshape(values, box.shape)


def _random_words(ops: ArrayOps, device: Any, box: Box, key: RawKey) -> Any:
    """Return the word of each element of `box`, flat."""
    xp = ops.xp

    def count(size: int) -> Any:
        return xp.arange(size, dtype=xp.int64, device=device)

    *outer, (length, _, _) = box.merged_axes()
    first = count(1)[:, None] + box.start  # the index at which each run of consecutive ones starts
    for size, step, _ in outer:
        first = xp.reshape(first + count(size) * step, (-1, 1))
    blocks = (length + 6) // 4
    block = (first >> 2) + count(blocks)
    words = xp.stack(sampler.philox(ops, (block & WORD_MASK, block >> 32, *key.stream), key.words), axis=-1)
    wanted = count(first.shape[0])[:, None] * (4 * blocks) + (first & 3) + count(length)
    return xp.take(xp.reshape(words, (-1,)), xp.reshape(wanted, (-1,)))
