"""Plans and fills a model whose constructor has been recorded."""

from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import nn

from xinit._api.jobs import default_rng
from xinit._models.planner import Slot, plan_model
from xinit._models.report import table
from xinit._models.rules import Own, Rule, Rules, keep
from xinit._models.steps import Step, with_progress
from xinit._rng.key import Key
from xinit.torch._construct import Pending
from xinit.torch._fill import run_rule, takes_weights
from xinit.torch._memory import advise, as_device, backend_of_tensor, move_the_rest, reallocate
from xinit.torch._record.recipes import OWN_VALUES, Recipe
from xinit.torch._tags import Tagged
from xinit.torch._walk import Use, slots_of, uses_of


class Override(NamedTuple):
    """The arguments of `run_rule`."""

    step: Step
    key: Key
    uses: list[Use]
    replaces: Recipe | None


def plan_recorded(
    model: nn.Module, tagged: Tagged, weights: Rule | None, rules: Rules | None, verbose: bool
) -> dict[Any, Override]:
    """Check everything, and return what takes the place of a recipe for each tensor that has a rule."""
    uses = uses_of(model)
    slots = slots_of(uses)
    _set_defaults(slots, tagged, weights)
    if not tagged.construction.has_own_seed:
        for x in tagged.pending:
            default_rng(backend_of_tensor(x))  # refuses a sharded tensor
    present = {use.name for places in uses.values() for use in places}
    absent = [name for name in tagged.construction.names if name not in present]
    plan = plan_model(list(slots.values()), rules, in_place=True, absent=absent)
    if verbose:
        print(table(plan))

    overrides = {}
    for step in plan.steps:
        if step.rule is not keep and not isinstance(step.rule, Own):
            pending = tagged.pending.get(step.x)
            replaces = pending.recipe if pending and step.name in plan.by_default else None
            name = replaces.original.name if replaces and replaces.original else step.name
            key = (pending or tagged).construction.key.fold(name)
            overrides[step.x] = Override(step, key, uses[step.x], replaces)
    return overrides


def fill_recorded(
    model: nn.Module, tagged: Tagged, overrides: dict[Any, Override], device: Any, progress: bool
) -> None:
    pending, default_device = tagged.pending, tagged.construction.default_device
    if device is None and default_device.type not in ("cpu", "meta"):
        device = default_device
    with torch.no_grad():
        empty = [*pending, *(x for x in overrides if x.is_meta)]
        homes = {x: device or _home(x, pending.get(x)) for x in empty}
        reallocate({x: home for x, home in homes.items() if x.device != home})
        if device is not None:
            move_the_rest(uses_of(model), device)
        # Overrides come last, since another tensor may be a view of the same memory.
        for x in with_progress([*(x for x in pending if x not in overrides), *overrides], progress):
            advise(x)
            override = overrides.get(x)
            if x in pending and (override is None or override.step.job is None):
                pending[x].recipe.fill(x)  # a user's function gets the author's values
            if override:
                run_rule(*override)


def _set_defaults(slots: dict[Any, Slot], tagged: Tagged, weights: Rule | None) -> None:
    recipes = {x: tagged.pending[x].recipe for x in slots if x in tagged.pending}
    replaced = {
        recipe for x, recipe in recipes.items() if weights is not None and takes_weights(slots[x], recipe)
    }
    for x, slot in slots.items():
        recipe = recipes.get(x)
        if x.is_meta and not recipe:
            slot.only_keep = None
            slot.no_keep = slot.no_default = (
                "it has no values, and was not made by the constructor; make it there, or give it a rule"
            )
        elif recipe in replaced or (recipe and recipe.original in replaced):
            slot.default = weights
        elif slot.only_keep or slot.parameter.role == "buffer":
            slot.default = keep
        else:
            slot.default = recipe.as_rule() if recipe else OWN_VALUES
        if recipe and recipe.name != slot.parameter.name:
            # The name at construction gives the key, and rules may use either.
            slot.parameter, slot.ties = replace(slot.parameter, name=recipe.name), slot.uses
        if x in tagged.conflicts:
            slot.default, slot.no_default = None, tagged.conflicts[x]
            slot.no_keep = slot.no_default if x.is_meta else None


def _home(x: Any, pending: Pending | None) -> Any:
    if hasattr(x, "device_mesh"):
        return as_device(x.device_mesh.device_type)
    return pending.device if pending else torch.device("cpu")
