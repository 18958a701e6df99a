"""Finds out whether a history can run on any piece of its tensor, and where each note then writes."""

from collections.abc import Sequence
from typing import NamedTuple

from xinit._spec.shard import Box
from xinit.torch._record.history import Block, Call, Fill, Note, View, find_arguments

# Elementwise and exactly rounded, so an element's bits depend neither on its place nor on the threads.
EXACT = {"copy", "fill", "zero", "mul", "div", "add", "sub", "neg", "abs", "clamp", "clamp_min", "clamp_max"}


class Region(NamedTuple):
    """Where a view lies in the whole tensor."""

    box: Box
    axes: tuple[int | None, ...]  # the tensor's axis for each of the view's; None for one of size 1

    def ranges(self, part: Box) -> list[tuple[int, int]]:
        """Return the (start, stop) of a part of `box` along each of the view's own axes."""
        starts = [at - corner for at, corner in zip(part.offset, self.box.offset, strict=True)]
        return [
            (0, 1) if axis is None else (starts[axis], starts[axis] + part.shape[axis]) for axis in self.axes
        ]


def is_exact(note: Note) -> bool:
    return isinstance(note, Fill) or (
        isinstance(note, Call) and note.name.rstrip("_") in EXACT and not note.kwargs
    )


def regions_of(history: Sequence[Note], target: View) -> list[Region] | None:
    """Return each note's region, or None if some element depends on elements in other places."""
    # Temporaries have the target's shape too, but each may have its own strides.
    frames: dict[Block, View] = {target.block: target}
    regions = []
    for note in history:
        if not is_exact(note):
            return None
        views = [*note.written, *(find_arguments(View, note.args) if isinstance(note, Call) else ())]
        found = {_region(view, frames.setdefault(view.block, view)) for view in views}
        region = found.pop()
        if found or region is None or region.box.whole != target.shape:
            return None
        regions.append(region)
    return regions


def _region(view: View, frame: View) -> Region | None:
    """Describe `view` as a box in `frame`, with its axes in the same order."""
    if view.dtype != frame.dtype or not frame.is_dense or view.offset < frame.offset:
        return None
    long_axes = {frame.stride[axis]: axis for axis, size in enumerate(frame.shape) if size > 1}
    offset, shape, rest = [0] * len(frame.shape), [1] * len(frame.shape), view.offset - frame.offset
    for stride, axis in sorted(long_axes.items(), reverse=True):
        offset[axis], rest = divmod(rest, stride)

    axes: list[int | None] = []
    for size, stride in zip(view.shape, view.stride, strict=True):
        if size == 1:
            axes.append(None)
        elif stride in long_axes:
            axes.append(long_axes[stride])
            shape[long_axes[stride]] = size
        else:
            return None
    used = [axis for axis in axes if axis is not None]
    fits = all(at + size <= limit for at, size, limit in zip(offset, shape, frame.shape, strict=True))
    if rest or not fits or used != sorted(set(used)):
        return None
    return Region(Box(frame.shape, tuple(offset), tuple(shape)), tuple(axes))
