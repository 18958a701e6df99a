"""Decides, for each operation of a constructor, whether to run it or to note it."""

from contextlib import suppress
from typing import Any

import torch

from xinit._api import schemes
from xinit._rng.key import raw_key
from xinit._upstream.torch import (
    DispatchMode,
    has_own_dispatch,
    is_default_generator,
    is_plain_memory,
    no_function_modes,
)
from xinit._upstream.torch_operators import Operator, operator_of
from xinit.torch._record.history import Call, Note, View, draw_note, find_arguments, map_arguments
from xinit.torch._record.notebook import Notebook, is_all_of_its_storage
from xinit.torch._record.replay import seed_of
from xinit.torch._record.results import NeedsValuesError, allocate, empty_results

aten = torch.ops.aten
_META = torch.device("meta")

# A constant is put off too if it fills this many bytes.
LARGE = 1 << 18

_SCHEMES = {"normal_": schemes.normal, "uniform_": schemes.uniform}
_OVERWRITING = {"normal_", "uniform_", "fill_", "zero_", "copy_"}
# Factories, by what they put in the new tensor. "full" takes that from its last argument.
_DRAWN = {"randn": aten.normal_.default, "rand": aten.uniform_.default}
_CONSTANT = {"empty": 0, "empty_strided": 0, "empty_permuted": 0, "zeros": 0, "ones": 1, "full": None}
_COPIES = {"clone", "_to_copy"}


class Recorder(DispatchMode):
    def __init__(self, notebook: Notebook, *, may_exceed_memory: bool) -> None:
        super().__init__()
        self.notebook, self.may_exceed_memory = notebook, may_exceed_memory

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        operator, kwargs = operator_of(op), kwargs or {}
        if types and any(map(has_own_dispatch, types)):
            return NotImplemented  # a tensor subclass turns it into operations on plain tensors
        if operator.may_copy:
            with self:
                return op.decompose(*args, **kwargs)
        if operator.is_view:
            return op(*args, **kwargs)
        with no_function_modes():
            result = self._handle(operator, args, kwargs)
            self.notebook.update_shared()
        return result

    def _handle(self, operator: Operator, args: Any, kwargs: dict[str, Any]) -> Any:
        tensors = find_arguments(torch.Tensor, (*args, *kwargs.values()))
        if kwargs.get("device") == _META or any(x.is_meta for x in tensors):
            return operator.op(*args, **kwargs)
        # A generator of the constructor's own is the author's choice of values.
        if not (operator.can_wait and all(map(is_ordinary, tensors))) or _has_own_generator(kwargs):
            return self._run(operator, args, kwargs, needed=tensors)

        if operator.op is aten.normal.float_float:
            mean, std, shape = args
            x = self._make(operator_of(aten.empty.memory_format), (shape,), kwargs)
            return self._note_overwrite(operator_of(aten.normal_.default), x, mean, std)
        is_put_off = any(map(self.notebook.is_put_off, tensors))
        is_factory = (
            operator.kind in _CONSTANT or operator.kind in _DRAWN or (is_put_off and operator.kind in _COPIES)
        )
        if is_factory and not operator.is_in_place and kwargs.get("layout") in (None, torch.strided):
            return self._make(operator, args, kwargs)
        is_large_constant = operator.name in ("fill_", "zero_") and args[0].nbytes >= LARGE
        if not (is_put_off or operator.draws or is_large_constant):
            return self._run(operator, args, kwargs, needed=[])
        if operator.name in _OVERWRITING:
            return self._note_overwrite(operator, *args)
        with suppress(NeedsValuesError):
            return self._note(operator, args, kwargs)
        return self._run(operator, args, kwargs, needed=tensors)

    def _run(self, operator: Operator, args: Any, kwargs: dict[str, Any], needed: list[Any]) -> Any:
        if needed:
            self.notebook.compute(storages_of(needed))
            self.notebook.hand_over(
                storages_of(operator.written(args, kwargs) if operator.can_wait else needed)
            )
        if operator.draws and not _has_own_generator(kwargs):
            result = operator.call_seeded(seed_of(raw_key(self.notebook.nameless_key())), args, kwargs)
        else:
            result = operator.op(*args, **kwargs)
        if not operator.is_in_place:
            self.notebook.new_storages.update(storages_of(find_arguments(torch.Tensor, [result])))
        return result

    def _make(self, operator: Operator, args: Any, kwargs: dict[str, Any]) -> Any:
        """Treat a factory or a copy as an empty tensor, and then a write to it."""
        x = allocate(operator, args, kwargs, may_exceed_memory=self.may_exceed_memory)
        self.notebook.new_storages.add(x.untyped_storage())
        if operator.kind in _COPIES:
            return self._note_overwrite(operator_of(aten.copy_.default), x, args[0])
        if operator.kind in _DRAWN:
            return self._note_overwrite(operator_of(_DRAWN[operator.kind]), x)
        value = args[-1] if operator.kind == "full" else _CONSTANT[operator.kind]
        if x.nbytes < LARGE:
            return x.fill_(value)
        return self._note_overwrite(operator_of(aten.fill_.Scalar), x, value)

    def _note_overwrite(self, operator: Operator, x: Any, *args: Any) -> Any:
        if operator.name == "copy_" and not self.notebook.is_put_off(args[0]) and is_all_of_its_storage(x):
            del self.notebook.blocks[x.untyped_storage()]  # as when a state dict is loaded
            return x.copy_(args[0])
        args = self._noted(args)
        view = self.notebook.view(x, overwriting=True)
        scheme = _SCHEMES.get(operator.name)
        note: Note | None = draw_note(operator.name, scheme, view, args) if scheme else None
        if note is None:
            note = Call.of(operator, (view, *args), {}, written=(view,), read=find_arguments(View, args))
        self.notebook.add(note)
        return x

    def _note(self, operator: Operator, args: Any, kwargs: dict[str, Any]) -> Any:
        result = empty_results(operator, args, kwargs)
        changed = tuple(map(self.notebook.view, operator.written(args, kwargs)))
        args, kwargs = self._noted((args, kwargs))
        new = [] if operator.is_in_place else find_arguments(torch.Tensor, [result])
        self.notebook.new_storages.update(storages_of(new))
        results = tuple(self.notebook.view(x, overwriting=True) for x in new)
        read = find_arguments(View, (*args, *kwargs.values()))
        self.notebook.add(
            Call.of(operator, args, kwargs, written=changed + results, read=read, results=results)
        )
        return result

    def _noted(self, arguments: Any) -> Any:
        """Replace each tensor by its view, or if it has values by a copy of them."""

        def noted(x: Any) -> Any:
            return self.notebook.view(x) if self.notebook.is_put_off(x) else x.detach().to("cpu", copy=True)

        return map_arguments(torch.Tensor, noted, arguments)


def storages_of(tensors: list[Any]) -> list[Any]:
    return [x.untyped_storage() for x in tensors if x.layout is torch.strided and not x.is_nested]


def is_ordinary(x: Any) -> bool:
    return x.layout is torch.strided and is_plain_memory(x) and not x.is_quantized


def _has_own_generator(kwargs: dict[str, Any]) -> bool:
    generator = kwargs.get("generator")
    return generator is not None and not is_default_generator(generator)
