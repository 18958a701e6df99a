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
        bits = ops.bitcast(value, "int32")
        return bits + 0x7FFF + (bits >> 16 & 1) >> 16
    if dtype == "float16":
        bits = ops.bitcast(value, "int32")
        # Adding 2**13 times the value's own power of two rounds off the 13 surplus bits.
        power = ops.clamp(bits & 0x7F800000, 113 << 23, 142 << 23)
        offset = power + (13 << 23)
        total = ops.bitcast(bits & 0x7FFFFFFF, "float32") + ops.bitcast(offset, "float32")
        return ops.bitcast(total, "int32") - offset + (power - (113 << 23) >> 13) | bits >> 16 & 0x8000
    return value
