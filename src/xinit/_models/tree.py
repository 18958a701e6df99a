"""Whole models that are nested containers of arrays."""

from collections.abc import Mapping
from typing import Any, TypeVar

from xinit._backends import backend_of
from xinit._models.containers import holds_weights, map_leaves
from xinit._models.report import table
from xinit._models.rules import Rule, Rules, Step, keep, plan_step, with_keys
from xinit._rng.key import Rng
from xinit._spec.dtypes import is_floating

Tree = TypeVar("Tree")


def init_tree(
    tree: Tree, rules: Mapping[str, Rule], *, rng: Rng, progress: bool = False, verbose: bool = False
) -> Tree:
    """Return a tree like `tree`, in which the leaf `name` is drawn with ``Key(rng).fold(name)``.

    Parameters
    ----------
    tree
        Nested dicts, lists and tuples, or any JAX pytree, concrete or from ``jax.eval_shape``.
        Leaves that are not floating-point arrays pass through.
    rules
        Maps globs over dotted names to ``xinit.keep``, an initializer, a ``functools.partial`` of
        one, or any ``f(x, *, rng) -> array``. The first match wins.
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
    steps, others = _plan(tree, rules)
    if verbose:
        print(table(steps, others))
    new = {
        step.name: step.job.create(key) if step.job else step.call(step.x, key)
        for step, key in with_keys([step for step in steps if step.rule is not keep], rng, progress)
    }
    result: Tree = map_leaves(tree, lambda name, x: new.get(name, x) if backend_of(x) else x)
    return result


def describe_tree(tree: Any, rules: Mapping[str, Rule]) -> str:
    """Check `rules` as `init_tree` does, and return a table of what it would do. Nothing is allocated.

    Examples
    --------
    >>> print(xinit.describe_tree({"w": np.empty((6, 2))}, {"w": xinit.xavier_normal}))
    name  shape   rule           fans    std
    w     (6, 2)  xavier_normal  (2, 6)  0.5
    """
    return table(*_plan(tree, rules))


def _plan(tree: Any, patterns: Mapping[str, Rule]) -> tuple[list[Step], list[str]]:
    """Return a step for each floating-point array, and the names of the other arrays."""
    rules, steps, others, seen = Rules(patterns), [], [], set()

    def visit(name: str, x: Any) -> Any:
        is_array = backend_of(x) is not None
        if not (is_array or holds_weights(x)):
            return x
        is_weight = is_array and is_floating(x)
        with rules.checking(name or "the tree"):
            if name in seen:
                raise ValueError("two leaves have this name, so they would get one key; rename one")
            seen.add(name)
            rule = rules.match([name], only_keep=is_array and not is_weight)
            if not is_array and rule is not keep:
                raise TypeError(
                    f"a {type(x).__name__} holds arrays but is not a dict, list, tuple or pytree; "
                    "convert it, give it xinit.keep, or for a PyTorch module use xinit.torch.init_module"
                )
            if not is_weight:
                others.append(name)
            elif rule is None:
                raise ValueError("no rule matches it; add one, or xinit.keep")
            elif rule is keep and (type(x).__name__ == "ShapeDtypeStruct" or getattr(x, "is_meta", False)):
                raise ValueError("it is abstract, so it has no values to keep; give it an initializer")
            else:
                steps.append(plan_step(name, x, rule))
        return x

    map_leaves(tree, visit)
    rules.finish()
    return steps, others
