"""Observes the layers of a linen module."""

import uuid
from collections.abc import Hashable, Mapping
from typing import Any

import jax
from flax import linen
from flax.core import DenyList

from xinit._check.calls import Call, Hook, Matrix, Weight


class Observer:
    def __init__(self, model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.is_bound = model.scope is not None
        if self.is_bound:
            model, variables = model.unbind()
            args = (variables, *args)
        if not args or not isinstance(args[0], Mapping) or "params" not in args[0]:
            raise TypeError("a linen module needs what its init returned: pass (model, variables, batch)")
        self.model, self.variables, self.args, self.kwargs = model, args[0], args[1:], kwargs
        self.weights = [
            Weight(_name(path), x, _name(path), is_buffer=path[0].key != "params")
            for path, x in jax.tree.leaves_with_path(linen.unbox(self.variables))
        ]

    def run(self, hook: Hook) -> Any:
        # `linen.jit` caches by this filter, so a new name in it keeps hooked and plain traces apart.
        mutable = DenyList(("params", uuid.uuid4().hex))
        options = {"rngs": {"params": jax.random.key(0)}} | self.kwargs | {"mutable": mutable}
        with linen.intercept_methods(_Interceptor(hook)):
            outputs, _ = self.model.apply(self.variables, *self.args, **options)
        return outputs

    def scaled(self, factors: Mapping[Hashable, float]) -> Any:
        def scale(path: Any, x: Any) -> Any:
            return _times(x, factors[_name(path)]) if _name(path) in factors else x

        variables = jax.tree.map_with_path(
            scale, self.variables, is_leaf=lambda x: isinstance(x, linen.meta.AxisMetadata)
        )
        return self.model.bind(variables) if self.is_bound else variables


class _Interceptor:
    """Hands the hook each call of a module that calls no other."""

    def __init__(self, hook: Hook) -> None:
        self.hook, self.calls, self.is_paused = hook, 0, False

    def __call__(self, method: Any, args: Any, kwargs: Any, context: Any) -> Any:
        layer = context.module
        if self.is_paused or context.method_name != "__call__":
            return method(*args, **kwargs)
        calls = self.calls = self.calls + 1
        if isinstance(layer, linen.RNN | linen.Bidirectional):
            outputs = self._unobserved(method, *args, **kwargs)
        else:
            outputs = method(*args, **kwargs)
        if self.calls > calls:
            return outputs

        def rerun(factor: float) -> Any:
            params = {**layer.variables["params"]}
            params["kernel"] = _times(params["kernel"], factor)
            return self._unobserved(
                layer.clone().apply, {**layer.variables, "params": params}, *args, **kwargs
            )

        name = ".".join(layer.path)
        key = ".".join([*layer.path, "kernel"])
        matrix = Matrix(key, rerun) if layer.has_variable("params", "kernel") else None
        return self.hook(Call(name, type(layer).__name__, (args, kwargs), outputs, matrix))

    def _unobserved(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        self.is_paused = True
        outputs = function(*args, **kwargs)
        self.is_paused = False
        return outputs


def _name(path: Any) -> str:
    """Name a variable without its collection."""
    return str(jax.tree_util.keystr(path[1:], simple=True, separator="."))


def _times(variable: Any, factor: float) -> Any:
    """Scale an array, which may be boxed with its partitioning."""
    return jax.tree.map(lambda x: x * factor, variable)
