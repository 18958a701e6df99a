"""Walks the containers that hold a model, and names what is in them."""

import copy
import sys
from collections import deque
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

from xinit._backends import backend_of
from xinit._spec.dtypes import is_floating

WRAPPERS = ("_orig_mod", "_checkpoint_wrapped_module")
_DDP_PREFIX = "module."

Path = tuple[Any, ...]


def without_wrappers(name: str) -> str:
    return ".".join(part for part in name.split(".") if part not in WRAPPERS)


def map_leaves(tree: Any, function: Callable[[str, Any], Any]) -> Any:
    """Rebuild `tree` with `function(name, leaf)` in place of each leaf."""
    is_ddp_state = isinstance(tree, dict) and all(_name((key,)).startswith(_DDP_PREFIX) for key in tree)
    return _Walk(function, _DDP_PREFIX if is_ddp_state else "").rebuild(tree, ())


class _Walk:
    def __init__(self, function: Callable[[str, Any], Any], prefix_to_drop: str) -> None:
        self.function, self.prefix_to_drop = function, prefix_to_drop
        # NNX ties by identity. Holding each original keeps its id from being reused.
        self.nnx_nodes: dict[int, tuple[Any, Any]] = {}

    def rebuild(self, node: Any, path: Path) -> Any:
        if isinstance(node, dict):
            result = copy.copy(node)
            for key, child in node.items():  # not `update`, with which an MLX module changes the original
                result[key] = self.rebuild(child, (*path, key))
            return result
        if isinstance(node, tuple) and hasattr(node, "_fields"):
            fields = zip(node._fields, node, strict=True)
            return type(node)(*(self.rebuild(child, (*path, field)) for field, child in fields))
        if isinstance(node, list | tuple):
            return type(node)([self.rebuild(child, (*path, n)) for n, child in enumerate(node)])
        if _is_pytree_node(node):
            return self._rebuild_pytree_node(node, path)
        return self.function(_name(path).removeprefix(self.prefix_to_drop), node)

    def _rebuild_pytree_node(self, node: Any, path: Path) -> Any:
        if id(node) in self.nnx_nodes:
            return self.nnx_nodes[id(node)][1]
        tree_util = sys.modules["jax"].tree_util
        children, structure = tree_util.tree_flatten_with_path(node, is_leaf=lambda child: child is not node)
        rebuilt = []
        for key, child in children:
            child_path = path if _is_flax_box(node) else (*path, tree_util.keystr(key, simple=True))
            rebuilt.append(self.rebuild(child, child_path))
        result = structure.unflatten(rebuilt)
        if any(base.__module__.startswith("flax.nnx") for base in type(node).__mro__):
            self.nnx_nodes[id(node)] = node, result
        return result


def _is_pytree_node(node: Any) -> bool:
    jax = sys.modules.get("jax")  # until it is imported, nothing can be registered with it
    return jax is not None and not jax.tree_util.all_leaves([node])


def _is_flax_box(node: Any) -> bool:
    """Say whether this is one of Flax's wrappers around a single array, which are no part of its name."""
    nnx, linen = sys.modules.get("flax.nnx"), sys.modules.get("flax.core.meta")
    return bool((nnx and isinstance(node, nnx.Variable)) or (linen and isinstance(node, linen.AxisMetadata)))


def _name(path: Path) -> str:
    parts = (_name(key) if isinstance(key, tuple) else str(key) for key in path)
    return without_wrappers(".".join(parts))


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
        elif isinstance(node, Mapping):
            pending.extend(node.values())
        elif isinstance(node, list | tuple | deque):
            pending.extend(node)
        else:
            pending.extend(getattr(node, "__dict__", {}).values())
    return False
