"""Writes an LLVM function with Python's operators and `with` blocks. Addresses are plain integers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

from xinit._kernels.symbolic import Symbol
from xinit._upstream.numpy import DATA_OFFSET

INT64 = ir.IntType(64)
INSTRUCTIONS = {
    "+": "add",
    "-": "sub",
    "*": "mul",
    "&": "and_",
    "|": "or_",
    "^": "xor",
    "<<": "shl",
    ">>": "ashr",
}


class Function:
    """Takes one argument: the address of packed int64s, which ctypes passes faster than a list of them."""

    name = "kernel"

    def __init__(self) -> None:
        function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), [INT64]), self.name)
        function.attributes.add("nounwind")
        self.builder = ir.IRBuilder(function.append_basic_block())
        self.unread = self.integer(function.args[0])

    def take(self, count: int) -> list[Symbol]:
        """Read the next int64s."""
        values = [self.load(self.unread + 8 * n) for n in range(count)]
        self.unread += 8 * count
        return values

    def take_arrays(self, count: int) -> list[Symbol]:
        """Read the `id`s of NumPy arrays, and return the addresses of their first elements."""
        return [self.load(array + DATA_OFFSET) for array in self.take(count)]

    def text(self) -> str:
        if not self.builder.block.is_terminated:
            self.builder.ret_void()
        return str(self.builder.module)

    def integer(self, value: Any) -> Symbol:
        """Return an int64 from another, a Python int or an LLVM value."""
        if isinstance(value, Symbol):
            return value
        return Symbol(self, INT64(value) if isinstance(value, int) else value, "int64")

    def binary(self, operator: str, left: Symbol, right: Any) -> Symbol:
        return self.integer(
            getattr(self.builder, INSTRUCTIONS[operator])(left.code, self.integer(right).code)
        )

    def divmod(self, left: Symbol, right: Symbol) -> tuple[Symbol, Symbol]:
        quotient = self.integer(self.builder.udiv(left.code, right.code))
        return quotient, left - quotient * right

    def is_less(self, left: Symbol, right: Any) -> Any:
        return self.builder.icmp_signed("<", left.code, self.integer(right).code)

    def select(self, condition: Any, chosen: Symbol, other: Symbol) -> Symbol:
        return self.integer(self.builder.select(condition, chosen.code, other.code))

    def min(self, left: Symbol, right: Symbol) -> Symbol:
        return self.select(self.is_less(left, right), left, right)

    def max(self, left: Symbol, right: Symbol) -> Symbol:
        return self.select(self.is_less(left, right), right, left)

    def pointer(self, address: Symbol, kind: Any) -> Any:
        return self.builder.inttoptr(address.code, kind.as_pointer())

    def read(self, address: Symbol, kind: Any) -> Any:
        return self.builder.load(self.pointer(address, kind), align=1)

    def write(self, address: Symbol, value: Any) -> None:
        self.builder.store(value, self.pointer(address, value.type), align=1)

    def load(self, address: Symbol) -> Symbol:
        return self.integer(self.read(address, INT64))

    def reserve(self, size: int) -> Symbol:
        """Return the address of `size` bytes on the stack."""
        with self.builder.goto_entry_block():
            memory = self.builder.alloca(ir.IntType(8), size)
        memory.align = min(size, 64)
        return self.integer(self.builder.ptrtoint(memory, INT64))

    def variable(self, value: Any) -> Symbol:
        """Return the address of an int64 that starts as `value`."""
        address = self.reserve(8)
        self.write(address, self.integer(value).code)
        return address

    def copy(self, target: Symbol, source: Symbol, size: Symbol) -> None:
        pointers = [self.pointer(address, ir.IntType(8)) for address in (target, source)]
        memcpy = self.builder.module.declare_intrinsic("llvm.memcpy", [*(p.type for p in pointers), INT64])
        self.builder.call(memcpy, [*pointers, size.code, ir.IntType(1)(0)])

    def prefetch(self, address: Symbol) -> None:
        """Start to fetch memory that will be written. Any address is harmless."""
        pointer, flags = self.pointer(address, ir.IntType(8)), [ir.IntType(32)(flag) for flag in (1, 3, 1)]
        signature = ir.FunctionType(ir.VoidType(), [pointer.type, *(flag.type for flag in flags)])
        function = self.builder.module.declare_intrinsic("llvm.prefetch", [pointer.type], signature)
        self.builder.call(function, [pointer, *flags])

    @contextmanager
    def loop(self, start: Any, stop: Any, step: Any = 1) -> Iterator[Symbol]:
        """Repeat what the block writes for each number in `range(start, stop, step)`."""
        builder = self.builder
        before = builder.block
        test, body, after = (builder.append_basic_block() for _ in range(3))
        builder.branch(test)
        builder.position_at_end(test)
        counter = self.integer(builder.phi(INT64))
        builder.cbranch(self.is_less(counter, stop), body, after)
        builder.position_at_end(body)
        yield counter
        counter.code.add_incoming(self.integer(start).code, before)
        counter.code.add_incoming((counter + step).code, builder.block)
        builder.branch(test)
        builder.position_at_end(after)
        _hoist(body, before, varying=set(test.instructions))

    def total(self, start: Symbol, stop: Symbol, zero: Symbol, term: Callable[[Symbol], Symbol]) -> Symbol:
        """Add up the floats `term(n)` for each `n` in `range(start, stop)`, in that order."""
        builder = self.builder
        before = builder.block
        with self.loop(start, stop) as counter:
            with builder.goto_block(counter.code.parent):
                builder.position_before(counter.code)
                total = Symbol(zero.emitter, builder.phi(zero.code.type), zero.kind)
            total.code.add_incoming(zero.code, before)
            total.code.add_incoming((total + term(counter)).code, builder.block)
        return total

    def locate(self, number: Symbol, ndim: Symbol) -> tuple[Symbol, Symbol]:
        """Return two offsets for an item in a grid. The unread arguments are each axis's size and strides."""
        rest, *offsets = self.variable(number), self.variable(0), self.variable(0)
        with self.loop(0, ndim) as axis:
            size, *strides = (self.load(self.unread + (axis * 3 + n) * 8) for n in range(3))
            quotient, place = self.divmod(self.load(rest), size)
            self.write(rest, quotient.code)
            for offset, stride in zip(offsets, strides, strict=True):
                self.write(offset, (self.load(offset) + place * stride).code)
        return self.load(offsets[0]), self.load(offsets[1])


def _hoist(body: Any, before: Any, varying: set[Any]) -> None:
    """Move what a loop's first block computes alike on every pass to before the loop.

    LLVM's optimizer would add a third to the time of compiling, and has nothing else to do here.
    """
    for instruction in list(body.instructions):
        may_trap = instruction.opname in ("load", "store", "call", "udiv")
        if may_trap or instruction is body.terminator or not varying.isdisjoint(instruction.operands):
            varying.add(instruction)
        else:
            body.instructions.remove(instruction)
            before.instructions.insert(-1, instruction)
