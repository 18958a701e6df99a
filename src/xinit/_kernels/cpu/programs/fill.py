"""The kernel that draws runs of consecutive indices into consecutive memory."""

from xinit._kernels.cpu.function import Function
from xinit._kernels.cpu.programs.batch import Batch
from xinit._kernels.symbolic import Symbol
from xinit._spec.dtypes import DTYPES

EPOCH_BITS = 34  # indices that agree above this bit share the second word of Philox's counter


def write(blocks: int, dtype: str, has_table: bool, most_blocks: int) -> Function:
    blocks = min(blocks, most_blocks)
    f, size, itemsize = Function(), 4 * blocks, DTYPES[dtype].itemsize
    [out] = f.take_arrays(1)
    batch = Batch(f, blocks, DTYPES[dtype], has_table)
    corner, length, runs, ndim = f.take(4)
    spare = f.reserve(size * itemsize)
    ops = batch.ops
    lane_blocks = Symbol(ops, ops.type("word")(ops.lane_blocks), "word")

    with f.loop(0, runs) as run:
        distance, offset = f.locate(run, ndim)
        first = corner + distance
        origin, end = out + offset - first * itemsize, first + length  # where index 0 would be stored
        # With one more counter word fixed, part of Philox's first rounds moves out of the inner loop.
        with f.loop(first >> EPOCH_BITS, ((end - 1) >> EPOCH_BITS) + 1) as epoch:
            start, stop = f.max(first, epoch << EPOCH_BITS), f.min(end, (epoch + 1) << EPOCH_BITS)
            # Batches start on a Philox block. One that overhangs the run goes through `spare`.
            with f.loop(start & -4, stop, size) as index:
                low, high = f.max(index, start), f.min(index + size, stop)
                overhangs = f.is_less(high - low, size)
                address = f.select(overhangs, spare, origin + index * itemsize)
                batch.draw(address, ops.word((index >> 2).code) + lane_blocks, ops.word(epoch.code))
                with f.builder.if_then(overhangs, likely=False):
                    f.copy(origin + low * itemsize, spare + (low - index) * itemsize, (high - low) * itemsize)
    return f
