"""What both fill kernels share: the code that draws one batch of Philox blocks."""

from llvmlite import ir

from xinit._kernels.cpu.function import Function
from xinit._kernels.cpu.simd import INT32, TYPES, VectorOps
from xinit._kernels.symbolic import Symbol, stored
from xinit._spec.dtypes import DType
from xinit._stream import sampler


class Batch:
    """Reads a distribution and a key from the arguments of `f`."""

    def __init__(self, f: Function, blocks: int, dtype: DType, has_table: bool) -> None:
        self.f, self.ops, self.dtype = f, VectorOps(f.builder, blocks), dtype
        reals, table = f.take_arrays(2)
        self.table = f.pointer(table, INT32) if has_table else None
        *words, self.shift = (self.ops.splat(number.code, "int32") for number in f.take(5))
        self.key, self.stream = words[:2], words[2:]
        scalars = (f.read(reals + n * dtype.wide.itemsize, TYPES[dtype.working]) for n in range(4))
        self.reals = [self.ops.splat(scalar, dtype.working) for scalar in scalars]

    def draw(self, address: Symbol, low: Symbol, high: Symbol) -> None:
        """Store the values of the blocks whose numbers have these words, given in `lane_blocks` order."""
        f, ops, itemsize = self.f, self.ops, self.dtype.itemsize
        quarters = ops.interleave(sampler.philox(ops, (low, ops.swapped(high), *self.stream), self.key))
        if self.table is None:
            for n, words in enumerate(quarters):
                self._store(address + n * ops.lanes * itemsize, words)
            return
        # Table look-ups take much code. As a loop they are as fast, and compile in half the time.
        kept = f.reserve(16 * ops.lanes)
        for n, words in enumerate(quarters):
            f.write(kept + 4 * n * ops.lanes, words.code)
        with f.loop(0, 4 * ops.lanes, ops.lanes) as at:
            self._store(address + at * itemsize, Symbol(ops, f.read(kept + at * 4, ops.type("word")), "word"))

    def _store(self, address: Symbol, words: Symbol) -> None:
        values = sampler.value(self.ops, words, self.table, self.shift, self.reals)
        code = stored(self.ops, values, self.dtype.name).code
        if self.dtype.itemsize == 2:
            code = self.f.builder.trunc(code, ir.VectorType(ir.IntType(16), self.ops.lanes))
        self.f.write(address, code)
