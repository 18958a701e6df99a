"""Private and unstable parts of Equinox."""

from typing import Any

import equinox as eqx
import jax
from equinox.nn._shared import SharedNode


def is_shared_node(x: Any) -> bool:
    """Say whether `x` is the gap that ``Shared`` leaves where a weight is tied to another."""
    return isinstance(x, SharedNode)


def with_state_inside(model: Any, state: Any) -> Any:
    """Undo ``make_with_state``: return `model` with each part of `state` back in its ``StateIndex``."""

    def is_index(node: Any) -> bool:
        return isinstance(node, eqx.nn.StateIndex)

    def restored(node: Any) -> Any:
        return eqx.tree_at(lambda index: index.init, node, state.get(node)) if is_index(node) else node

    return jax.tree.map(restored, model, is_leaf=is_index)
