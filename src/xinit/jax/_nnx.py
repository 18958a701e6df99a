"""The walker for Flax NNX."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx

from xinit._backends import backend_of
from xinit._models.held import BUFFER, OTHER
from xinit._models.layered import Layered, Use, dotted
from xinit._rng.key import Key
from xinit._upstream.flax import annotation_of, attributes_of
from xinit._upstream.jax import is_eager
from xinit.jax._nnx_layers import held_by
from xinit.jax._walker import annotated, arrays_in, has_tied_output, split_name, with_arrays


class NnxWalker:
    def __init__(self, model: Any) -> None:
        self.model = model
        self.layers: dict[str, Any] = {}
        self.streams: dict[str, Any] = {}  # the keys and counters of `nnx.Rngs`
        self.arrays: dict[Any, list[Use]] = {}
        self.bare: list[Use] = []  # arrays that are in no variable
        self._visit(model, "", ())
        self.found = Layered(list(self.arrays.values()), has_tied_output(self.layers, nnx.Embed, "embedding"))

    def rebuild(self, new: dict[str, Any], own: list[str], key: Key) -> Any:
        # NNX lists a shared variable under only one of its names, which need not be the first.
        arrays = {
            use.name: new[uses[0].name] for uses in self.found.arrays if uses[0].name in new for use in uses
        }
        for name, variable in self.streams.items():
            if isinstance(jax.tree.leaves(variable)[0], jax.ShapeDtypeStruct):
                arrays[name] = _new_stream(variable, key.fold(name))
        structure, state = nnx.split(self.model)
        state = nnx.from_flat_state(with_arrays(dict(nnx.to_flat_state(state)), arrays))
        model = nnx.merge(structure, state)
        # An abstract array that is in no variable is not part of the state.
        missed = [use for use in self.bare if use.is_abstract and use.name in new]
        layers = NnxWalker(model).layers if missed else {}
        for use in missed:
            layer, name = layers[use.path], use.attribute.partition(".")[0]
            filled = with_arrays({name: getattr(layer, name)}, {use.attribute: new[use.name]})
            setattr(layer, name, nnx.data(filled[name]))
        return model

    def _visit(self, node: Any, path: str, ancestors: tuple[Any, ...]) -> None:
        if any(node is ancestor for ancestor in ancestors):
            return
        if isinstance(node, nnx.RngState):
            self.streams[path] = node
        elif isinstance(node, nnx.Variable):
            for inner, x in arrays_in(node).items():
                self.arrays.setdefault((id(node), inner), []).append(self._use(dotted(path, inner), x, node))
        elif backend_of(node):
            if isinstance(node, jax.core.Tracer) and is_eager():  # as `nnx.eval_shape` leaves it
                node = jax.ShapeDtypeStruct(node.shape, node.dtype)
            self.bare.append(self._use(path, node, None))
            self.arrays[path] = self.bare[-1:]
        else:
            if isinstance(node, nnx.Module):
                self.layers[path] = node
            for name, child in _children(node):
                self._visit(child, dotted(path, name), (*ancestors, node))

    def _use(self, name: str, x: Any, variable: Any) -> Use:
        path, attribute = split_name(name, self.layers)
        layer, parent = self.layers[path], self.layers[split_name(path, self.layers)[0]]
        held = held_by(layer, attribute, parent) or (OTHER if isinstance(variable, nnx.Param) else BUFFER)
        is_abstract = isinstance(x, jax.ShapeDtypeStruct)
        # Only a concrete array is sure to carry its sharding.
        is_unplaced = isinstance(x, jax.core.Tracer) or (is_abstract and x.sharding is None)
        if is_unplaced and (annotation := annotation_of(variable)):
            x = annotated(x, *annotation)
        return Use(path, attribute, layer, x, held, is_abstract=is_abstract)


def _children(node: Any) -> list[tuple[str, Any]]:
    """Return what a module or a container holds, by name."""
    if isinstance(node, nnx.Pytree | dict):
        held = node if isinstance(node, dict) else attributes_of(node)
        named = [(dotted(*key) if isinstance(key, tuple) else str(key), child) for key, child in held.items()]
        # Transformations forget the order of assignment, and the first name of a shared weight gives its key.
        return sorted(named, key=lambda item: item[0].zfill(9) if item[0].isdigit() else item[0])
    children = jax.tree.leaves_with_path(node, lambda child: child is not node)
    return [(jax.tree_util.keystr(keys, simple=True), child) for keys, child in children if keys]


def _new_stream(variable: Any, key: Key) -> Any:
    """Return a counter at zero, or fresh keys, of which a stack of layers has one for each."""
    [x] = jax.tree.leaves(variable)
    zeros = jnp.zeros(x.shape, x.dtype)
    if isinstance(variable, nnx.RngCount):
        return zeros
    words = jax.random.bits(key.to_jax(), jax.random.key_data(zeros).shape, jnp.uint32)
    if x.dtype == jnp.uint32:  # the older kind of key
        return words
    return jax.random.wrap_key_data(words, impl=jax.random.key_impl(zeros))
