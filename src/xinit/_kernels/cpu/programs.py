"""The host kernels, as LLVM IR. `kernel.py` packs their arguments."""

from collections.abc import Callable

from llvmlite import ir

from xinit._kernels.cpu.function import Function
from xinit._kernels.cpu.simd import INT32, TYPES, VectorOps
from xinit._kernels.symbolic import Symbol, stored
from xinit._spec.dtypes import DTYPES, DType
from xinit._stream import sampler

EPOCH_BITS = 34  # indices that agree above this bit share the second word of Philox's counter


def fill(blocks: int, dtype: str, has_table: bool) -> Function:
    """Write the kernel that draws runs of consecutive indices into consecutive memory."""
    f, batch, itemsize = Function(), 4 * blocks, DTYPES[dtype].itemsize
    [out] = f.take_arrays(1)
    draw_batch = _batch_writer(f, blocks, DTYPES[dtype], has_table)
    corner, length, runs, ndim = f.take(4)
    spare = f.reserve(batch * itemsize)

    with f.loop(0, runs) as run:
        distance, offset = _locate(f, run, ndim)
        first = corner + distance
        origin, end = out + (offset - first) * itemsize, first + length  # where index 0 would be stored
        # With one more counter word fixed, part of Philox's first rounds moves out of the inner loop.
        with f.loop(first >> EPOCH_BITS, ((end - 1) >> EPOCH_BITS) + 1) as epoch:
            start, stop = f.max(first, epoch << EPOCH_BITS), f.min(end, (epoch + 1) << EPOCH_BITS)
            # Batches start on a Philox block. One that overhangs the run goes through `spare`.
            with f.loop(start & -4, stop, batch) as index:
                low, high = f.max(index, start), f.min(index + batch, stop)
                overhangs = f.is_less(high - low, batch)
                draw_batch(f.select(overhangs, spare, origin + index * itemsize), index, epoch)
                with f.builder.if_then(overhangs, likely=False):
                    f.copy(origin + low * itemsize, spare + (low - index) * itemsize, (high - low) * itemsize)
    return f


def _batch_writer(f: Function, blocks: int, dtype: DType, has_table: bool) -> Callable[..., None]:
    """Read a distribution and a key. Return what writes the code that draws one batch."""
    ops, working = VectorOps(f.builder, blocks), dtype.wide
    reals, entries = f.take_arrays(2)
    k0, k1, s0, s1, shift = (ops.splat(number.code, "int32") for number in f.take(5))
    scalars = (f.read(reals + n * working.itemsize, TYPES[working.name]) for n in range(4))
    numbers = [ops.splat(scalar, working.name) for scalar in scalars]
    table = f.pointer(entries, INT32) if has_table else None

    def store(address: Symbol, words: Symbol) -> None:
        values = stored(ops, sampler.value(ops, words, table, shift, numbers), dtype.name).code
        if dtype.itemsize == 2:
            values = f.builder.trunc(values, ir.VectorType(ir.IntType(16), blocks))
        f.write(address, values)

    def draw_batch(address: Symbol, index: Symbol, epoch: Symbol) -> None:
        counter = (ops.word((index >> 2).code) + ops.lane_blocks(), ops.word(epoch.code), s0, s1)
        quarters = ops.interleave(sampler.philox(ops, counter, (k0, k1)))
        if not has_table:
            for n, words in enumerate(quarters):
                store(address + n * blocks * dtype.itemsize, words)
            return
        # Table look-ups take much code. As a loop they are as fast, and compile in half the time.
        kept = f.reserve(16 * blocks)
        for n, words in enumerate(quarters):
            f.write(kept + 4 * n * blocks, words.code)
        with f.loop(0, 4 * blocks, blocks) as at:
            store(address + at * dtype.itemsize, Symbol(ops, f.read(kept + at * 4, ops.type("word")), "word"))

    return draw_batch


def _locate(f: Function, run: Symbol, ndim: Symbol) -> tuple[Symbol, Symbol]:
    """Return how far a run is from the first, in index and in memory. The last arguments are the axes."""
    rest, distance, offset = f.variable(run), f.variable(0), f.variable(0)
    with f.loop(0, ndim) as axis:
        size, step, stride = (f.load(f.unread + (axis * 3 + n) * 8) for n in range(3))
        quotient, place = f.divmod(f.load(rest), size)
        f.write(rest, quotient.code)
        f.write(distance, (f.load(distance) + place * step).code)
        f.write(offset, (f.load(offset) + place * stride).code)
    return f.load(distance), f.load(offset)
