"""Whole models in Flax NNX, Flax linen and Equinox."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import jax

import xinit
from xinit._models.layered import keyed_steps, plan_layers
from xinit._models.report import table
from xinit._models.rules import Own, Rule, Rules
from xinit._models.steps import Step, model_key
from xinit._rng.key import Rng
from xinit._upstream.jax import is_eager
from xinit.jax._walker import Walker


def init_module(
    model: Any,
    weights: Rule = xinit.xavier_uniform,
    *,
    rules: Rules | None = None,
    rng: Rng,
    inputs: Sequence[Any] | None = None,
    progress: bool = False,
    verbose: bool = False,
    **keywords: Any,
) -> Any:
    """Return a new NNX or Equinox model, or for a linen module what ``model.init`` would return.

    Unless a rule matches them, matrices and kernels get `weights`, with the layout of their layer;
    biases get zeros; embeddings get N(0, 1), or `weights` if one is also the output layer; and
    normalization layers start afresh. Each weight has the values of its twin in PyTorch.

    Parameters
    ----------
    model
        It may be abstract. For Equinox it may be the pair that ``make_with_state`` returns.
    rules
        Maps globs over dotted names, or `xinit.where` selectors, to rules. The first match wins.
    inputs, **keywords
        For a linen module, what ``model.init`` takes after its key. Arrays may be abstract.
    progress
        Show a progress bar.
    verbose
        Print the table of `describe_module`.

    Examples
    --------
    >>> from flax import nnx
    >>> abstract = nnx.eval_shape(lambda: nnx.Conv(32, 32, (3, 3), feature_group_count=32, rngs=nnx.Rngs(0)))
    >>> model = xinit.jax.init_module(abstract, xinit.kaiming_normal, rng=0, verbose=True)
    name    shape          layout     rule            fans    std
    bias    (32,)          -          zeros           -       0
    kernel  (3, 3, 1, 32)  ...io ×32  kaiming_normal  (9, 9)  0.4714
    """
    walker = _walker(model, inputs, keywords)
    plan = plan_layers(walker.found, weights, rules)
    _require_devices(plan.steps)
    if verbose:
        print(table(plan))
    key, new, own = model_key(plan.steps, rng), {}, []
    for step, step_key in keyed_steps(walker.found, plan.steps, key, progress):
        if isinstance(step.rule, Own):
            own.append(step.name)
        else:
            new[step.name] = step.create(step_key)
    return walker.rebuild(new, own, key)


def describe_module(
    model: Any,
    weights: Rule = xinit.xavier_uniform,
    *,
    rules: Rules | None = None,
    inputs: Sequence[Any] | None = None,
    **keywords: Any,
) -> str:
    """Check as `init_module` does, and return a table of what it would do. Nothing is allocated."""
    return table(plan_layers(_walker(model, inputs, keywords).found, weights, rules))


def _walker(model: Any, inputs: Any, keywords: Mapping[str, Any]) -> Walker:
    """Import only the framework that `model` is written in."""
    if _is_module_of("flax.linen", model):
        from xinit.jax._linen import LinenWalker

        return LinenWalker(model, inputs, keywords)
    if keywords:
        raise TypeError(f"unexpected argument {min(keywords)!r}; only a linen module takes further ones")
    if _is_module_of("flax.nnx", model):
        from xinit.jax._nnx import NnxWalker

        return NnxWalker(model)
    parts = jax.tree.leaves(model, lambda node: _is_module_of("equinox", node))
    if any(_is_module_of("equinox", part) for part in parts):
        from xinit.jax._equinox import EquinoxWalker

        return EquinoxWalker(model)
    raise TypeError(
        f"expected a module of Flax NNX, Flax linen or Equinox, got a {type(model).__name__}; "
        "for a tree of arrays use xinit.init_tree"
    )


def _require_devices(steps: Sequence[Step]) -> None:
    """Refuse a model from `eval_shape`, which forgets the devices of a mesh, outside that mesh."""
    if is_eager() and jax.sharding.get_abstract_mesh().empty:
        for step in steps:
            if isinstance(
                getattr(getattr(step.x, "sharding", None), "mesh", None), jax.sharding.AbstractMesh
            ):
                raise ValueError(
                    f"{step.name} is sharded over a mesh; call init_module inside jax.set_mesh(mesh)"
                )


def _is_module_of(framework: str, node: Any) -> bool:
    return framework in sys.modules and isinstance(node, sys.modules[framework].Module)
