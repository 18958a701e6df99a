"""Runs a history: on each piece of its tensor where it can, and otherwise on the whole."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from xinit._spec.shard import Box
from xinit._stream.sampler import RawKey
from xinit.torch._memory import backend_of_tensor, pieces
from xinit.torch._record.history import Block, Call, Fill, Note, View, find_arguments, map_arguments
from xinit.torch._record.regions import Region, is_exact, regions_of

TILE = 1 << 21  # elements in each temporary
_NO_KEY = RawKey((0, 0), (0, 0))


def replay(history: Sequence[Note], target: View, x: Any) -> None:
    """Give `x`, which may be sharded, cast or on another device, the values of `target`."""
    is_direct = x.dtype == target.dtype and (x.is_cpu or all(map(_is_same_on_any_device, history)))
    match history:
        case [Fill() as draw] if is_direct and draw.written == (target,):
            _fill(draw, x, draw.box)
        case _ if (regions := regions_of(history, target)) is not None:
            _replay_pieces(history, regions, target.block, x, is_direct=is_direct)
        case _:
            whole = torch.empty(target.shape, dtype=target.dtype, device="cpu")
            replay_whole(history, target, whole)
            for local, box in pieces(x):
                # An expanded tensor has one element for each of its broadcast axes.
                stored = tuple(slice(1 if stride == 0 else None) for stride in local.stride())
                local[stored].copy_(whole[box.index_in(Box.of(target.shape))][stored])


def replay_whole(history: Sequence[Note], target: View, x: Any) -> None:
    """Run a history on the CPU, and copy the values of `target` to the plain tensor `x`."""
    sizes = {target.block: target.span.stop}
    for note in history:
        reads = find_arguments(View, (*note.args, *note.kwargs.values())) if isinstance(note, Call) else []
        for view in (*note.written, *reads):
            sizes[view.block] = max(sizes.get(view.block, 0), view.span.stop)
    memory = {block: torch.UntypedStorage(size, device="cpu") for block, size in sizes.items()}

    def tensor(view: View) -> Any:
        empty = torch.empty(0, dtype=view.dtype, device="cpu")
        return empty.set_(memory[view.block], view.offset, view.shape, view.stride)

    is_random = any(note.draws for note in history)
    for note in history:
        if isinstance(note, Fill):
            _fill(note, tensor(note.written[0]), note.box)
        elif isinstance(note, Call):
            # Sums and vectorized functions round differently for each number of threads.
            threads = 1 if is_random and not is_exact(note) else torch.get_num_threads()
            with _setting(torch.get_num_threads, torch.set_num_threads, threads):
                _call(note, *map_arguments(View, tensor, (note.args, note.kwargs, note.results)))
    x.copy_(tensor(target))


def seed_of(key: RawKey) -> int:
    """Return a seed for one of PyTorch's own random operations."""
    text = repr(tuple(key.on_host()))
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=7).digest(), "little")


def _replay_pieces(
    history: Sequence[Note], regions: list[Region], block: Block, x: Any, *, is_direct: bool
) -> None:
    """Run a history on each piece of `x`: in its own memory if `is_direct`, and otherwise beside it."""
    device = x.device if all(map(_is_same_on_any_device, history)) else torch.device("cpu")
    has_temporaries = not is_direct or any(note.written[0].block is not block for note in history)
    can_tile = not any(isinstance(note, Fill) and note.plan.coupled for note in history)
    for local, box in pieces(x):
        for tile in box.tiles(TILE) if has_temporaries and can_tile and box.size else [box]:
            part = local[tile.index_in(box)]
            memory = {block: part} if is_direct else {}
            for note, region in zip(history, regions, strict=True):
                _run_on_tile(note, region, tile, memory, device)
            if not is_direct and block in memory:
                part.copy_(memory[block])


def _run_on_tile(note: Note, region: Region, tile: Box, memory: dict[Block, Any], device: Any) -> None:
    part = tile
    if region.box.shape != region.box.whole:
        for axis, (at, size) in enumerate(zip(region.box.offset, region.box.shape, strict=True)):
            part = part.cut(axis, at, at + size)
    if not part.size:
        return
    ranges = region.ranges(part)
    shape = tuple(stop - start for start, stop in ranges)

    def tensor(view: View) -> Any:
        if view.block not in memory:
            memory[view.block] = torch.empty(tile.shape, dtype=view.dtype, device=device)
        x = memory[view.block]
        return x if shape == tile.shape else x[part.index_in(tile)].view(shape)

    def known_part(x: Any) -> Any:
        index = tuple(slice(start, stop) for start, stop in ranges)
        return x.expand(note.written[0].shape)[index].to(device) if x.ndim else x

    if isinstance(note, Fill):
        _fill(note, tensor(note.written[0]), note.box.piece(ranges))
    elif isinstance(note, Call):
        args = map_arguments(torch.Tensor, known_part, note.args)
        _call(note, *map_arguments(View, tensor, (args, {}, note.results)))


def _fill(note: Fill, x: Any, box: Box) -> None:
    if box.size:
        backend = backend_of_tensor(x)
        backend.fill(x, note.plan, box, backend.adapter.move_key(note.key or _NO_KEY, backend.device))


def _call(note: Call, args: Any, kwargs: dict[str, Any], results: Sequence[Any]) -> None:
    operator = note.operator
    if operator.has_device:
        kwargs["device"] = torch.device("cpu")
    with _setting(torch.get_default_dtype, torch.set_default_dtype, note.default_dtype):
        if operator.draws:
            assert note.key is not None
            values = operator.call_seeded(seed_of(note.key), args, kwargs)
        else:
            values = operator.op(*args, **kwargs)
    for result, each in zip(results, find_arguments(torch.Tensor, [values]), strict=False):
        if result.shape == each.shape:  # what a kernel saves for its backward pass may differ in shape
            result.copy_(each)


def _is_same_on_any_device(note: Note) -> bool:
    if isinstance(note, Fill):
        return not note.plan.coupled
    is_wide_product = note.name in ("mul", "mul_") and note.written[0].dtype in (torch.float32, torch.float64)
    return is_wide_product or note.name in ("copy_", "fill_", "zero_")


@contextmanager
def _setting(get: Callable[[], Any], change: Callable[[Any], None], value: Any) -> Iterator[None]:
    """Change one of PyTorch's global settings for a moment, unless it has that value already."""
    before = get()
    if value == before:
        yield
        return
    change(value)
    try:
        yield
    finally:
        change(before)
