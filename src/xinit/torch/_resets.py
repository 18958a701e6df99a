"""The `reset_parameters` of layers that xinit does not know, recorded on stand-ins for their tensors."""

from typing import Any, NamedTuple

import torch
from torch import nn

from xinit._rng.key import Key
from xinit._upstream.torch import is_plain_memory
from xinit.torch._layers import EMBEDDINGS, NORMS, WITH_MATRICES
from xinit.torch._record.history import Note, map_arguments
from xinit.torch._record.notebook import Notebook, copy_note, paused
from xinit.torch._record.recipes import Recipe, give_keys, recipes_of
from xinit.torch._record.session import recording
from xinit.torch._walk import Use, named_layers, own_attributes


class Resets(NamedTuple):
    recipes: dict[Any, Recipe]  # for each parameter or buffer that a reset sets
    attributes: dict[Use, Recipe]  # the same for the tensors that a layer has not registered
    failures: dict[Any, str]  # for each parameter whose reset cannot be used, the error if it has no rule


def record_resets(module: nn.Module, uses: dict[Any, list[Use]], key: Key) -> Resets:
    """Find out what those resets do. The model itself is untouched."""
    resets = Resets({}, {}, {})
    # A layer's reset runs after those of the layers inside it, as in a constructor.
    prefixes = {layer: prefix for prefix, layer in reversed(named_layers(module)) if _has_own_reset(layer)}
    if not prefixes:
        return resets
    with recording(key, may_exceed_memory=True) as notebook, torch.no_grad():
        stand_ins = _StandIns(notebook)
        for layer in prefixes:
            try:
                stand_ins.of(layer).reset_parameters()
            except Exception as error:  # it matters only for a weight that has no rule
                problem = f"{type(layer).__name__}.reset_parameters() raised {error!r}; give it a rule"
                resets.failures.update(dict.fromkeys(layer.parameters(recurse=False), problem))

    tensors = {
        x: new for x, places in uses.items() for use in places if (new := stand_ins.changed(use)) is not None
    }
    places = (
        Use(prefix + name, layer, name)
        for layer, prefix in prefixes.items()
        for name in own_attributes(stand_ins.of(layer))
    )
    attributes = {use: new for use in places if (new := stand_ins.changed(use)) is not None}
    names = {new: use.name for use, new in attributes.items()} | {
        new: uses[x][0].name for x, new in tensors.items()
    }
    recipes = recipes_of(notebook, names)
    give_keys(list(recipes.values()), key)

    resets.attributes.update({use: recipes[new] for use, new in attributes.items()})
    for x, new in tensors.items():
        if new.shape != x.shape or any(
            stand_ins.unknown.intersection(note.needs) for note in recipes[new].history
        ):
            resets.failures[x] = (
                "its layer's reset_parameters() needs its old values or changes its shape; give it a rule"
            )
        else:
            resets.recipes[x] = recipes[new]
    return resets


class _StandIns:
    """Copies of layers, with whole tensors on the CPU in place of sharded or meta ones."""

    def __init__(self, notebook: Notebook) -> None:
        self.notebook = notebook
        self.copies: dict[Any, Any] = {}
        self.first_notes: dict[Any, tuple[Note, ...]] = {}
        self.unknown: set[Note] = set()  # these stand for values that this process does not have

    def of(self, original: Any) -> Any:
        """Return the stand-in for a layer or a tensor."""
        if original not in self.copies:
            if isinstance(original, nn.Module):
                self._copy_layer(original)
            else:
                self._copy_tensor(original)
        return self.copies[original]

    def changed(self, use: Use) -> Any:
        """Return the stand-in for a layer's tensor if a reset has changed or replaced it."""
        x = getattr(self.copies.get(use.layer), use.attribute, None)
        if x is None or not is_plain_memory(x) or x.is_meta:
            return None
        return None if self.notebook.view(x).last_notes() == self.first_notes.get(x) else x

    def _copy_layer(self, layer: nn.Module) -> None:
        copy = self.copies[layer] = object.__new__(type(layer))
        vars(copy).update(map_arguments((torch.Tensor, nn.Module), self.of, vars(layer)))
        if _has_known_reset(layer):
            copy.reset_parameters()  # an outer reset may build on it
            self._remember(*copy.parameters(recurse=False), *copy.buffers(recurse=False))

    def _copy_tensor(self, x: Any) -> None:
        if nn.parameter.is_lazy(x):
            self.copies[x] = None
            return
        copy = torch.empty(x.shape, dtype=x.dtype, device="cpu")
        has_values = is_plain_memory(x) and x.layout is torch.strided and not x.is_meta
        with paused():
            values = x.detach() if has_values else torch.zeros((), device="cpu")
            self.notebook.add(note := copy_note(self.notebook.view(copy, overwriting=True), values))
        if not has_values:
            self.unknown.add(note)
        self.copies[x] = nn.Parameter(copy, x.requires_grad) if isinstance(x, nn.Parameter) else copy
        self._remember(self.copies[x])

    def _remember(self, *tensors: Any) -> None:
        with paused():
            self.first_notes |= {x: self.notebook.view(x).last_notes() for x in tensors}


def _has_known_reset(layer: nn.Module) -> bool:
    reset = getattr(type(layer), "reset_parameters", None)
    is_pytorchs = getattr(reset, "__module__", "").startswith("torch.nn.modules.")
    return is_pytorchs and isinstance(layer, (*NORMS, *EMBEDDINGS, *WITH_MATRICES))


def _has_own_reset(layer: nn.Module) -> bool:
    return hasattr(type(layer), "reset_parameters") and not _has_known_reset(layer)
