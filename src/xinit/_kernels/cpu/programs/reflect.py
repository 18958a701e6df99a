"""The kernel that turns small Gaussian matrices into orthogonal ones, a reflection at a time.

It fuses no operations and adds in order, so every batch width gives the same bits.
"""

from typing import Any

from xinit._kernels.cpu.function import Function
from xinit._kernels.cpu.simd import VectorOps
from xinit._kernels.symbolic import Symbol
from xinit._spec.dtypes import DTYPES


def write(blocks: int, dtype: str, lanes: int) -> Function:
    """Make `lanes` columns of the result at once, in a panel that stays in the nearest cache."""
    f, itemsize = Function(), DTYPES[dtype].itemsize
    gaussians, out, vectors, factors, panel = f.take_arrays(5)
    count, rows, columns, matrix_stride, row_stride, column_stride, out_stride = f.take(7)
    one, many = VectorOps(f.builder, 1), VectorOps(f.builder, lanes)
    panel = (panel + 63) & -64

    def read(ops: VectorOps, address: Symbol) -> Symbol:
        return Symbol(ops, f.read(address, ops.type(dtype)), dtype)

    def spread(address: Symbol) -> Symbol:
        return many.splat(f.read(address, many.type(dtype).element), dtype)

    def vector_at(j: Symbol, row: Symbol) -> Any:
        return vectors + (j * rows + row) * itemsize

    def panel_at(row: Symbol) -> Any:
        return panel + row * (lanes * itemsize)

    def make_vector(matrix: Symbol, j: Symbol) -> None:
        """Store reflection j as I - factor * v * v.T. Above row j, `vectors` stays zero."""

        def keep_and_square(row: Symbol) -> Symbol:
            x = read(one, matrix + row * row_stride + j * column_stride)
            f.write(vector_at(j, row), x.code)
            return x * x

        squares = f.total(j, rows, one.splat(0, dtype), keep_and_square)
        pivot = read(one, vector_at(j, j))
        norm = one.call("copysign", one.call("sqrt", squares), pivot)
        f.write(vector_at(j, j), (pivot + norm).code)
        f.write(
            factors + j * itemsize, f.builder.fdiv(one.splat(1, dtype).code, (norm * (pivot + norm)).code)
        )

    def make_panel(result: Symbol, first: Symbol) -> None:
        stop, pending = f.min(first + lanes, columns), f.reserve(lanes * itemsize)
        f.write(pending, many.splat(0, dtype).code)
        with f.loop(0, rows) as row:
            f.write(panel_at(row), many.splat(0, dtype).code)
        with f.loop(first, stop) as j:
            sign = one.call("copysign", one.splat(1, dtype), read(one, vector_at(j, j)))
            f.write(panel_at(j) + (j - first) * itemsize, f.builder.fneg(sign.code))

        # One pass finishes reflection j + 1, and measures the panel's overlap with vector j.
        with f.loop(0, stop) as done:
            j, overlap = stop - done - 1, read(many, pending)

            def reflect_and_measure(row: Symbol) -> Symbol:
                q = read(many, panel_at(row)) - spread(vector_at(j + 1, row)) * overlap
                f.write(panel_at(row), q.code)
                return spread(vector_at(j, row)) * q

            total = f.total(j, rows, many.splat(0, dtype), reflect_and_measure)
            f.write(pending, (total * spread(factors + j * itemsize)).code)
        with f.loop(0, rows) as row:
            q = read(many, panel_at(row)) - spread(vectors + row * itemsize) * read(many, pending)
            f.write(result + row * out_stride + first * itemsize, q.code)

    with f.loop(0, count) as n:
        with f.loop(0, columns) as j:
            make_vector(gaussians + n * matrix_stride, j)
        with f.loop(0, columns, lanes) as first:
            make_panel(out + n * rows * out_stride, first)
    return f
