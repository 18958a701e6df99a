"""Runs a model's constructor under a recording, and turns the notes into recipes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import torch
from torch import nn

from xinit._rng.key import Key, Rng
from xinit._rng.torch import ADAPTER
from xinit._upstream.torch import default_device
from xinit.torch._memory import reallocate
from xinit.torch._record.notebook import Notebook
from xinit.torch._record.recipes import Recipe, give_keys, recipes_of
from xinit.torch._record.recorder import is_ordinary
from xinit.torch._record.session import recording
from xinit.torch._walk import Module, every_use


@dataclass(frozen=True, eq=False)
class Construction:
    """What all the tensors of one model share."""

    key: Key
    has_own_seed: bool  # False if the key came from the global generator, which may differ between ranks
    names: tuple[str, ...]
    default_device: Any
    has_meta_tensors: bool  # of the constructor's own making

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a deferred model cannot be pickled; call defer in each process, or materialize it first"
        )

    def __deepcopy__(self, memo: object) -> "Construction":
        return self


class Pending(NamedTuple):
    """A tensor that is waiting for its values."""

    construction: Construction
    recipe: Recipe
    device: Any  # where the constructor made it

    def __deepcopy__(self, memo: object) -> "Pending":
        return self


def construct(
    make: Callable[[], Module], rng: Rng, device: Any, *, is_deferred: bool
) -> tuple[Module, Construction, dict[Any, Pending]]:
    """Return the model, and its tensors that have no values yet. If deferred, those are meta tensors."""
    if isinstance(make, nn.Module) or not callable(make):
        raise TypeError(
            "make must be a function that constructs the model, as in `lambda: Model(config)`, got a "
            f"{type(make).__name__}; for a model that exists already use xinit.torch.init_module"
        )
    key = Key(ADAPTER.default_rng(device or default_device()) if rng is None else rng)
    with recording(key, may_exceed_memory=is_deferred) as notebook:
        try:
            model = make()
        except Exception:
            notebook.compute_constants()  # one may live on, as in a cache
            raise

    with torch.no_grad():
        uses = every_use(model)
        names = {
            x: places[0].name for x, places in uses.items() if not nn.parameter.is_lazy(x) and is_ordinary(x)
        }
        _put_off_parameters(notebook, list(names), is_deferred=is_deferred)
        recipes = recipes_of(notebook, names)
        give_keys(list(recipes.values()), key)

        # An attribute waits too if it is a view of a parameter or a buffer.
        waiting = {recipe.view.block for x, recipe in recipes.items() if uses[x][0].is_registered}
        all_names = tuple(use.name for places in uses.values() for use in places)
        has_meta_tensors = any(x.is_meta for x in names)
        construction = Construction(key, rng is not None, all_names, default_device(), has_meta_tensors)
        pending = {
            x: Pending(construction, recipe, x.device)
            for x, recipe in recipes.items()
            if recipe.view.block in waiting
        }
        if is_deferred:
            reallocate(dict.fromkeys(pending, torch.device("meta")))
        # Whatever else is still alive, as in a list or a closure, gets its values now.
        notebook.compute(
            [storage for storage, block in notebook.blocks.items() if is_deferred or block not in waiting]
        )
    return model, construction, pending


def _put_off_parameters(notebook: Notebook, tensors: list[Any], *, is_deferred: bool) -> None:
    """Give a recipe to those that have values but need one. A model that existed before keeps its memory."""
    if not (is_deferred or notebook.shared):
        return
    for x in tensors:
        if isinstance(x, nn.Parameter) and not x.is_meta:
            storage = x.untyped_storage()
            was_drawn = notebook.shared.get(storage)  # so `weights` may replace it
            if was_drawn or (is_deferred and storage in notebook.new_storages):
                notebook.put_off(x)
