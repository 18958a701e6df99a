"""The kernel that copies matrices which are consecutive along rows to ones consecutive along columns."""

from llvmlite import ir

from xinit._kernels.cpu.function import Function
from xinit._kernels.cpu.simd import shuffle


def write(blocks: int, itemsize: int, height: int, width: int) -> Function:
    """Move patches of `height` × `width` elements, both powers of two. Those at the edges overlap."""
    f = Function()
    source, target = f.take_arrays(2)
    rows, source_stride, columns, target_stride, count, ndim = f.take(6)
    piece = ir.VectorType(ir.IntType(8 * itemsize), width)

    with f.loop(0, count) as matrix:
        source_offset, target_offset = f.locate(matrix, ndim)
        with f.loop(0, columns, width) as left:
            column = f.min(left, columns - width)
            reading = source + source_offset + column * itemsize
            writing = target + target_offset + column * target_stride
            with f.loop(0, rows, height) as top:
                row = f.min(top, rows - height)
                parts = [f.read(reading + (row + n) * source_stride, piece) for n in range(height)]
                while len(parts) > 1:
                    pairs = zip(parts[::2], parts[1::2], strict=True)
                    parts = [shuffle(f.builder, a, b, range(2 * a.type.count)) for a, b in pairs]
                [patch] = parts
                for n in range(width):
                    values = shuffle(f.builder, patch, patch, range(n, height * width, width))
                    address = writing + target_stride * n + row * itemsize
                    f.prefetch(address + target_stride * width)
                    f.write(address, values)
    return f
