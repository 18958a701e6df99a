"""Writes the sampler out as C, into the kernel of fill.cu."""

from functools import cache
from importlib.resources import files
from string import Template
from typing import Any, NamedTuple

from xinit._kernels.symbolic import Symbol, stored
from xinit._spec.dtypes import DTYPES
from xinit._stream import sampler

NAME = "fill"
OPTIONS = ("--fmad=false",)
THREADS = 512

_TYPES = {
    "word": "unsigned",
    "knot": "int2",
    "int32": "int",
    "float32": "float",
    "float64": "double",
}
_PAIRS = {"float16": "f16x2", "bfloat16": "bf16x2"}  # PTX's names for two 16-bit numbers in a word


class Variant(NamedTuple):
    """All that is fixed when a kernel is compiled."""

    dtype: str
    has_table: bool
    only_scales: bool  # the shift and the center are zero, and are left out
    key_is_on_device: bool
    is_dense: bool
    ndim: int
    run_axis: int  # the axis that counts Philox blocks


@cache
def kernel_source(variant: Variant) -> str:
    working = DTYPES[variant.dtype].working
    return Template(files(__package__).joinpath("fill.cu").read_text()).substitute(
        element=_TYPES.get(variant.dtype, "unsigned short"),
        real=_TYPES[working],
        has_16_bits=int(variant.dtype in _PAIRS),
        pair=_PAIRS.get(variant.dtype, ""),
        key_is_on_device=int(variant.key_is_on_device),
        is_dense=int(variant.is_dense),
        ndim=variant.ndim,
        run_axis=variant.run_axis,
        threads=THREADS,
        philox=_philox(),
        value=_value(variant, working),
        stored=_stored(variant.dtype, working),
    )


def _philox() -> str:
    ops = SourceOps()
    counter = [Symbol(ops, name, "word") for name in ("c0", "c1", "a.s0", "a.s1")]
    key = [Symbol(ops, name, "word") for name in ("key.k0", "key.k1")]
    words = ", ".join(word.code for word in sampler.philox(ops, counter, key))
    return ops.returning("{{" + words + "}}")


def _value(variant: Variant, working: str) -> str:
    ops = SourceOps()
    step, low, high = (Symbol(ops, name, working) for name in ("a.step", "a.low", "a.high"))
    shift = 0 if variant.only_scales else Symbol(ops, "(int)a.shift", "int32")
    center = 0 if variant.only_scales else Symbol(ops, "a.center", working)
    table = "a.knots" if variant.has_table else None
    value = sampler.value(ops, Symbol(ops, "word", "word"), table, shift, (step, center, low, high))
    return ops.returning(value.code)


def _stored(dtype: str, working: str) -> str:
    ops = SourceOps()
    element = stored(ops, Symbol(ops, "x", working), dtype)
    return ops.returning(element.code)


class SourceOps:
    """Each operation becomes one line of C."""

    def __init__(self) -> None:
        self.lines: list[str] = []

    def returning(self, expression: str) -> str:
        """Return the lines so far as the body of a function."""
        return "\n  ".join([*self.lines, f"return {expression};"])

    def _let(self, kind: str, expression: str) -> Symbol:
        name = f"v{len(self.lines)}"
        self.lines.append(f"const {_TYPES[kind]} {name} = {expression};")
        return Symbol(self, name, kind)

    def binary(self, operator: str, left: Symbol, right: Any) -> Symbol:
        if right == 0 and operator in ("+", ">>"):  # a compiler keeps `x + 0`, for the sake of -0.0
            return left
        return self._let(left.kind, f"{left.code} {operator} {getattr(right, 'code', right)}")

    def bitcast(self, value: Symbol, kind: str) -> Symbol:
        return self._let(kind, f"bitcast<{_TYPES[kind]}>({value.code})")

    def word(self, value: Any) -> Any:
        return f"{value}u" if isinstance(value, int) else value

    def mulhilo(self, word: Symbol, factor: int) -> tuple[Symbol, Symbol]:
        return self._let("word", f"__umulhi({word.code}, {factor}u)"), word * self.word(factor)

    def signed(self, word: Symbol) -> Symbol:
        return self._let("int32", word.code)

    def float_bits(self, integer: Symbol) -> Symbol:
        return self.bitcast(self._let("float32", integer.code), "int32")

    def knots(self, table: str, index: Symbol) -> tuple[Symbol, Symbol]:
        knot = self._let("knot", f"__ldg({table} + {index.code})")  # through the L1 cache
        return self._let("int32", f"{knot.code}.x"), self._let("int32", f"{knot.code}.y")

    def scale(self, integer: Symbol, step: Symbol) -> Symbol:
        return self._let(step.kind, integer.code) * step  # compiled with --fmad=false

    def clamp(self, value: Symbol, low: Any, high: Any) -> Symbol:
        low, high = (getattr(limit, "code", limit) for limit in (low, high))
        return self._let(value.kind, f"min(max({value.code}, {low}), {high})")
