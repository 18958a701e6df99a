"""The kernel for runs so short that several share a batch. Its arguments are those of `fill`."""

from xinit._kernels.cpu.function import Function
from xinit._kernels.cpu.programs.batch import Batch
from xinit._kernels.cpu.simd import INT32, shuffle
from xinit._kernels.symbolic import Symbol
from xinit._spec.dtypes import DTYPES


def write(blocks: int, dtype: str, has_table: bool, longest: int) -> Function:
    f, itemsize = Function(), DTYPES[dtype].itemsize
    blocks = max(blocks, (longest + 6) // 4)
    [out] = f.take_arrays(1)
    batch = Batch(f, blocks, DTYPES[dtype], has_table)
    corner, length, runs, ndim = f.take(4)
    values, lows, highs = f.reserve(4 * blocks * itemsize), f.reserve(4 * blocks), f.reserve(4 * blocks)
    sources, targets = f.reserve(8 * blocks), f.reserve(8 * blocks)
    slots = (length + 6) >> 2  # the most blocks that a run can touch
    runs_at_once, _ = f.divmod(f.integer(blocks), slots)

    def in_lane_order(address: Symbol) -> Symbol:
        words = f.read(address, batch.ops.type("word"))
        return Symbol(batch.ops, shuffle(f.builder, words, words, batch.ops.lane_blocks), "word")

    with f.loop(0, runs, runs_at_once) as first_run:
        count = f.min(runs_at_once, runs - first_run)
        with f.loop(0, count) as n:
            distance, offset = f.locate(first_run + n, ndim)
            first = corner + distance
            f.write(sources + n * 8, (values + (n * slots * 4 + (first & 3)) * itemsize).code)
            f.write(targets + n * 8, (out + offset).code)
            with f.loop(0, slots) as slot:
                block = (first >> 2) + slot
                for words, word in (lows, block), (highs, block >> 32):
                    f.write(words + (n * slots + slot) * 4, f.builder.trunc(word.code, INT32))
        batch.draw(values, in_lane_order(lows), in_lane_order(highs))
        with f.loop(0, count) as n:
            f.copy(f.load(targets + n * 8), f.load(sources + n * 8), length * itemsize)
    return f
