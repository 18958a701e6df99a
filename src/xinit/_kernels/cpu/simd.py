"""Runs the sampler on LLVM vectors, so that its speed does not rest on an auto-vectorizer.

Lanes come in fours. Moving a number within its four is cheap on every processor, and further is not.
"""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir

from xinit._kernels.cpu.function import INSTRUCTIONS, INT64
from xinit._kernels.symbolic import Symbol
from xinit._stream.sampler import WORD_MASK

INT32 = ir.IntType(32)
TYPES = {"word": INT32, "int32": INT32, "float32": ir.FloatType(), "float64": ir.DoubleType()}


def shuffle(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    """Return these lanes of two LLVM vectors laid end to end."""
    return builder.shuffle_vector(first, second, ir.VectorType(INT32, len(lanes))(list(lanes)))


class VectorOps:
    def __init__(self, builder: Any, lanes: int) -> None:
        self.builder, self.lanes = builder, lanes
        # Which block of a batch each lane computes, so that `interleave` stays within fours.
        self.lane_blocks = [lane // 4 + lane % 4 * lanes // 4 for lane in range(lanes)]

    def type(self, kind: str) -> Any:
        return ir.VectorType(TYPES[kind], self.lanes)

    def splat(self, value: Any, kind: str) -> Symbol:
        """Return a vector from a vector, a Python int or an LLVM scalar."""
        if isinstance(value, Symbol):
            return value
        scalar = TYPES[kind](value) if isinstance(value, int) else value
        if scalar.type == INT64:
            scalar = self.builder.trunc(scalar, INT32)
        vector = self.builder.insert_element(self.type(kind)(ir.Undefined), scalar, INT32(0))
        return Symbol(self, shuffle(self.builder, vector, vector, [0] * self.lanes), kind)

    def binary(self, operator: str, left: Symbol, right: Any) -> Symbol:
        prefix = "f" if left.kind.startswith("float") else ""
        instruction = getattr(self.builder, prefix + INSTRUCTIONS[operator])
        return Symbol(self, instruction(left.code, self.splat(right, left.kind).code), left.kind)

    def call(self, intrinsic: str, *values: Symbol) -> Symbol:
        """Apply one of LLVM's float functions, such as `sqrt`."""
        kind = values[0].kind
        signature = ir.FunctionType(self.type(kind), [self.type(kind)] * len(values))
        name = f"llvm.{intrinsic}.v{self.lanes}{TYPES[kind].intrinsic_name}"
        function = self.builder.module.declare_intrinsic(name, fnty=signature)
        return Symbol(self, self.builder.call(function, [value.code for value in values]), kind)

    def bitcast(self, value: Symbol, kind: str) -> Symbol:
        return self._convert("bitcast", value, kind)

    def word(self, value: Any) -> Symbol:
        return self.splat(value, "word")

    def mulhilo(self, word: Symbol, factor: int) -> tuple[Symbol, Symbol]:
        """The high words come back with the middle two of each four lanes swapped, which saves a step.

        Philox pairs them with the previous round's low words, which are in just that order.
        """
        builder, wide = self.builder, ir.VectorType(INT64, self.lanes // 2)
        pairs = builder.bitcast(word.code, wide)
        halves = builder.and_(pairs, wide(WORD_MASK)), builder.lshr(pairs, wide(32))
        even, odd = (builder.bitcast(builder.mul(half, wide(factor)), word.code.type) for half in halves)
        return self._mix(even, (1, 3), odd, (1, 3)), word * factor

    def swapped(self, word: Symbol) -> Symbol:
        """Put the second word of a counter in the order of the high words that it meets."""
        return self._mix(word.code, (0, 2), word.code, (1, 3))

    def signed(self, word: Symbol) -> Symbol:
        return word

    def float_bits(self, integer: Symbol) -> Symbol:
        return self.bitcast(self._convert("sitofp", integer, "float32"), "int32")

    def knots(self, table: Any, index: Symbol) -> tuple[Symbol, Symbol]:
        # One 64-bit load gets both neighbours.
        builder, pairs = self.builder, ir.VectorType(INT64, self.lanes)(ir.Undefined)
        for lane in map(INT32, range(self.lanes)):
            entry = builder.gep(table, [builder.zext(builder.extract_element(index.code, lane), INT64)])
            pair = builder.load(builder.bitcast(entry, INT64.as_pointer()), align=4)
            pairs = builder.insert_element(pairs, pair, lane)
        halves = builder.bitcast(pairs, ir.VectorType(INT32, 2 * self.lanes))
        height, following = (self._pick(halves, halves, range(n, 2 * self.lanes, 2)) for n in (0, 1))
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
        """Reorder Philox's four words into element order. The second and fourth have swapped lanes."""
        w0, w1, w2, w3 = (word.code for word in words)
        vectors = []
        for lanes, swapped in ((0, 1), (0, 2)), ((2, 3), (1, 3)):
            front, back = self._mix(w0, lanes, w1, swapped).code, self._mix(w2, lanes, w3, swapped).code
            vectors += [self._mix(front, block, back, block) for block in ((0, 2), (1, 3))]
        return vectors

    def _convert(self, instruction: str, value: Symbol, kind: str) -> Symbol:
        return Symbol(self, getattr(self.builder, instruction)(value.code, self.type(kind)), kind)

    def _mix(self, first: Any, of_first: Sequence[int], second: Any, of_second: Sequence[int]) -> Symbol:
        """Make each four lanes from two of the same four in `first`, and then two in `second`."""
        pattern = [*of_first, *(self.lanes + lane for lane in of_second)]
        return self._pick(
            first, second, [four + lane for four in range(0, self.lanes, 4) for lane in pattern]
        )

    def _pick(self, first: Any, second: Any, lanes: Sequence[int]) -> Symbol:
        return Symbol(self, shuffle(self.builder, first, second, lanes), "int32")
