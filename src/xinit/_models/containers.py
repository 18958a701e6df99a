"""Walks the containers that hold a model, and names what is in them."""

import copy
import sys
from collections import deque
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

from xinit._backends import backend_of
from xinit._spec.dtypes import is_floating

_WRAPPERS = ("_orig_mod", "_checkpoint_wrapped_module")
_FLAX_BOXES = ("Variable", "AxisMetadata")

Path = tuple[Any, ...]


def without_wrappers(name: str) -> str:
    return ".".join(part for part in name.split(".") if part not in _WRAPPERS)


def map_leaves(tree: Any, function: Callable[[str, Any], Any]) -> Any:
    """Rebuild `tree` with `function(name, leaf)` in place of each leaf."""
    is_ddp_state = isinstance(tree, dict) and all(_name((key,)).startswith("module.") for key in tree)
    shared: dict[int, tuple[Any, Any]] = {}  # holding the original keeps its id from being reused

    def walk(node: Any, path: Path) -> Any:
        if isinstance(node, dict):
            result = copy.copy(node)
            result.update({key: walk(child, (*path, key)) for key, child in node.items()})
            return result
        if isinstance(node, list | tuple):
            keys = getattr(node, "_fields", range(len(node)))
            children = [walk(child, (*path, key)) for key, child in zip(keys, node, strict=True)]
            return getattr(node, "_make", type(node))(children)
        if id(node) in shared:
            return shared[id(node)][1]
        if jax := sys.modules.get("jax"):  # else nothing can be registered with it
            children, structure = jax.tree_util.tree_flatten_with_path(node, lambda child: child is not node)
            if not (len(children) == 1 and children[0][1] is node):
                flax = [base for base in type(node).__mro__ if base.__module__.startswith("flax.")]
                is_box = any(base.__name__ in _FLAX_BOXES for base in flax)
                result = structure.unflatten(
                    walk(child, path if is_box else (*path, jax.tree_util.keystr(key, simple=True)))
                    for key, child in children
                )
                if any(base.__module__.startswith("flax.nnx") for base in flax):  # NNX ties by identity
                    shared[id(node)] = node, result
                return result
        return function(_name(path).removeprefix("module." * is_ddp_state), node)

    return walk(tree, ())


def _name(path: Path) -> str:
    return without_wrappers(".".join(_name(key) if isinstance(key, tuple) else str(key) for key in path))


def holds_weights(leaf: Any) -> bool:
    """Say whether there is a floating-point array somewhere inside an object that is no known container."""
    pending, seen = [leaf], {}
    while pending:
        node = pending.pop()
        if id(node) in seen or isinstance(node, type | ModuleType):
            continue
        seen[id(node)] = node
        if backend_of(node):
            if is_floating(node):
                return True
        elif isinstance(node, Mapping | list | tuple | deque):
            pending.extend(node.values() if isinstance(node, Mapping) else node)
        else:
            pending.extend(getattr(node, "__dict__", {}).values())
    return False
