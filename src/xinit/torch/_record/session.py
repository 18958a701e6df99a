"""Turns a recording on and off, and catches what does not pass through PyTorch's dispatcher."""

import itertools
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from xinit._plans import Plan
from xinit._rng.key import Key, raw_key
from xinit._rng.torch import RECORDING
from xinit._spec.shard import Box
from xinit._stream.sampler import WORD_MASK, RawKey
from xinit._upstream.torch import (
    default_device,
    no_function_modes,
    replace_truncated_normal,
    skipping_dispatch,
)
from xinit.torch._drop_ins import trunc_normal_
from xinit.torch._record.history import Fill, find_arguments
from xinit.torch._record.notebook import Notebook, paused
from xinit.torch._record.recorder import LARGE, Recorder, storages_of
from xinit.torch._record.replay import seed_of

# These read a tensor's memory directly.
_READS = {"tolist", "item", "__repr__", "__format__", "__float__", "__int__", "__index__", "__complex__"}
_READS |= {"tensor_split"}
# These read the tensors in a list directly.
_FROM_LISTS = {"tensor", "as_tensor", "asarray", "new_tensor"}
# These hand the memory to code that may write it.
_HANDS_OVER = {"numpy", "__array__", "__dlpack__", "untyped_storage", "storage", "share_memory_"}
_HANDS_OVER |= {"apply_", "map_", "map2_"}


class Session(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, notebook: Notebook) -> None:
        super().__init__()
        self.notebook = notebook
        self._first_word, self._count = seed_of(raw_key(notebook.key)) & WORD_MASK, itertools.count()

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(function, "__name__", "")
        if name in ("fill_", "zero_") and not kwargs and self._is_small_constant(*args):
            with skipping_dispatch():  # norms make so many of these that the recorder's time would show
                return function(*args)
        if name in _HANDS_OVER:
            with paused():
                self.notebook.share(storages_of(find_arguments(torch.Tensor, args)))
        elif name in _READS or name in _FROM_LISTS:
            given = [*args, *(kwargs or {}).values()]
            read = given if name in _READS else [each for each in given if isinstance(each, list | tuple)]
            if tensors := find_arguments(torch.Tensor, read):
                with paused():
                    self.notebook.compute(storages_of(tensors))
        return function(*args, **kwargs or {})

    def _is_small_constant(self, x: Any, value: Any = 0) -> bool:
        if type(x) not in (torch.Tensor, torch.nn.Parameter) or type(value) not in (int, float):
            return False
        return x.layout is torch.strided and x.nbytes < LARGE and not self.notebook.is_put_off(x)

    def key_words(self) -> tuple[int, int]:
        """Stand in for the global generator, with words by which `fill` knows a draw that has no key yet."""
        return self._first_word, next(self._count)

    def fill(self, x: Any, plan: Plan, box: Box, key: RawKey) -> None:
        """Note a call of one of xinit's own initializers."""
        with paused():
            note = Fill(
                name="xinit",
                written=(self.notebook.view(x, overwriting=True),),
                draws=plan.is_random,
                plan=plan,
                box=box,
            )
            note.key = None if key.words[0] == self._first_word else key
            self.notebook.add(note)
            self.notebook.update_shared()


@contextmanager
def recording(key: Key, *, may_exceed_memory: bool = False) -> Iterator[Notebook]:
    """Record what this thread does to tensors."""
    notebook = Notebook(key)
    session = Session(notebook)
    with ExitStack() as stack:
        stack.callback(RECORDING.reset, RECORDING.set(session))
        stack.enter_context(_TRUNCATED_NORMAL)
        if default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        stack.enter_context(session)
        stack.enter_context(Recorder(notebook, may_exceed_memory=may_exceed_memory))
        yield notebook


class _TruncatedNormalHook:
    """PyTorch's `trunc_normal_` redraws until all values are in bounds, so it would read them.

    It is replaced for as long as any thread records. Other threads still get the original.
    """

    def __init__(self) -> None:
        self._lock, self._recordings = threading.Lock(), 0
        self._original: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if not self._recordings:
                self._original = replace_truncated_normal(self._draw)
            self._recordings += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._recordings -= 1
            if not self._recordings:
                replace_truncated_normal(self._original)

    def _draw(self, tensor: Any, mean: float, std: float, a: float, b: float, generator: Any = None) -> Any:
        if RECORDING.get() and generator in (None, torch.default_generator):
            with suppress(RuntimeError), no_function_modes():  # PyTorch draws what xinit refuses
                return trunc_normal_(tensor, mean, std, a, b)
        return self._original(tensor, mean, std, a, b, generator)


_TRUNCATED_NORMAL = _TruncatedNormalHook()
