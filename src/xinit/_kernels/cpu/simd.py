"""Runs the sampler on LLVM vectors, so that its speed does not rest on an auto-vectorizer."""

from collections.abc import Sequence
from typing import Any

import numba
from llvmlite import binding, ir

from xinit._kernels.symbolic import Symbol, stored
from xinit._spec.dtypes import DTYPES
from xinit._stream import sampler
from xinit._stream.sampler import WORD_MASK

# Philox blocks in one batch: four registers' worth hides the multiplier's latency, and more would spill.
BLOCKS = 32 if "+avx512f" in (numba.config.CPU_FEATURES or binding.get_host_cpu_features().flatten()) else 16
BATCH = 4 * BLOCKS

# A word sits in the low half of a 64-bit lane, where the processor's widening multiply wants it.
_TYPES = {
    "word": ir.IntType(64),
    "int32": ir.IntType(32),
    "float32": ir.FloatType(),
    "float64": ir.DoubleType(),
}
_INSTRUCTIONS = {
    "+": "add",
    "-": "sub",
    "*": "mul",
    "&": "and_",
    "|": "or_",
    "^": "xor",
    "<<": "shl",
    ">>": "ashr",
}


def _indices(values: Sequence[int]) -> Any:
    return ir.Constant(ir.VectorType(ir.IntType(32), len(values)), list(values))


class VectorOps:
    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def _type(self, kind: str) -> Any:
        return ir.VectorType(_TYPES[kind], BLOCKS)

    def _convert(self, instruction: str, value: Symbol, kind: str) -> Symbol:
        return Symbol(self, getattr(self.builder, instruction)(value.code, self._type(kind)), kind)

    def splat(self, value: Any, kind: str) -> Symbol:
        """Return a vector from a vector, a Python int or an LLVM scalar."""
        if isinstance(value, Symbol):
            return value
        scalar = _TYPES[kind](value) if isinstance(value, int) else value
        vector = self.builder.insert_element(self._type(kind)(ir.Undefined), scalar, ir.IntType(32)(0))
        return Symbol(self, self.builder.shuffle_vector(vector, vector, _indices([0] * BLOCKS)), kind)

    def binary(self, operator: str, left: Symbol, right: Any) -> Symbol:
        instruction = getattr(self.builder, "f" * left.kind.startswith("float") + _INSTRUCTIONS[operator])
        return Symbol(self, instruction(left.code, self.splat(right, left.kind).code), left.kind)

    def bitcast(self, value: Symbol, kind: str) -> Symbol:
        return self._convert("bitcast", value, kind)

    def word(self, value: Any) -> Symbol:
        return self.splat(value, "word")  # nothing reads a lane's high half

    def mulhilo(self, word: Symbol, factor: int) -> tuple[Symbol, Symbol]:
        product = (word & WORD_MASK) * factor
        return product >> 32, product

    def signed(self, word: Symbol) -> Symbol:
        return word  # `interleave` has narrowed it

    def float_bits(self, integer: Symbol) -> Symbol:
        return self.bitcast(self._convert("sitofp", integer, "float32"), "int32")

    def knots(self, table: Any, index: Symbol) -> tuple[Symbol, Symbol]:
        # One 64-bit load gets both neighbours.
        builder, pairs = self.builder, self._type("word")(ir.Undefined)
        for lane in map(ir.IntType(32), range(BLOCKS)):
            entry = builder.gep(
                table, [builder.zext(builder.extract_element(index.code, lane), _TYPES["word"])]
            )
            pair = builder.load(builder.bitcast(entry, _TYPES["word"].as_pointer()), align=4)
            pairs = builder.insert_element(pairs, pair, lane)
        halves = self._halves(pairs)
        height, following = (self._pick(halves, halves, range(n, 2 * BLOCKS, 2)) for n in (0, 1))
        return height, height - following

    def scale(self, integer: Symbol, step: Symbol) -> Symbol:
        return self._convert("sitofp", integer, step.kind) * step

    def clamp(self, value: Symbol, low: Any, high: Any) -> Symbol:
        compare = self.builder.icmp_signed if value.kind == "int32" else self.builder.fcmp_ordered
        code = value.code
        for inside, limit in ((">", self.splat(low, value.kind)), ("<", self.splat(high, value.kind))):
            code = self.builder.select(compare(inside, code, limit.code), code, limit.code)
        return Symbol(self, code, value.kind)

    def interleave(self, words: Sequence[Symbol]) -> list[Symbol]:
        """Reorder four vectors of one word per block into four int32 vectors in element order."""
        w0, w1, w2, w3 = words
        front, back = (
            self._halves((low & WORD_MASK | high << 32).code) for low, high in ((w0, w1), (w2, w3))
        )
        order = [
            2 * block + word % 2 + word // 2 * 2 * BLOCKS for block in range(BLOCKS) for word in range(4)
        ]
        return [self._pick(front, back, order[n : n + BLOCKS]) for n in range(0, BATCH, BLOCKS)]

    def _halves(self, lanes: Any) -> Any:
        return self.builder.bitcast(lanes, ir.VectorType(_TYPES["int32"], 2 * BLOCKS))

    def _pick(self, first: Any, second: Any, lanes: Sequence[int]) -> Symbol:
        return Symbol(self, self.builder.shuffle_vector(first, second, _indices(lanes)), "int32")


def emit_batch(
    builder: Any,
    dtype: str,
    address: Any,
    block: Any,
    key: Sequence[Any],
    table: Any,
    shift: Any,
    reals: Sequence[Any],
) -> None:
    """Emit code that stores at `address` the BATCH values that start with Philox block `block`."""
    ops = VectorOps(builder)
    k0, k1, s0, s1 = map(ops.word, key)
    blocks = ops.word(block) + Symbol(ops, ir.VectorType(_TYPES["word"], BLOCKS)(list(range(BLOCKS))), "word")
    words = ops.interleave(sampler.philox(ops, (blocks, blocks >> 32, s0, s1), (k0, k1)))
    reals = [ops.splat(real, DTYPES[dtype].working) for real in reals]
    for n, word in enumerate(words):
        result = stored(ops, sampler.value(ops, word, table, ops.splat(shift, "int32"), reals), dtype)
        code = result.code
        if result.kind == "int32":
            code = builder.trunc(code, ir.VectorType(ir.IntType(16), BLOCKS))
        builder.store(
            code, builder.gep(builder.inttoptr(address, code.type.as_pointer()), [_TYPES["word"](n)]), align=1
        )
