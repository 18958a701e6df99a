"""`init_module`: a PyTorch model that exists already, initialized in place."""

from typing import Any, TypeVar

import torch
from torch import nn

import xinit
from xinit._models.defaults import set_defaults
from xinit._models.planner import ModelPlan, Slot, plan_model
from xinit._models.report import table
from xinit._models.rules import Rule, Rules
from xinit._models.steps import model_key, to_run
from xinit._rng.key import Rng
from xinit._upstream.torch import own_buffers, own_parameters
from xinit.torch._fill import run_rule
from xinit.torch._layers import NORMS, STATISTICS, is_parametrized
from xinit.torch._walk import Use, slots_of, uses_of

Module = TypeVar("Module", bound=nn.Module)


def init_module(
    module: Module,
    weights: Rule = xinit.xavier_uniform,
    *,
    rules: Rules | None = None,
    rng: Rng = None,
    progress: bool = False,
    verbose: bool = False,
) -> Module:
    """Initialize every parameter of `module` in place, the one named `name` with ``Key(rng).fold(name)``."""
    plan = _plan_module(module, weights, rules)
    if verbose:
        print(table(plan))
    key, uses = model_key(plan.steps, rng), uses_of(module, own_parameters, own_buffers)
    with torch.no_grad():
        for step in to_run(sorted(plan.steps, key=lambda step: step.job is not None), progress):
            run_rule(step, key.fold(step.name), uses[step.x])
    return module


def describe_module(
    module: nn.Module, weights: Rule = xinit.xavier_uniform, *, rules: Rules | None = None
) -> str:
    """Check as `init_module` does, and return a table of what it would do.

    Nothing is allocated or written, and the model may be on the meta device.
    """
    return table(_plan_module(module, weights, rules))


def _plan_module(module: nn.Module, weights: Rule, rules: Rules | None) -> ModelPlan:
    found = slots_of(module)
    parameters = {(id(use.layer), use.attribute): slot.parameter for slot, uses in found for use in uses}
    for slot, uses in found:
        _, layer, attribute = uses[0]
        if isinstance(layer, NORMS):
            slot.default = _NORM_DEFAULTS.get(attribute)
            if attribute in STATISTICS:
                own = (parameters.get((id(layer), name)) for name in ("weight", "bias"))
                slot.statistic_of = tuple(parameter for parameter in own if parameter)
        _refuse_unfillable(slot, uses)
    slots = [slot for slot, _ in found]
    set_defaults(slots, weights)
    return plan_model(slots, rules, in_place=True)


def _refuse_unfillable(slot: Slot, uses: list[Use]) -> None:
    if nn.parameter.is_lazy(slot.x):
        slot.only_keep = "it is lazy and has no shape yet; run one forward pass first"
    elif any(is_parametrized(use.layer, use.attribute) for use in uses):
        slot.only_keep = (
            "it is parametrized; parametrize after initializing, use xinit.torch.build, or give it xinit.keep"
        )


def no_batches(x: Any, *, rng: Any) -> Any:
    return torch.zeros_like(x)


_NORM_DEFAULTS: dict[str, Rule] = {
    "weight": xinit.ones,
    "running_mean": xinit.zeros,
    "running_var": xinit.ones,
    "num_batches_tracked": no_batches,
}
