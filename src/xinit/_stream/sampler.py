"""The one definition of the arithmetic from key and index to value (docs/stream.md).

Every backend runs these functions on its own kind of number: arrays, SIMD vectors or C
expressions. They use only steps that give the same bits everywhere: integer arithmetic,
one rounded multiply, one rounded add and a clamp.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

WORD_MASK = 0xFFFFFFFF

# A quantile table has two halves, one per tail. A half has a knot for each float32 whose
# low FRACTION_BITS are zero, so the knots crowd into the tail.
FRACTION_BITS = 16
HALF_TABLE = 4096
KNOT_BITS = 22
LEVEL_BITS = 30


class RawKey(NamedTuple):
    """Everything that Philox takes but the block number, as two pairs of words."""

    words: Any  # ints, or a uint32 array that is traced or on a GPU
    stream: Any  # the last two counter words

    def on_host(self) -> "RawKey":
        return self if type(self.words) is tuple else RawKey(tuple(self.words.tolist()), self.stream)

    def twin(self) -> "RawKey":
        """Return the independent key for an initializer's second draw."""
        return RawKey(self.words, (self.stream[0] ^ 1, self.stream[1]))


class Ops(Protocol):
    """The primitives that Python's operators do not cover."""

    def word(self, value: Any) -> Any:
        """Keep the low 32 bits of a constant or a word, unsigned."""

    def mulhilo(self, word: Any, factor: int) -> tuple[Any, Any]:
        """Return the high and low words of a 64-bit product."""

    def signed(self, word: Any) -> Any:
        """Read a word as an int32."""

    def float_bits(self, integer: Any) -> Any:
        """Round a positive int32 to float32, and return its bit pattern as an int32."""

    def knots(self, table: Any, index: Any) -> tuple[Any, Any]:
        """Return `table[index]`, and how far it drops from there to the next entry."""

    def scale(self, integer: Any, step: Any) -> Any:
        """Round an int32 to the type of `step` and multiply, never fusing with a later add."""

    def clamp(self, value: Any, low: Any, high: Any) -> Any:
        """Limit a float to [low, high]."""


def philox(ops: Ops, counter: Sequence[Any], key: Sequence[Any]) -> tuple[Any, Any, Any, Any]:
    """Philox4x32-10 (Salmon et al., 2011): four random words from four counter and two key words."""
    c0, c1, c2, c3 = counter
    k0, k1 = key
    for _ in range(10):
        high0, low0 = ops.mulhilo(c0, 0xD2511F53)
        high1, low1 = ops.mulhilo(c2, 0xCD9E8D57)
        c0, c1, c2, c3 = high1 ^ c1 ^ k0, low1, high0 ^ c3 ^ k1, low0
        k0, k1 = ops.word(k0 + ops.word(0x9E3779B9)), ops.word(k1 + ops.word(0xBB67AE85))
    return c0, c1, c2, c3


def quantile(ops: Ops, integer: Any, table: Any) -> Any:
    """Map a uniform int32 through a quantile table: its sign picks a tail, the rest a place in it."""
    sign = integer >> 31
    place = ops.float_bits(integer & 0x7FFFFFFF | 1) - (127 << 23)
    height, drop = ops.knots(table, (place >> FRACTION_BITS) + (sign & HALF_TABLE))
    fraction = place & (1 << FRACTION_BITS) - 1
    extra_bits = LEVEL_BITS - KNOT_BITS
    distance = (height << extra_bits) - (drop * fraction >> FRACTION_BITS - extra_bits)
    return (distance ^ sign) - sign


def value(ops: Ops, word: Any, table: Any, shift: Any, reals: Sequence[Any]) -> Any:
    """Turn one random word into a float, uniform if there is no table. See `Distribution`."""
    step, center, low, high = reals
    level = ops.signed(word)
    if table is not None:
        level = quantile(ops, level, table)
    # Odd levels are symmetric about zero, and never zero.
    return ops.clamp(ops.scale(level >> shift | 1, step) + center, low, high)
