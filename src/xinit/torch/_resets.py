"""The `reset_parameters` of layers that xinit does not know, recorded on stand-ins for their tensors."""

from typing import Any, NamedTuple

import torch
from torch import nn

from xinit._rng.key import Key
from xinit._upstream.torch import is_plain_memory, own_buffers, own_layers, own_parameters, shallow_copy
from xinit.torch._layers import EMBEDDINGS, NORMS, WITH_MATRICES
from xinit.torch._record.history import Note
from xinit.torch._record.notebook import Notebook, copy_note, paused
from xinit.torch._record.recipes import Recipe, recipes_of
from xinit.torch._record.session import recording
from xinit.torch._walk import Use


class Resets(NamedTuple):
    recipes: dict[Any, Recipe]  # for each tensor that a reset sets; the draws have no keys yet
    failures: dict[Any, str]  # for each tensor of a layer whose reset raised


def record_resets(module: nn.Module, uses: dict[Any, list[Use]]) -> Resets:
    """Find out what those resets do. The model itself is untouched."""
    # A layer's reset runs after those of the layers inside it, as in a constructor.
    layers = [layer for layer in reversed(list(module.modules())) if _has_own_reset(layer)]
    if not layers:
        return Resets({}, {})
    failures: dict[Any, str] = {}
    with recording(Key(0), may_exceed_memory=True) as notebook, torch.no_grad():
        stand_ins = _StandIns(notebook)
        for layer in layers:
            try:
                stand_ins.for_layer(layer).reset_parameters()
            except Exception as error:  # it matters only for a weight that has no rule
                problem = f"{type(layer).__name__}.reset_parameters() raised {error!r}; give it a rule"
                failures |= dict.fromkeys(layer.parameters(recurse=False), problem)

    changed = {}
    for x, places in uses.items():
        for _, layer, attribute in places:
            stand_in = stand_ins.changed_tensor(layer, attribute)
            if stand_in is not None and stand_in.shape == x.shape:
                changed[x] = stand_in
    recipes = recipes_of(notebook, {stand_in: uses[x][0].name for x, stand_in in changed.items()})
    return Resets({x: recipes[stand_in] for x, stand_in in changed.items()}, failures)


class _StandIns:
    """Copies of layers, with whole tensors on the CPU in place of sharded or meta ones."""

    def __init__(self, notebook: Notebook) -> None:
        self.notebook = notebook
        self.layers: dict[nn.Module, Any] = {}
        self.tensors: dict[Any, Any] = {}
        self.first_notes: dict[Any, tuple[Note, ...]] = {}

    def for_layer(self, layer: nn.Module) -> Any:
        if layer not in self.layers:
            parameters, buffers = (
                {name: self._for_tensor(x) for name, x in own(layer).items()}
                for own in (own_parameters, own_buffers)
            )
            children = {
                name: None if child is None else self.for_layer(child)
                for name, child in own_layers(layer).items()
            }
            copy = self.layers[layer] = shallow_copy(layer, parameters, buffers, children)
            if _has_known_reset(layer):
                copy.reset_parameters()  # an outer reset may build on it
            with paused():
                for x in (*parameters.values(), *buffers.values()):
                    if x is not None:
                        self.first_notes[x] = self.notebook.view(x).last_notes()
        return self.layers[layer]

    def changed_tensor(self, layer: nn.Module, attribute: str) -> Any:
        """Return the stand-in for a layer's tensor if a reset has changed or replaced it."""
        x = getattr(self.layers.get(layer), attribute, None)
        return None if x is None or self.notebook.view(x).last_notes() == self.first_notes.get(x) else x

    def _for_tensor(self, x: Any) -> Any:
        if x is None or nn.parameter.is_lazy(x):
            return None
        if x not in self.tensors:
            stand_in = torch.empty(x.shape, dtype=x.dtype, device="cpu")
            with paused():
                values = x.detach() if is_plain_memory(x) and not x.is_meta else torch.zeros((), device="cpu")
                self.notebook.add(copy_note(self.notebook.view(stand_in, overwriting=True), values))
            self.tensors[x] = (
                nn.Parameter(stand_in, x.requires_grad) if isinstance(x, nn.Parameter) else stand_in
            )
        return self.tensors[x]


def _has_known_reset(layer: nn.Module) -> bool:
    reset = getattr(type(layer), "reset_parameters", None)
    is_pytorchs = getattr(reset, "__module__", "").startswith("torch.nn.modules.")
    return is_pytorchs and isinstance(layer, (*NORMS, *EMBEDDINGS, *WITH_MATRICES))


def _has_own_reset(layer: nn.Module) -> bool:
    return hasattr(type(layer), "reset_parameters") and not _has_known_reset(layer)
