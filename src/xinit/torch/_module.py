"""`init_module`: a PyTorch model that exists already, initialized in place."""

from typing import Any, NamedTuple

import torch
from torch import nn

import xinit
from xinit._models.defaults import set_defaults
from xinit._models.planner import ModelPlan, Slot, plan_model
from xinit._models.report import table
from xinit._models.rules import Own, Rule, Rules
from xinit._models.steps import model_key, to_run
from xinit._rng.key import Key, Rng
from xinit._rng.torch import ADAPTER
from xinit._upstream.torch import own_parameters
from xinit.torch._fill import run_rule, takes_weights
from xinit.torch._layers import NORMS
from xinit.torch._memory import Device, advise, as_device, move_the_rest, reallocate
from xinit.torch._resets import Resets, record_resets
from xinit.torch._walk import Module, Use, slots_of, uses_of


class Work(NamedTuple):
    plan: ModelPlan
    uses: dict[Any, list[Use]]
    has_resets: bool


def init_module(
    module: Module,
    weights: Rule = xinit.xavier_uniform,
    *,
    rules: Rules | None = None,
    rng: Rng = None,
    device: Device = None,
    progress: bool = False,
    verbose: bool = False,
) -> Module:
    """Initialize every parameter of `module` in place, the one named `name` with ``Key(rng).fold(name)``.

    Unless a rule matches them, matrices and kernels get `weights`, with layout and groups read from
    their layer; their biases get zeros; embeddings get N(0, 1); and normalization layers start afresh.
    Any other layer gets its own ``reset_parameters``, and a parameter that none of this covers is an error.
    To get a model as its author meant it, use `build`.

    Parameters
    ----------
    weights
        The rule for matrices. Embeddings get it too if one of them is tied to an output layer.
    rules, progress, verbose
        As in `xinit.init_tree`.
    rng
        Any kind of seed, key or generator. None follows ``torch.manual_seed``.
    device
        Where to put the model. One on the meta device needs this.

    Examples
    --------
    >>> model = torch.nn.Sequential(torch.nn.Conv2d(32, 32, 3, groups=32), torch.nn.PReLU())
    >>> model = xinit.torch.init_module(model, xinit.kaiming_normal, rng=0, verbose=True)
    name      shape          layout     rule            fans    std
    0.weight  (32, 1, 3, 3)  oi... ×32  kaiming_normal  (9, 9)  0.4714
    0.bias    (32,)          -          zeros           -       0
    1.weight  (1,)           -          own values      -       -
    """
    device = None if device is None else as_device(device)
    plan, uses, has_resets = _plan_module(module, weights, rules, device=device, is_dry_run=False)
    if verbose:
        print(table(plan))
    if rng is None and device is not None and not any(hasattr(x, "placements") for x in uses):
        rng = ADAPTER.default_rng(device)  # that of the device where the weights are going
    key = model_key(plan.steps, rng)
    resets = record_resets(module, uses, key) if has_resets else Resets({}, {}, {})
    with torch.no_grad():
        if device is not None:
            empty = [x for x in uses if x.is_meta]
            reallocate(dict.fromkeys(empty, device))
            for x in empty:
                advise(x)
            move_the_rest(uses, device)
        # Only the user's functions can still fail, so they go first.
        steps = sorted(plan.steps, key=lambda step: step.job is not None or isinstance(step.rule, Own))
        for step in to_run(steps, progress):
            if isinstance(step.rule, Own):
                resets.recipes[step.x].fill(step.x)
            else:
                replaces = resets.recipes.get(step.x) if step.name in plan.by_default else None
                run_rule(step, key.fold(step.name), uses[step.x], replaces)
        _set_attributes(
            resets, {step.parameter.layer: step.x.device for step in steps if step.name in plan.by_default}
        )
    return module


def describe_module(
    module: nn.Module, weights: Rule = xinit.xavier_uniform, *, rules: Rules | None = None
) -> str:
    """Check as `init_module` does, and return a table of what it would do.

    Nothing is allocated or written, and the model may be on the meta device.
    """
    return table(_plan_module(module, weights, rules, device=None, is_dry_run=True).plan)


def _plan_module(
    module: nn.Module, weights: Rule, rules: Rules | None, *, device: Any, is_dry_run: bool
) -> Work:
    uses = uses_of(module)
    slots = slots_of(uses)
    resets = record_resets(module, uses, Key(0))  # the real key is taken only once all is checked
    for x, slot in slots.items():
        _, layer, attribute = uses[x][0]
        if recipe := resets.recipes.get(x):
            slot.default = weights if takes_weights(slot, recipe) else recipe.as_rule()
        elif isinstance(layer, NORMS):
            slot.default = _NORM_DEFAULTS.get(attribute)
        if slot.parameter.role == "buffer" and slot.default is not None:
            siblings = (each for each in own_parameters(layer).values() if each is not None)
            slot.statistic_of = tuple(
                use for each in siblings for use in slots[each].uses if use.layer is layer
            )
        if x.is_meta and not is_dry_run:
            _require_values(slot, device)

    set_defaults(list(slots.values()), weights)
    for x, slot in slots.items():
        slot.no_default += ", or make the model with xinit.torch.build to get its author's initialization"
        if x in resets.failures:
            slot.default, slot.no_default = None, resets.failures[x]
    return Work(plan_model(list(slots.values()), rules, in_place=True), uses, bool(resets.recipes))


def _set_attributes(resets: Resets, devices: dict[nn.Module, Any]) -> None:
    """Give the layers that were reset the unregistered tensors that go with their new weights."""
    for (_, layer, attribute), recipe in resets.attributes.items():
        if layer in devices:
            x = torch.empty(recipe.view.shape, dtype=recipe.view.dtype, device=devices[layer])
            recipe.fill(x)
            setattr(layer, attribute, x)


def _require_values(slot: Slot, device: Any) -> None:
    if device is None:
        slot.no_keep = slot.only_keep = "it is on the meta device; pass device=, such as device='cpu'"
    else:
        slot.no_keep = (
            "it is on the meta device, and nothing gives it values; "
            "give it a rule, or make the model with xinit.torch.defer"
        )


def no_batches(x: Any, *, rng: Any) -> Any:
    return torch.zeros_like(x)


_NORM_DEFAULTS: dict[str, Rule] = {
    "weight": xinit.ones,
    "running_mean": xinit.zeros,
    "running_var": xinit.ones,
    "num_batches_tracked": no_batches,
}
