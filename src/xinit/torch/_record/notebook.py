"""Keeps the notes of one recording, for each storage whose values are put off."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import torch

from xinit._rng.key import Key, raw_key
from xinit._rng.torch import RECORDING
from xinit._upstream.torch import no_dispatch_modes, no_function_modes
from xinit._upstream.torch_operators import operator_of
from xinit.torch._record.chains import shortened
from xinit.torch._record.history import Block, Call, Note, View, history_of
from xinit.torch._record.replay import replay_whole


class Notebook:
    def __init__(self, key: Key) -> None:
        self.key = key
        self.blocks: WeakKeyDictionary[Any, Block] = WeakKeyDictionary()
        self.new_storages: WeakSet[Any] = WeakSet()
        # Storages that code out of sight may read and write, and whether their values are random.
        self.shared: WeakKeyDictionary[Any, bool] = WeakKeyDictionary()
        self._nameless = itertools.count()

    def is_put_off(self, x: Any) -> bool:
        return x.layout is torch.strided and x.untyped_storage() in self.blocks

    def view(self, x: Any, *, overwriting: bool = False) -> View:
        """Return the view that stands for `x`, and put its storage off from now on."""
        storage = x.untyped_storage()
        block = self.blocks.get(storage)
        if block is None:
            block = self.blocks[storage] = Block()
            if not (overwriting and is_all_of_its_storage(x)):
                self._note_values(storage, block)
        return View.of(x, block)

    def put_off(self, x: Any) -> None:
        """Note the values that `x` has, without copying them. It must not change afterwards."""
        if not self.is_put_off(x):
            view = self.view(x, overwriting=True)
            note = copy_note(view, x.detach())
            note.draws, note.key = self.shared.get(x.untyped_storage(), False), raw_key(self.key)
            self.add(note)

    def add(self, note: Note) -> None:
        note = shortened(note)
        for view in note.written:
            writes = view.block.writes
            if writes and writes[-1][0] == view:
                writes.pop()
            writes.append((view, note))
            view.block.is_computed = False

    def nameless_key(self) -> Key:
        """Return the key for a draw that is needed before its tensor has a name, or that never gets one."""
        return self.key.fold(f"<nameless {next(self._nameless)}>")

    def compute(self, storages: Iterable[Any]) -> None:
        """Write the values that were put off into these storages."""
        for storage in storages:
            block = self.blocks.get(storage)
            if block is None or block.is_computed:
                continue
            memory = _bytes_of(storage)
            history = history_of(View.of(memory, block).last_notes())
            for note in history:
                if note.draws and note.key is None:
                    note.key = raw_key(self.nameless_key())
            with paused():
                replay_whole(history, View.of(memory, block), memory)
            # Starting again from the values keeps a loop that reads them from replaying all its rounds.
            self._note_values(storage, block, are_random=any(note.draws for note in history))
            block.is_computed = True

    def hand_over(self, storages: list[Any]) -> None:
        """Compute these storages and forget them, since they are about to change unseen."""
        self.compute(storages)
        for storage in storages:
            self.blocks.pop(storage, None)

    def share(self, storages: list[Any]) -> None:
        """Hand these storages over for good: from now on nothing in them is put off."""
        for storage in storages:
            self.shared[storage] = self._is_random(storage) or self.shared.get(storage, False)
        self.hand_over(storages)

    def update_shared(self) -> None:
        if self.shared:
            self.share([storage for storage in self.shared if storage in self.blocks])

    def compute_constants(self) -> None:
        with paused():
            self.compute([storage for storage in self.blocks if not self._is_random(storage)])

    def _is_random(self, storage: Any) -> bool:
        writes = self.blocks[storage].writes if storage in self.blocks else []
        return any(note.draws for note in history_of(note for _, note in writes))

    def _note_values(self, storage: Any, block: Block, *, are_random: bool = False) -> None:
        memory = _bytes_of(storage)
        view = View.of(memory, block)
        note = copy_note(view, memory.to("cpu", copy=True))
        note.draws, note.key = are_random, raw_key(self.key)
        block.writes = [(view, note)]


@contextmanager
def paused() -> Iterator[None]:
    """Let operations run for real."""
    with no_function_modes(), no_dispatch_modes(), torch.no_grad():
        token = RECORDING.set(None)
        try:
            yield
        finally:
            RECORDING.reset(token)


def copy_note(view: View, values: Any) -> Call:
    return Call.of(operator_of(torch.ops.aten.copy_.default), (view, values), {}, written=(view,), read=[])


def is_all_of_its_storage(x: Any) -> bool:
    return bool(x.nbytes == x.untyped_storage().nbytes() and 0 not in x.stride())


def _bytes_of(storage: Any) -> Any:
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)
