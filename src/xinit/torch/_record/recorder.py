"""Decides, for each operation of a constructor, whether to run it or to note it."""

from contextlib import suppress
from typing import Any

import torch

from xinit._api import schemes
from xinit._api.jobs import prepare
from xinit._backends.torch import Torch
from xinit._rng.key import raw_key
from xinit._spec.dtypes import as_dtype
from xinit._upstream.torch import DispatchMode, has_own_dispatch, is_plain_memory, no_function_modes
from xinit._upstream.torch_operators import Operator, operator_of
from xinit.torch._record.history import Call, Fill, View, find_arguments, map_arguments
from xinit.torch._record.notebook import Notebook
from xinit.torch._record.replay import seed_of
from xinit.torch._record.results import allocate, empty_results

aten = torch.ops.aten

# A constant is put off too if it fills this many bytes.
LARGE = 1 << 18

_SCHEMES = {"normal_": schemes.normal, "uniform_": schemes.uniform}
_OVERWRITING = {"normal_", "uniform_", "fill_", "zero_", "copy_"}
# Factories, by what they put in the new tensor. "full" takes that from its last argument.
_DRAWN = {"randn": aten.normal_.default, "rand": aten.uniform_.default}
_CONSTANT = {"empty": 0, "empty_strided": 0, "empty_permuted": 0, "zeros": 0, "ones": 1, "full": None}


class Recorder(DispatchMode):
    def __init__(self, notebook: Notebook, *, may_exceed_memory: bool) -> None:
        super().__init__()
        self.notebook, self.may_exceed_memory = notebook, may_exceed_memory

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        operator, kwargs = operator_of(op), kwargs or {}
        if any(map(has_own_dispatch, types)):
            return NotImplemented  # a tensor subclass turns it into operations on plain tensors
        if operator.may_copy:
            with self:
                return op.decompose(*args, **kwargs)
        if operator.is_view and operator.name != "lift_fresh":
            return op(*args, **kwargs)
        with no_function_modes():
            return self._handle(operator, args, kwargs)

    def _handle(self, operator: Operator, args: Any, kwargs: dict[str, Any]) -> Any:
        tensors = find_arguments(torch.Tensor, (args, kwargs))
        devices = [*(x.device for x in tensors), kwargs.get("device")]
        if any(device is not None and device.type == "meta" for device in devices):
            return self._run(operator, args, kwargs, reads=[])
        if not operator.is_pytorchs or not all(
            x.layout is torch.strided and is_plain_memory(x) for x in tensors
        ):
            return self._run(operator, args, kwargs, reads=tensors)

        # A generator of the constructor's own is the author's choice of values.
        draws = operator.draws and kwargs.get("generator") in (None, torch.default_generator)
        if operator.draws and not draws:
            return self._run(operator, args, kwargs, reads=tensors)
        if (x := self._factory(operator, args, kwargs)) is not None:
            return x
        is_large_constant = operator.name in ("fill_", "zero_") and args[0].nbytes >= LARGE
        if not (draws or is_large_constant or any(map(self.notebook.is_put_off, tensors))):
            return self._run(operator, args, kwargs, reads=[])
        if operator.name in _OVERWRITING:
            return self._overwrite(operator, args, kwargs)
        return self._note(operator, args, kwargs)

    def _run(self, operator: Operator, args: Any, kwargs: dict[str, Any], reads: list[Any]) -> Any:
        if reads:
            self.notebook.compute(storages_of(reads))
            self.notebook.hand_over(storages_of(operator.written(args, kwargs)))
        if operator.draws and kwargs.get("generator") in (None, torch.default_generator):
            result = operator.call_seeded(seed_of(raw_key(self.notebook.nameless_key())), args, kwargs)
        else:
            result = operator.op(*args, **kwargs)
        if not operator.is_in_place:
            self.notebook.new_storages.update(storages_of(find_arguments(torch.Tensor, result)))
        return result

    def _factory(self, operator: Operator, args: Any, kwargs: dict[str, Any]) -> Any:
        """Make a new tensor as an empty one and a fill, if the operation is of that kind."""
        kind = operator.name.removeprefix("new_").removesuffix("_like")
        is_copy = kind in ("clone", "_to_copy")
        if operator.is_in_place or kwargs.get("layout") not in (None, torch.strided):
            return None
        if not (kind in _DRAWN or kind in _CONSTANT or (is_copy and self.notebook.is_put_off(args[0]))):
            return None
        x = allocate(operator, args, kwargs, may_exceed_memory=self.may_exceed_memory)
        self.notebook.new_storages.add(x.untyped_storage())
        if is_copy:
            return self._overwrite(operator_of(aten.copy_.default), (x, args[0]), {})
        if kind in _DRAWN:
            return self._overwrite(operator_of(_DRAWN[kind]), (x,), {})
        value = args[-1] if kind == "full" else _CONSTANT[kind]
        if x.nbytes < LARGE:
            return x.fill_(value)
        return self._overwrite(operator_of(aten.fill_.Scalar), (x, value), {})

    def _overwrite(self, operator: Operator, args: Any, kwargs: dict[str, Any]) -> Any:
        x, *others = args
        if operator.name in _SCHEMES:
            with suppress(TypeError, ValueError):  # PyTorch draws what xinit refuses, such as float8
                job = prepare(
                    _SCHEMES[operator.name],
                    Torch.of(x),
                    x.shape,
                    as_dtype(x.dtype),
                    tuple(others),
                    {},
                    None,
                    None,
                )
                written = (self.notebook.view(x, overwriting=True),)
                self.notebook.add(
                    Fill(
                        name=operator.name,
                        written=written,
                        draws=job.draws,
                        plan=job.plan,
                        box=job.box,
                        args=tuple(others),
                    )
                )
                return x
        if operator.name == "copy_" and not self.notebook.is_put_off(args[1]) and _is_all_of_its_storage(x):
            self.notebook.blocks.pop(x.untyped_storage())  # as when a state dict is loaded
            return x.copy_(args[1])
        others = self._noted(others)
        view = self.notebook.view(x, overwriting=True)
        self._add_call(operator, (view, *others), kwargs, written=(view,), reads=others)
        return x

    def _note(self, operator: Operator, args: Any, kwargs: dict[str, Any]) -> Any:
        try:
            result = empty_results(operator, args, kwargs)
        except (RuntimeError, ValueError):  # the result's shape, or the result itself, needs values
            return self._run(operator, args, kwargs, reads=find_arguments(torch.Tensor, (args, kwargs)))
        written = tuple(map(self.notebook.view, operator.written(args, kwargs)))
        noted_args, noted_kwargs = self._noted((args, kwargs))
        new = [] if operator.is_in_place else find_arguments(torch.Tensor, result)
        self.notebook.new_storages.update(storages_of(new))
        results = tuple(self.notebook.view(x, overwriting=True) for x in new)
        self._add_call(
            operator, noted_args, noted_kwargs, written + results, (noted_args, noted_kwargs), results
        )
        return result

    def _noted(self, arguments: Any) -> Any:
        def noted(x: Any) -> Any:
            return self.notebook.view(x) if self.notebook.is_put_off(x) else x.detach().to("cpu", copy=True)

        return map_arguments(torch.Tensor, noted, arguments)

    def _add_call(
        self,
        operator: Operator,
        args: Any,
        kwargs: dict[str, Any],
        written: tuple[View, ...],
        reads: Any,
        results: tuple[View, ...] = (),
    ) -> None:
        needs = tuple(note for view in find_arguments(View, reads) for note in view.last_notes())
        self.notebook.add(
            Call(
                name=operator.name,
                op=operator.op,
                args=args,
                kwargs=kwargs,
                written=written,
                results=results,
                needs=needs,
                draws=operator.draws,
            )
        )


def storages_of(tensors: list[Any]) -> list[Any]:
    return [x.untyped_storage() for x in tensors if x.layout is torch.strided and not x.is_nested]


def _is_all_of_its_storage(x: Any) -> bool:
    return bool(x.nbytes == x.untyped_storage().nbytes() and 0 not in x.stride())
