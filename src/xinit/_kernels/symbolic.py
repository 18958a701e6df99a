"""What the two compiled backends share: operands that record operators, and 16-bit storage."""

from collections.abc import Callable
from typing import Any


def _operator(symbol: str) -> Callable[["Symbol", Any], "Symbol"]:
    return lambda self, other: self.emitter.binary(symbol, self, other)


class Symbol:
    """A value in code that is being generated. Each operator on it makes `emitter` add an instruction."""

    def __init__(self, emitter: Any, code: Any, kind: str) -> None:
        self.emitter, self.code, self.kind = emitter, code, kind

    __add__, __sub__, __mul__ = map(_operator, "+-*")
    __and__, __or__, __xor__ = map(_operator, "&|^")
    __lshift__, __rshift__ = map(_operator, ("<<", ">>"))


def stored(ops: Any, value: Any, dtype: str) -> Any:
    """Round a finite float to nearest even in `dtype`; a 16-bit result is returned as its bits.

    Integer arithmetic does it, since not every processor converts in hardware.
    """
    if dtype == "bfloat16":
        return _bfloat16_bits(ops, value)
    if dtype == "float16":
        return _float16_bits(ops, value)
    return value


def _bfloat16_bits(ops: Any, value: Any) -> Any:
    bits = ops.bitcast(value, "int32")
    almost_rounded = bits + 0x7FFF
    last_kept_bit = (bits >> 16) & 1  # adding it sends a tie to the even neighbour
    return (almost_rounded + last_kept_bit) >> 16


def _float16_bits(ops: Any, value: Any) -> Any:
    smallest_power, largest_power = 113 << 23, 142 << 23  # 2**-14 and 2**15, as float32 bits
    bits = ops.bitcast(value, "int32")
    power = ops.clamp(bits & 0x7F800000, smallest_power, largest_power)
    # Adding 2**13 times the value's own power of two rounds off the 13 surplus bits.
    offset = power + (13 << 23)
    magnitude = ops.bitcast(bits & 0x7FFFFFFF, "float32")
    total = magnitude + ops.bitcast(offset, "float32")
    significand = ops.bitcast(total, "int32") - offset  # its leading one adds 1 to the exponent
    exponent = (power - smallest_power) >> 13
    unsigned = significand + exponent
    sign = (bits >> 16) & 0x8000
    return unsigned | sign
