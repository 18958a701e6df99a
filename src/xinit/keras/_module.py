"""Whole Keras models, in place."""

import random
from dataclasses import replace
from typing import Any, TypeVar

import xinit
from xinit._models.layered import Layered, keyed_steps, slots_of
from xinit._models.planner import ModelPlan, plan_model
from xinit._models.report import table
from xinit._models.rules import Rule, Rules
from xinit._rng.key import Key, Rng
from xinit.keras._walker import array_of, walk

Model = TypeVar("Model")


def init_module(
    model: Model,
    weights: Rule = xinit.xavier_uniform,
    *,
    rules: Rules | None = None,
    rng: Rng = None,
    progress: bool = False,
    verbose: bool = False,
) -> Model:
    """Initialize every weight of a built model or layer in place, and return it.

    Unless a rule matches them, matrices and kernels get `weights`, with the layout of their layer;
    biases get zeros; embeddings get N(0, 1), or `weights` if one is also the output layer; and all
    other weights get their layer's own initializer. Each weight has the values of its twin in PyTorch.

    Parameters
    ----------
    rules
        Maps globs over dotted names, or `xinit.where` selectors, to rules. The first match wins.
    rng
        With None, the values follow ``keras.utils.set_random_seed``.
    progress
        Show a progress bar.
    verbose
        Print the table of `describe_module`.

    Examples
    --------
    >>> model = keras.Sequential([keras.Input((8, 8, 32)), keras.layers.DepthwiseConv2D(3, name="conv")])
    >>> model = xinit.keras.init_module(model, xinit.kaiming_normal, rng=0, verbose=True)
    name         shape          layout  rule            fans    std
    conv.kernel  (3, 3, 32, 1)  ...bo   kaiming_normal  (9, 9)  0.4714
    conv.bias    (32,)          -       zeros           -       0
    """
    found, variables = walk(model)
    plan = _plan(found, variables, weights, rules)
    if verbose:
        print(table(plan))
    key = Key(random.getrandbits(64) if rng is None else rng)
    # Only functions that are not xinit's can still fail, so they run before anything is written.
    steps = sorted(plan.steps, key=lambda step: step.job is not None)
    pending = []
    for step, step_key in keyed_steps(found, steps, key, progress):
        variable = variables[step.name]
        if step.job is None:
            pending.append((variable, step._replace(x=array_of(variable, with_values=True)).create(step_key)))
        else:
            variable.assign(step.create(step_key))
    for variable, values in pending:
        variable.assign(values)
    return model


def describe_module(model: Any, weights: Rule = xinit.xavier_uniform, *, rules: Rules | None = None) -> str:
    """Check as `init_module` does, and return a table of what it would do. Nothing is written."""
    return table(_plan(*walk(model), weights, rules))


def _plan(found: Layered, variables: dict[str, Any], weights: Rule, rules: Rules | None) -> ModelPlan:
    slots = slots_of(found, weights)
    has_slashes = any("/" in str(key) for key in rules or ())
    for slot in slots:
        if slot.parameter.name not in variables:
            slot.only_keep = "its layer is not built; call the model once first, or give it xinit.keep"
        elif has_slashes:
            slot.ties += (replace(slot.parameter, name=variables[slot.parameter.name].path),)
    return plan_model(slots, rules)
