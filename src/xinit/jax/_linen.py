"""The walker for Flax linen, which traces `init` to see the layers."""

import itertools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from flax import traverse_util

from xinit._models.held import Held
from xinit._models.layered import Layered, Use, dotted
from xinit._rng.key import Key
from xinit._upstream.flax import annotation_of, is_multiplied
from xinit.jax._linen_layers import KNOWN, OWN, held_by
from xinit.jax._walker import annotated, arrays_in, split_name, with_arrays

_TRACES = itertools.count()


class LinenWalker:
    def __init__(self, model: Any, inputs: Any, keywords: Mapping[str, Any]) -> None:
        if not isinstance(inputs, tuple | list):
            raise TypeError(
                "a linen module has no weights until it sees an example, so it needs inputs=(x,): "
                f"a tuple of what model.init takes after its key, not a {type(inputs).__name__}"
            )
        self.layers: dict[str, Any] = {"": model}
        self.held: dict[str, Held] = {}

        def init(key: Any) -> Any:
            args, kwargs = jax.tree.map(_with_values, (inputs, dict(keywords)))
            # The second stream keeps `nn.jit` from reusing a trace that no interceptor saw.
            with nn.intercept_methods(self._record):
                return model.init({"params": key, f"xinit{next(_TRACES)}": key}, *args, **kwargs)

        self.init = jax.jit(init)
        traced = self.init.trace(jax.eval_shape(lambda: jax.random.key(0, impl="threefry2x32")))
        self.variables = traced.out_info
        self.names: dict[str, str] = {}  # from the name in rules to the one that starts with a collection
        uses, outputs = self._uses(), list(arrays_in(self.variables))
        tables = [outputs.index(self.names[use.name]) for use in uses if use.held.role == "embedding"]
        self.found = Layered([[use] for use in uses], is_multiplied(traced.jaxpr, tables))

    def rebuild(self, new: dict[str, Any], own: list[str], key: Key) -> Any:
        arrays = {self.names[name]: x for name, x in new.items()}
        # A weight that is kept has no values but those of `init` either.
        if rest := {self.names[use.name]: use.x for (use,) in self.found.arrays if use.name not in new}:

            def own_values(jax_key: Any) -> dict[str, Any]:
                values = arrays_in(self.init(jax_key))  # XLA drops the forward pass and the other weights
                return {name: _placed(values[name], x.sharding) for name, x in rest.items()}

            arrays |= jax.jit(own_values)(key.to_jax())
        return with_arrays(self.variables, arrays)

    def _record(self, call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        """Note each layer from within, where the axes that `scan` and `vmap` add do not show."""
        result, layer = call(*args, **kwargs), context.module
        if layer.scope is None:
            return result
        path = dotted(*layer.path)
        self.layers.setdefault(path, layer)
        if isinstance(layer, KNOWN) and context.method_name in ("setup", "__call__"):
            equation = kwargs.get("einsum_str", args[1] if len(args) > 1 else None)
            for collection, variables in layer.variables.items():
                for name, x in arrays_in(variables).items():
                    if held := held_by(layer, name, x.shape, equation):
                        self.held.setdefault(dotted(collection, path, name), held)
        return result

    def _uses(self) -> list[Use]:
        flat = traverse_util.flatten_dict(self.variables)
        uses = []
        for (collection, *parts), box in sorted(flat.items(), key=lambda item: item[0][0] != "params"):
            for inner, x in arrays_in(box).items():
                name = dotted(*parts, inner)
                full_name = dotted(collection, name)
                path, attribute = split_name(name, self.layers)
                if name in self.names:  # another collection has the same name
                    attribute = dotted(collection, attribute)
                held = self.held.get(full_name)
                if held is None or (held.axes and held.layout(x.shape) is None):
                    held = Held("other" if collection == "params" else "buffer", OWN)
                uses.append(Use(path, attribute, self.layers[path], _abstract(x, box), held))
                self.names[uses[-1].name] = full_name
        return uses


def _with_values(x: Any) -> Any:
    return jnp.zeros(x.shape, x.dtype, device=x.sharding) if isinstance(x, jax.ShapeDtypeStruct) else x


def _abstract(x: Any, box: Any) -> Any:
    """Keep only a sharding that the model asks for, so that `out_shardings` can decide the rest."""
    if not any(getattr(x.sharding, "spec", ())):
        x = jax.ShapeDtypeStruct(x.shape, x.dtype)
    return annotated(x, *annotation) if (annotation := annotation_of(box)) else x


def _placed(x: Any, sharding: Any) -> Any:
    return x if sharding is None else jax.lax.with_sharding_constraint(x, sharding)
