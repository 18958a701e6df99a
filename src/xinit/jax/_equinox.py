"""The walker for Equinox."""

from typing import Any

import equinox as eqx
import jax

from xinit._models.held import BUFFER, OTHER
from xinit._models.layered import Layered, Use, dotted
from xinit._rng.key import Key
from xinit._upstream.equinox import is_shared_node, with_state_inside
from xinit.jax._equinox_layers import from_weight, held_by
from xinit.jax._walker import arrays_in, has_tied_output, split_name, with_arrays


class EquinoxWalker:
    def __init__(self, model: Any) -> None:
        # `make_with_state` moves the running statistics out of their layers.
        self.has_state = isinstance(model, tuple) and len(model) == 2 and isinstance(model[1], eqx.nn.State)
        self.model = with_state_inside(*model) if self.has_state else model
        layers = _layers(self.model)
        uses = [_use(name, x, layers) for name, x in arrays_in(self.model).items()]
        is_tied = _shares_a_table(layers) or has_tied_output(layers, eqx.nn.Embedding, "weight")
        self.found = Layered([[use] for use in uses], is_tied)

    def rebuild(self, new: dict[str, Any], own: list[str], key: Key) -> Any:
        model = with_arrays(self.model, new)
        if derived := [use for (use,) in self.found.arrays if use.name in own]:
            layers = _layers(model)
            arrays = {
                use.name: from_weight(layers[use.path], use.attribute, key.fold(use.path)) for use in derived
            }
            model = with_arrays(model, arrays)
        return (eqx.nn.delete_init_state(model), eqx.nn.State(model)) if self.has_state else model


def _layers(node: Any, path: str = "") -> dict[str, Any]:
    """Return every module in a pytree by its path."""

    def is_layer(child: Any) -> bool:
        return (
            child is not node and isinstance(child, eqx.Module) and not isinstance(child, eqx.nn.StateIndex)
        )

    layers = {path: node}
    for keys, child in jax.tree.leaves_with_path(node, is_layer):
        if is_layer(child):
            layers |= _layers(child, dotted(path, jax.tree_util.keystr(keys, simple=True, separator=".")))
    return layers


def _use(name: str, x: Any, layers: dict[str, Any]) -> Use:
    path, attribute = split_name(name, layers)
    is_state = isinstance(getattr(layers[path], attribute.partition(".")[0], None), eqx.nn.StateIndex)
    held = held_by(layers[path], attribute) or (BUFFER if is_state else OTHER)
    return Use(path, attribute, layers[path], x, held, is_abstract=isinstance(x, jax.ShapeDtypeStruct))


def _shares_a_table(layers: dict[str, Any]) -> bool:
    """Say whether ``Shared`` makes one weight of an embedding and a linear layer, in either direction."""
    tables = [layer for layer in layers.values() if isinstance(layer, eqx.nn.Embedding)]
    linears = [layer for layer in layers.values() if isinstance(layer, eqx.nn.Linear)]
    return any(
        (table.num_embeddings, table.embedding_size) == (linear.out_features, linear.in_features)
        and is_shared_node(table.weight) != is_shared_node(linear.weight)
        for table in tables
        for linear in linears
    )
