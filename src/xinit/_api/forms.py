"""The pure and the in-place form of an initializer, both made from its scheme."""

import inspect
from collections.abc import Callable
from typing import Any

from xinit._api.docstrings import docstring
from xinit._api.jobs import Scheme, destination, prepare
from xinit._api.mistakes import refuse_loose_sizes, refuse_variable
from xinit._backends import backend_class, backend_of, is_array
from xinit._rng.key import Rng
from xinit._spec.implied import implied_layout
from xinit._spec.layout import Layout
from xinit._spec.libraries import default_layout_of, is_traced
from xinit._spec.shard import Shard

Initializer = Callable[..., Any]

SCHEMES: dict[Initializer, Scheme] = {}
_OVERRIDES = frozenset({"xp", "dtype", "device"})


def both_forms(scheme: Scheme) -> tuple[Initializer, Initializer]:
    def pure(
        x: Any,
        *args: Any,
        rng: Rng = None,
        layout: str | Layout | None = None,
        shard: Shard | None = None,
        xp: Any = None,
        dtype: Any = None,
        device: Any = None,
        **params: Any,
    ) -> Any:
        if not is_array(x):
            refuse_variable(scheme, x)
            refuse_loose_sizes(scheme, x, *args)
            if xp is None and any(map(is_traced, (*args, *params.values()))):
                xp = backend_class("jax").xp
        backend, shape, dtype = destination(x, rng, xp, dtype, device)
        if layout is None:
            layout = implied_layout(shape, default_layout_of(x))  # whatever `xp` is
        job = prepare(scheme, backend, shape, dtype, args, params, layout, shard)
        return job.create(rng)

    def in_place(
        x: Any,
        *args: Any,
        rng: Rng = None,
        layout: str | Layout | None = None,
        shard: Shard | None = None,
        **params: Any,
    ) -> Any:
        backend = backend_of(x)
        if backend is None:
            refuse_variable(scheme, x)
            raise TypeError(
                f"{scheme.__name__}_ fills an array in place, but got a {type(x).__name__}; "
                f"for a shape use {scheme.__name__}"
            )
        if params and not _OVERRIDES.isdisjoint(params):
            override = min(_OVERRIDES.intersection(params))
            raise TypeError(f"{scheme.__name__}_ fills x as it is; for {override}= use {scheme.__name__}")
        backend.require_writable(x)
        prepare(scheme, backend, x.shape, backend.dtype_of(x), args, params, layout, shard).fill(x, rng)
        return x

    return _publish(pure, scheme, scheme.__name__), _publish(in_place, scheme, scheme.__name__ + "_")


def _publish(form: Initializer, scheme: Scheme, name: str) -> Initializer:
    """Give a form the name, signature and docstring that `help` and `pickle` look for."""
    x, _, *keywords, _ = inspect.signature(form).parameters.values()
    _, *own = inspect.signature(scheme).parameters.values()
    form.__signature__ = inspect.Signature([x, *own, *keywords])  # type: ignore[attr-defined]
    form.__name__ = form.__qualname__ = name
    form.__module__ = "xinit"
    form.__doc__ = docstring(scheme, inspect.signature(form), in_place=name.endswith("_"))
    SCHEMES[form] = scheme
    return form
