"""Plans and fills a model whose constructor has been recorded."""

from dataclasses import replace
from typing import Any

import torch
from torch import nn

from xinit._api.jobs import default_rng
from xinit._backends import backend_of
from xinit._models.planner import ModelPlan, Slot, plan_model
from xinit._models.report import table
from xinit._models.rules import Own, Rule, Rules, keep
from xinit._models.steps import Step, with_progress
from xinit.torch._construct import Construction, Pending
from xinit.torch._fill import run_rule, takes_weights
from xinit.torch._memory import advise, as_device, move_the_rest, reallocate
from xinit.torch._tags import Tagged
from xinit.torch._walk import Use, slots_of, uses_of


def fill_recorded(
    model: nn.Module,
    tagged: Tagged,
    weights: Rule | None,
    rules: Rules | None,
    device: Any,
    progress: bool,
    verbose: bool,
) -> None:
    uses, construction, pending = uses_of(model), tagged.construction, tagged.pending
    slots = slots_of(uses)
    _set_defaults(slots, tagged, weights)
    if not construction.has_own_seed:
        for backend in filter(None, map(backend_of, pending)):
            default_rng(backend)  # refuses a sharded tensor
    present = {use.name for places in uses.values() for use in places}
    absent = [name for name in construction.names if name not in present]
    plan = plan_model(list(slots.values()), rules, in_place=True, absent=absent)
    if verbose:
        print(table(plan))

    with torch.no_grad():
        if device is None and construction.default_device.type not in ("cpu", "meta"):
            device = construction.default_device
        homes = {x: device or _home(x, pending.get(x)) for x in uses | pending if x in pending or x.is_meta}
        reallocate({x: home for x, home in homes.items() if x.device != home})
        if device is not None:
            move_the_rest(uses, device)
        ruled = {
            step.x: step for step in plan.steps if step.rule is not keep and not isinstance(step.rule, Own)
        }
        # Attributes come first, since they are views of tensors that a rule may overwrite.
        tensors = [*(x for x in pending if x not in uses), *(x for x in uses if x in pending or x in ruled)]
        for x in with_progress(tensors, progress):
            _fill(x, ruled.get(x), pending.get(x), plan, construction, uses.get(x, []))


def _set_defaults(slots: dict[Any, Slot], tagged: Tagged, weights: Rule | None) -> None:
    recipes = {x: tagged.pending[x].recipe for x in slots if x in tagged.pending}
    replaced = {
        recipe for x, recipe in recipes.items() if weights is not None and takes_weights(slots[x], recipe)
    }
    for x, slot in slots.items():
        recipe = recipes.get(x)
        if recipe:
            # The name at construction gives the key, and rules may use either.
            if recipe.name != slot.parameter.name:
                slot.parameter, slot.ties = replace(slot.parameter, name=recipe.name), slot.uses
            is_replaced = recipe in replaced or recipe.original in replaced
            slot.default = weights if is_replaced else keep if slot.only_keep else recipe.as_rule()
        elif x.is_meta:
            slot.no_keep = slot.no_default = (
                "it has no values, and was not made by the constructor; make it there, or give it a rule"
            )
        else:
            slot.default = keep
        if x in tagged.conflicts:
            slot.default, slot.no_default = (
                None,
                f"{tagged.conflicts[x]}; leave that step out, or give it a rule",
            )
            if x.is_meta or slot.parameter.role == "buffer":
                slot.no_keep = slot.no_default


def _home(x: Any, pending: Pending | None) -> Any:
    if hasattr(x, "device_mesh"):
        return as_device(x.device_mesh.device_type)
    return pending.device if pending else torch.device("cpu")


def _fill(
    x: Any,
    step: Step | None,
    pending: Pending | None,
    plan: ModelPlan,
    construction: Construction,
    uses: list[Use],
) -> None:
    advise(x)
    if pending and (step is None or step.job is None):  # a user's function gets the author's values
        pending.recipe.fill(x)
    if step is None:
        return
    key = (pending.construction if pending else construction).key
    if pending and step.name in plan.by_default:
        recipe = pending.recipe
        run_rule(step, key.fold((recipe.original or recipe).name), uses, replaces=recipe)
    else:
        run_rule(step, key.fold(step.name), uses)
