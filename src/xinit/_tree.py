"""Whole models that are nested containers of arrays."""

import copy
import sys
from collections.abc import Callable, Mapping
from typing import Any

from xinit._backends import backend_of
from xinit._report import table
from xinit._rules import Rule, Rules, Step, is_floating, keep, plan_step, with_keys, without_wrappers

_FLAX_BOXES = ("Variable", "AxisMetadata")


def init_tree(
    tree: Any, rules: Mapping[str, Rule], *, rng: Any, progress: bool = False, verbose: bool = False
) -> Any:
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
    return _map_arrays(tree, new.get)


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
        with rules.checking(name):
            if name in seen:
                raise ValueError("two leaves have this name, so they would get one key; rename one")
            seen.add(name)
            rule = rules.match([name], only_keep=not is_floating(x))
            if not is_floating(x):
                others.append(name)
            elif rule is None:
                raise ValueError("no rule matches it; add one, or xinit.keep")
            elif rule is keep and (type(x).__name__ == "ShapeDtypeStruct" or getattr(x, "is_meta", False)):
                raise ValueError("it is abstract, so it has no values to keep; give it an initializer")
            else:
                steps.append(plan_step(name, x, rule))
        return x

    _map_arrays(tree, visit)
    rules.finish()
    return steps, others


def _map_arrays(node: Any, function: Callable[[str, Any], Any], path: tuple[str, ...] = ()) -> Any:
    """Rebuild a tree with `function(name, x)` in place of each array."""

    def mapped(key: Any, child: Any) -> Any:
        return _map_arrays(child, function, (*path, str(key)))

    if isinstance(node, dict):
        result = copy.copy(node)
        result.update({key: mapped(key, child) for key, child in node.items()})
        return result
    if isinstance(node, tuple) and hasattr(node, "_fields"):
        return type(node)(*map(mapped, node._fields, node))
    if isinstance(node, list | tuple):
        return type(node)(map(mapped, range(len(node)), node))
    is_box = any(
        base.__module__.startswith("flax.") and base.__name__ in _FLAX_BOXES for base in type(node).__mro__
    )
    if jax := sys.modules.get("jax"):  # else nothing can be registered with it
        tree_util = jax.tree_util
        children, structure = tree_util.tree_flatten_with_path(node, lambda child: child is not node)
        if not (len(children) == 1 and children[0][1] is node):
            return structure.unflatten(
                _map_arrays(child, function, path)
                if is_box
                else mapped(tree_util.keystr(key, simple=True), child)
                for key, child in children
            )
    return function(_name(path), node) if backend_of(node) else node


def _name(path: tuple[str, ...]) -> str:
    name = without_wrappers(".".join(path))
    # The flat state dict of a DistributedDataParallel.
    return name.removeprefix("module.") if path and "." in path[0] else name
