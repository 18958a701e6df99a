"""Recipes: each named tensor's own history, with a key for every draw."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch

from xinit._models.rules import Own
from xinit._plans.elementwise import Constant
from xinit._rng.key import Key, raw_key
from xinit.torch._record.history import Call, Fill, Note, View, history_of
from xinit.torch._record.notebook import Notebook
from xinit.torch._record.regions import is_exact
from xinit.torch._record.replay import replay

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
        replay(self.history, self.view, x)

    def constants(self, x: Any) -> Any:
        """Return a tensor like `x` that is NaN where the recipe is random. None means everywhere."""
        is_uniform = all(is_exact(note) and note.written[0].shape == self.view.shape for note in self.history)
        keeps_nans = all(is_exact(note) or note.name.rstrip("_") in _SELECTING for note in self.history)
        if (
            is_uniform
            or not keeps_nans
            or any(note.draws and isinstance(note, Call) for note in self.history)
        ):
            return None
        marked = torch.empty_like(x)
        replay([_as_nan(note) for note in self.history], self.view, marked)
        return marked


def recipes_of(notebook: Notebook, named: Mapping[Any, str]) -> dict[Any, Recipe]:
    """Return a recipe for each of the named tensors whose values were put off."""
    recipes = {}
    for x, name in named.items():
        if notebook.is_put_off(x):
            view = notebook.view(x)
            recipes[x] = Recipe(name, view, history_of(view.last_notes()))
    by_view = {recipe.view: recipe for recipe in recipes.values()}
    for recipe in recipes.values():
        match recipe.history:
            case [*earlier, Call(name="copy_", args=(target, View() as source))] if target == recipe.view:
                original = by_view.get(source)
                if original and original.history == earlier and source.shape == target.shape:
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


def _keys_for(name: str, key: Key) -> Any:
    yield (first := key.fold(name))
    yield from (first.fold(f"<draw {n}>") for n in itertools.count(1))


def _as_nan(note: Note) -> Note:
    if isinstance(note, Fill) and note.draws:
        return replace(note, plan=Constant(note.plan.dtype, None, math.nan))
    return note
