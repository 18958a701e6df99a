"""What the walkers of NNX, linen and Equinox have in common."""

from collections.abc import Mapping
from typing import Any, Protocol

import jax
from jax.sharding import NamedSharding

from xinit._backends import backend_of
from xinit._models.containers import map_leaves
from xinit._models.layered import Layered
from xinit._models.tied_output import is_used_as_output
from xinit._rng.key import Key


class Walker(Protocol):
    found: Layered

    def rebuild(self, new: dict[str, Any], own: list[str], key: Key) -> Any:
        """Return the model with the `new` arrays, by name, and run the rule of those that are its `own`."""


def arrays_in(tree: Any) -> dict[str, Any]:
    """Return the arrays of a pytree by their dotted names."""
    leaves: dict[str, Any] = {}
    map_leaves(tree, leaves.setdefault)
    return {name: x for name, x in leaves.items() if backend_of(x)}


def with_arrays(tree: Any, new: Mapping[str, Any]) -> Any:
    return map_leaves(tree, lambda name, x: new.get(name, x))


def split_name(name: str, layers: Mapping[str, Any]) -> tuple[str, str]:
    """Return the path of the innermost layer that holds `name`, and the rest of the name."""
    path = name.rpartition(".")[0]
    while path and path not in layers:
        path = path.rpartition(".")[0]
    return path, name.removeprefix(f"{path}.")


def has_tied_output(layers: Mapping[str, Any], embedding: type, table: str) -> bool:
    return any(
        is_used_as_output(path.rpartition(".")[2], table, list(layers.values()))
        for path, layer in layers.items()
        if isinstance(layer, embedding)
    )


def annotated(x: Any, spec: Any, mesh: Any) -> Any:
    """Return an abstract array with the sharding of Flax's annotation, on its own mesh or the current one."""
    mesh = jax.sharding.get_abstract_mesh() if mesh is None else mesh
    if mesh.empty or mesh.manual_axes:
        return x
    return jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=NamedSharding(mesh, spec))
