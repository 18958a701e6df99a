"""Whole PyTorch models, in place."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

import torch
from torch import nn

import xinit
from xinit._backends import backend_of
from xinit._backends.torch import Torch
from xinit._models.report import table
from xinit._models.rules import Rule, Rules, Step, keep, plan_step, with_keys
from xinit._spec.dtypes import is_floating
from xinit._spec.shard import Box
from xinit.torch._layers import (
    EMBEDDINGS,
    NORMS,
    default_rule,
    is_parametrized,
    layout_of,
    named_layers,
    reset_parameters,
)

Module = TypeVar("Module", bound=nn.Module)


class Use(NamedTuple):
    """One of the places where a model holds a tensor."""

    name: str
    layer: Any
    attribute: str


class Work(NamedTuple):
    steps: list[Step]
    resets: list[tuple[Any, list[Any]]]  # normalization layers, each with the tensors to keep
    padding: list[tuple[Any, int]]  # embeddings, each with its padding row
    left_alone: list[str]


def init_module(
    module: Module,
    weights: Rule = xinit.xavier_uniform,
    *,
    rules: Mapping[str, Rule] | None = None,
    rng: Any = None,
    progress: bool = False,
    verbose: bool = False,
) -> Module:
    """Initialize every parameter of `module` in place, the one named `name` with ``Key(rng).fold(name)``.

    Unless a rule matches them, matrices and kernels get `weights`, with layout and groups read from
    their layer; their biases get zeros; embeddings get N(0, 1); and normalization layers reset themselves.
    Any other parameter is an error. `rules`, `progress` and `verbose` are as in `xinit.init_tree`.

    Examples
    --------
    >>> model = torch.nn.Sequential(torch.nn.Conv2d(32, 32, 3, groups=32), torch.nn.BatchNorm2d(32))
    >>> model = xinit.torch.init_module(model, xinit.kaiming_normal, rng=0, verbose=True)
    name      shape          rule              fans    std
    0.weight  (32, 1, 3, 3)  kaiming_normal    (9, 9)  0.4714
    0.bias    (32,)          zeros             -       0
    1.weight  (32,)          reset_parameters  -       -
    1.bias    (32,)          reset_parameters  -       -
    """
    work = _plan(module, weights, rules, dry_run=False)
    if verbose:
        print(table(work.steps, work.left_alone))
    steps = [step for step in work.steps if step.rule not in (keep, reset_parameters)]
    # Only the user's functions can still fail, so they go first.
    steps.sort(key=lambda step: step.job is not None)
    with torch.no_grad():
        for step, key in with_keys(steps, rng, progress):
            if step.job:
                step.job.fill(step.x, key)
            else:
                step.x.copy_(torch.as_tensor(step.call(step.x.detach(), key), device=step.x.device))
        for layer, tensors in work.resets:
            saved = [tensor.clone() for tensor in tensors]
            layer.reset_parameters()
            for tensor, values in zip(tensors, saved, strict=True):
                tensor.copy_(values)
        for x, row in work.padding:
            _zero_row(x, row)
    return module


def describe_module(
    module: nn.Module, weights: Rule = xinit.xavier_uniform, *, rules: Mapping[str, Rule] | None = None
) -> str:
    """Check as `init_module` does, and return a table of what it would do.

    Nothing is allocated or written, and the model may be on the meta device.
    """
    work = _plan(module, weights, rules, dry_run=True)
    return table(work.steps, work.left_alone)


def _plan(module: nn.Module, weights: Rule, patterns: Mapping[str, Rule] | None, *, dry_run: bool) -> Work:
    if not isinstance(module, nn.Module):
        raise TypeError(
            f"expected a torch.nn.Module, got a {type(module).__name__}; for a dict use xinit.init_tree"
        )
    rules, work = Rules({} if patterns is None else patterns), Work([], [], [], [])
    for x, uses in _uses(module, "_parameters").items():
        with rules.checking(uses[0].name):
            rule = rules.match([use.name for use in uses], only_keep=not is_floating(x))
            if not is_floating(x):
                work.left_alone.append(uses[0].name)
                continue
            if x.is_meta and not dry_run:
                raise ValueError("it is on the meta device; call module.to_empty(device=...) first")
            work.steps.append(step := _step(x, uses, rule, weights))
            tables = (use for use in uses if isinstance(use.layer, EMBEDDINGS) and use.attribute == "weight")
            rows = (use.layer.padding_idx for use in tables)
            work.padding.extend((x, row) for row in rows if row is not None and step.rule is not keep)
    _plan_resets(module, rules, work)
    rules.finish()
    return work


def _plan_resets(module: nn.Module, rules: Rules, work: Work) -> None:
    """Add the normalization layers to reset, and the buffers that no reset covers."""
    given = {step.x: step.rule for step in work.steps}
    for x, uses in _uses(module, "_buffers").items():
        layer = uses[0].layer
        own = [given.get(parameter) is keep for parameter in layer.parameters(recurse=False)]
        is_kept = any(own) and all(own)
        is_statistic = isinstance(layer, NORMS) and uses[0].attribute.startswith(("running_", "num_batches"))
        # Statistics belong with the weights that they were gathered for.
        if rules.match([use.name for use in uses], only_keep=True) or is_kept or not is_statistic:
            work.left_alone.append(uses[0].name)
        else:
            given[x] = reset_parameters

    for layer in module.modules():
        if isinstance(layer, NORMS):
            tensors = [*layer.parameters(), *layer.buffers()]
            others = [tensor for tensor in tensors if given.get(tensor) is not reset_parameters]
            if len(others) < len(tensors):
                work.resets.append((layer, others))


def _uses(module: nn.Module, kind: str) -> dict[Any, list[Use]]:
    found: dict[Any, list[Use]] = {}
    for prefix, layer in named_layers(module):
        for attribute, x in getattr(layer, kind).items():
            if x is not None:
                found.setdefault(x, []).append(Use(prefix + attribute, layer, attribute))
    return found


def _step(x: Any, uses: list[Use], rule: Rule | None, weights: Rule) -> Step:
    name, layer, attribute = uses[0]
    if nn.parameter.is_lazy(x):
        raise ValueError("it is lazy and has no shape yet; run one forward pass first")
    if rule is not keep and any(is_parametrized(use.layer, use.attribute) for use in uses):
        raise ValueError("it is parametrized; parametrize after initializing, or give this name xinit.keep")
    rule = default_rule(layer, attribute, weights) if rule is None else rule
    if rule is None:
        raise ValueError(f"there is no default for {attribute!r} of a {type(layer).__name__}; give it a rule")
    return plan_step(name, x, rule, layout_of(layer, attribute), in_place=True)


def _zero_row(x: Any, row: int) -> None:
    backend = backend_of(x)
    assert isinstance(backend, Torch)
    for local, box in backend.pieces(x, Box.of(tuple(x.shape))):
        local[box.cut(0, row, row + 1).index_in(box)] = 0
