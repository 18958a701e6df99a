"""Recipes: each named tensor's own history, with a key for every draw."""

import itertools
import math
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import torch

from xinit._models.rules import Own
from xinit._rng.key import Key, raw_key
from xinit.torch._record.history import Call, Fill, Note, View, history_of
from xinit.torch._record.notebook import Notebook, copy_note
from xinit.torch._record.regions import is_exact
from xinit.torch._record.replay import replay

State = tuple[View, tuple[Note, ...]]  # a view, and the notes that had last written to it

OWN_VALUES = Own("own values")

# These move elements about, or set some of them to a constant.
_SELECTING = {"cat", "stack", "triu", "tril", "masked_fill", "index_put", "index_fill"}


@dataclass(eq=False)
class Recipe:
    name: str
    view: View
    history: list[Note]
    original: "Recipe | None" = None  # the parameter of which this tensor is an exact copy

    @property
    def is_random(self) -> bool:
        return any(note.draws for note in self.history)

    def as_rule(self) -> Own:
        """Describe it for the table."""
        match self.history:
            case [Fill(draws=True) as draw]:
                stds = draw.plan.stds
                return Own(f"own {draw.name.rstrip('_')}", stds[0] if len(stds) == 1 else None)
        return Own("own draw") if self.is_random else OWN_VALUES

    def fill(self, x: Any) -> None:
        with torch.inference_mode() if x.is_inference() else nullcontext():
            replay(self.history, self.view, x)

    def constants(self, x: Any) -> Any:
        """Return a tensor like `x` that is NaN where the recipe is random. None means everywhere."""
        is_uniform = all(is_exact(note) and note.written[0].shape == self.view.shape for note in self.history)
        has_zero_factor = any(map(_multiplies_by_zero, self.history))
        if (is_uniform and not has_zero_factor) or not all(map(_keeps_nans, self.history)):
            return None
        marked = torch.empty_like(x)
        replay([_as_nan(note) for note in self.history], self.view, marked)
        if has_zero_factor:
            self.fill(values := torch.empty_like(x))
            marked.masked_fill_(values == 0, 0)
        return marked


def recipes_of(notebook: Notebook, named: Mapping[Any, str]) -> dict[Any, Recipe]:
    """Return a recipe for each of the named tensors whose values were put off."""
    recipes = {}
    for x, name in named.items():
        if notebook.is_put_off(x):
            view = notebook.view(x)
            recipes[x] = Recipe(name, view, history_of(view.last_notes()))
    by_source = {_before_casts(recipe.view, recipe.view.last_notes()): recipe for recipe in recipes.values()}
    for state, recipe in by_source.items():
        if (source := _copied_from(*state)) and (original := by_source.get(_before_casts(*source))):
            recipe.original = original.original or original
    return recipes


def give_keys(recipes: list[Recipe], key: Key) -> None:
    """Key each draw by the name of the tensor that it is made in, or else of the first that needs it."""
    keys = {recipe: _keys_for(recipe.name, key) for recipe in recipes}
    for is_any_draw in False, True:
        for recipe in recipes:
            for note in recipe.history:
                if note.draws and note.key is None and (is_any_draw or _is_own(note, recipe)):
                    note.key = raw_key(next(keys[recipe]))


def _is_own(note: Note, recipe: Recipe) -> bool:
    return any(view.block is recipe.view.block for view in note.written)


def _keys_for(name: str, key: Key) -> Iterator[Key]:
    yield (first := key.fold(name))
    yield from (first.fold(f"<draw {n}>") for n in itertools.count(1))


def _copied_from(view: View, last_notes: tuple[Note, ...]) -> State | None:
    match last_notes:
        case [Call(name="copy_", args=(target, View() as source)) as copy] if (
            target == view and source.shape == view.shape
        ):
            return source, copy.needs
    return None


def _before_casts(view: View, last_notes: tuple[Note, ...]) -> State:
    while (source := _copied_from(view, last_notes)) and source[0].dtype != view.dtype:
        view, last_notes = source
    return view, last_notes


def _keeps_nans(note: Note) -> bool:
    if note.draws:
        return len(note.written) == 1 and note.written[0].dtype.is_floating_point
    return is_exact(note) or note.name.rstrip("_") in _SELECTING


def _multiplies_by_zero(note: Note) -> bool:
    if not isinstance(note, Call) or note.name not in ("mul", "mul_"):
        return False
    # A factor that was put off may hold zeros too, as a large mask does.
    return any(isinstance(factor, View) or not torch.as_tensor(factor).all() for factor in note.args[1:])


def _as_nan(note: Note) -> Note:
    return copy_note(note.written[0], torch.tensor(math.nan, device="cpu")) if note.draws else note
