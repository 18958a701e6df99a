"""Notes on what would have been written to memory. They hold no tensor of the model."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from xinit._api.jobs import Scheme, prepare
from xinit._backends.torch import Torch
from xinit._plans import Plan
from xinit._spec.arguments import Shape
from xinit._spec.dtypes import as_dtype
from xinit._spec.shard import Box
from xinit._stream.sampler import RawKey
from xinit._upstream.torch_operators import Operator

_ANY_TENSOR = Torch.on("cpu")  # a plan is the same for every device


class Block:
    """Stands for one storage."""

    def __init__(self) -> None:
        self.writes: list[tuple[View, Note]] = []
        self.is_computed = False  # whether the real storage holds the result of those writes


class View(NamedTuple):
    """Stands for one tensor."""

    block: Block
    dtype: Any
    shape: Shape
    stride: Shape
    offset: int

    @classmethod
    def of(cls, x: Any, block: Block) -> "View":
        return cls(block, x.dtype, tuple(x.shape), x.stride(), x.storage_offset())

    @property
    def span(self) -> range:
        """The bytes from its first element to its last."""
        reach = sum((size - 1) * stride for size, stride in zip(self.shape, self.stride, strict=True))
        count = 0 if 0 in self.shape else reach + 1
        return range(self.offset * self.dtype.itemsize, (self.offset + count) * self.dtype.itemsize)

    @property
    def is_dense(self) -> bool:
        return bool(len(self.span) == math.prod(self.shape) * self.dtype.itemsize)

    def covers(self, other: "View") -> bool:
        if self == other:
            return True
        return self.is_dense and self.span.start <= other.span.start and other.span.stop <= self.span.stop

    def last_notes(self) -> tuple["Note", ...]:
        """Return the notes whose writes may show in this view now."""
        notes: list[Note] = []
        for written, note in reversed(self.block.writes):
            if written.covers(self):
                return (*notes, note)
            if written.span.start < self.span.stop and self.span.start < written.span.stop:
                notes.append(note)
        return tuple(notes)


@dataclass(eq=False, kw_only=True)
class Note:
    name: str  # of the operation, as PyTorch has it
    written: tuple[View, ...]
    needs: tuple["Note", ...] = ()
    draws: bool = False
    key: RawKey | None = None  # of a draw, from the moment that its tensor has a name
    order: int = field(default_factory=itertools.count().__next__)


@dataclass(eq=False, kw_only=True)
class Fill(Note):
    """One of xinit's plans."""

    plan: Plan
    box: Box
    args: tuple[float, ...] = ()  # of PyTorch's `normal_` or `uniform_`


@dataclass(eq=False, kw_only=True)
class Call(Note):
    """One of PyTorch's operations. Its tensors are views, or copies of tensors that had values."""

    operator: Operator
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    results: tuple[View, ...]  # the new tensors that it returns
    default_dtype: Any = field(default_factory=torch.get_default_dtype)

    @classmethod
    def of(
        cls,
        operator: Operator,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        *,
        written: tuple[View, ...],
        read: list[View],
        results: tuple[View, ...] = (),
    ) -> "Call":
        needs = tuple(note for view in read for note in view.last_notes())
        return cls(
            name=operator.name,
            written=written,
            needs=needs,
            draws=operator.draws,
            operator=operator,
            args=args,
            kwargs=kwargs,
            results=results,
        )


def draw_note(
    name: str, scheme: Scheme, view: View, args: tuple[Any, ...] = (), **params: Any
) -> Fill | None:
    """Return the note for one of xinit's draws, or None if it refuses the dtype or the scale."""
    try:
        job = prepare(scheme, _ANY_TENSOR, view.shape, as_dtype(view.dtype), args, params, None, None)
    except (TypeError, ValueError):
        return None
    return Fill(name=name, written=(view,), draws=True, plan=job.plan, box=job.box, args=args)


def history_of(last_notes: Iterable[Note]) -> list[Note]:
    """Return these notes and all that they need, in order. Draws that were overwritten are not among them."""
    found, pending = set(), list(last_notes)
    while pending:
        note = pending.pop()
        if note not in found:
            found.add(note)
            pending.extend(note.needs)
    return sorted(found, key=lambda note: note.order)


def map_arguments(kind: type | tuple[type, ...], function: Any, value: Any) -> Any:
    """Apply `function` to each instance of `kind` in an operation's arguments or results."""
    if isinstance(value, kind):
        return function(value)
    if type(value) is list or type(value) is tuple:
        return type(value)(map_arguments(kind, function, each) for each in value)
    if type(value) is dict:
        return {name: map_arguments(kind, function, each) for name, each in value.items()}
    return value


def find_arguments(kind: type, values: Iterable[Any]) -> list[Any]:
    """Return each instance of `kind` among these values, and in the lists and tuples among them."""
    found = []
    for value in values:
        if type(value) is list or type(value) is tuple:
            found += find_arguments(kind, value)
        elif isinstance(value, kind):
            found.append(value)
    return found
