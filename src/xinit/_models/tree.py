"""Whole models that are nested containers of arrays."""

from typing import Any, TypeVar

from xinit._backends import backend_of
from xinit._models.containers import holds_weights, map_leaves
from xinit._models.parameter import Parameter, fans_of
from xinit._models.planner import ModelPlan, Slot, plan_model
from xinit._models.report import table
from xinit._models.rules import Rules
from xinit._models.steps import model_key, to_run
from xinit._rng.key import Rng
from xinit._spec.arguments import Shape
from xinit._spec.dtypes import is_floating
from xinit._spec.layout import Layout

Tree = TypeVar("Tree")


def init_tree(tree: Tree, rules: Rules, *, rng: Rng, progress: bool = False, verbose: bool = False) -> Tree:
    """Return a tree like `tree`, in which the leaf `name` is drawn with ``Key(rng).fold(name)``.

    Parameters
    ----------
    tree
        Nested dicts, lists and tuples, or any JAX pytree, concrete or from ``jax.eval_shape``.
        Leaves that are not floating-point arrays pass through.
    rules
        Maps globs over dotted names, or `where` selectors, to ``xinit.keep``, an initializer, a
        ``functools.partial`` of one, `per_parameter`, or any ``f(x, *, rng) -> array``. The first match wins.
    rng
        Any kind of seed, key or generator.
    progress
        Show a progress bar.
    verbose
        Print the table of `describe_tree`.

    Examples
    --------
    >>> layer = {"kernel": np.empty((784, 512)), "bias": np.empty(512)}
    >>> params = xinit.init_tree({"dense": layer}, {"*.bias": xinit.zeros, "*": xinit.xavier_uniform}, rng=0)
    >>> round(float(params["dense"]["kernel"].std()), 3)
    0.039
    """
    plan = _plan_tree(tree, rules)
    if verbose:
        print(table(plan))
    key = model_key(plan.steps, rng)
    new = {step.name: step.create(key.fold(step.name)) for step in to_run(plan.steps, progress)}
    result: Tree = map_leaves(tree, lambda name, x: new.get(name, x) if backend_of(x) else x)
    return result


def describe_tree(tree: Any, rules: Rules) -> str:
    """Check `rules` as `init_tree` does, and return a table of what it would do. Nothing is allocated.

    Examples
    --------
    >>> print(xinit.describe_tree({"w": np.empty((6, 2))}, {"w": xinit.xavier_normal}))
    name  shape   layout  rule           fans    std
    w     (6, 2)  oi      xavier_normal  (2, 6)  0.5
    """
    return table(_plan_tree(tree, rules))


def _plan_tree(tree: Any, rules: Rules) -> ModelPlan:
    slots: list[Slot] = []
    names: set[str] = set()

    def visit(name: str, x: Any) -> Any:
        if slot := _slot(name, x):
            if name in names:
                slot.only_keep = slot.no_keep = (
                    "two leaves have this name, so they would get one key; rename one"
                )
            slots.append(slot)
            names.add(name)
        return x

    map_leaves(tree, visit)
    return plan_model(slots, rules)


def _slot(name: str, x: Any) -> Slot | None:
    if backend := backend_of(x):
        shape = tuple(x.shape)
        layout = Layout(backend.default_layout) if backend.default_layout and len(shape) > 1 else None
        slot = Slot(x, Parameter(name, shape, x.dtype, layout=layout, fans=_fans(shape, layout)))
        if is_floating(x) and not backend.holds_values(x):
            slot.no_keep = "it is abstract, so it has no values to keep; give it an initializer"
        return slot
    if holds_weights(x):
        problem = (
            f"a {type(x).__name__} holds arrays but is not a dict, list, tuple or pytree; "
            "convert it, give it xinit.keep, or for a whole model use your framework's init_module"
        )
        return Slot(x, Parameter(name, (), None), only_keep=problem)
    return None


def _fans(shape: Shape, layout: Layout | None) -> tuple[int, int] | None:
    is_square = len(shape) == 2 and shape[0] == shape[1]
    return fans_of(shape, Layout("oi") if is_square else layout)
