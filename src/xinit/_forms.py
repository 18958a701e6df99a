"""The pure and the in-place form of an initializer, both made from its scheme."""

import inspect
from collections.abc import Callable
from typing import Any

from xinit._backends import backend_of, default_layout_of
from xinit._jobs import Scheme, destination, prepare
from xinit._layout import Layout
from xinit._shard import Shard

Initializer = Callable[..., Any]

SCHEMES: dict[Initializer, Scheme] = {}

_PURE = """Returns a new array like `x`, which is an array (never read), a ``jax.ShapeDtypeStruct``
or a shape. `xp`, `dtype` and `device` override what `x` implies."""
_IN_PLACE = "Fills `x` in place and returns it."


def both_forms(scheme: Scheme) -> tuple[Initializer, Initializer]:
    def pure(
        x: Any,
        *args: Any,
        rng: Any = None,
        layout: str | Layout | None = None,
        shard: Shard | None = None,
        xp: Any = None,
        dtype: Any = None,
        device: Any = None,
        **params: Any,
    ) -> Any:
        layout = default_layout_of(x) if layout is None else layout  # whatever `xp` is
        job = prepare(scheme, *destination(x, rng, xp, dtype, device), args, params, layout, shard)
        return job.create(rng)

    def in_place(
        x: Any,
        *args: Any,
        rng: Any = None,
        layout: str | Layout | None = None,
        shard: Shard | None = None,
        **params: Any,
    ) -> Any:
        backend = backend_of(x)
        if backend is None:
            raise TypeError(
                f"{scheme.__name__}_ fills an array in place, but got a {type(x).__name__}; "
                f"for a shape use {scheme.__name__}"
            )
        if params and (overrides := params.keys() & {"xp", "dtype", "device"}):
            raise TypeError(
                f"{scheme.__name__}_ fills x as it is; for {min(overrides)}= use {scheme.__name__}"
            )
        backend.require_writable(x)
        prepare(scheme, backend, x.shape, backend.dtype_of(x), args, params, layout, shard).write(x, rng)
        return x

    return _publish(pure, scheme, "", _PURE), _publish(in_place, scheme, "_", _IN_PLACE)


def _publish(form: Initializer, scheme: Scheme, suffix: str, usage: str) -> Initializer:
    """Give a form the name, signature and docstring that `help` and `pickle` look for."""
    x, _, *keywords, _ = inspect.signature(form).parameters.values()
    _, *own = inspect.signature(scheme).parameters.values()
    form.__signature__ = inspect.Signature([x, *own, *keywords])  # type: ignore[attr-defined]
    form.__name__ = form.__qualname__ = scheme.__name__ + suffix
    form.__module__ = "xinit"
    form.__doc__ = f"{inspect.getdoc(scheme)}\n\n{usage}"
    SCHEMES[form] = scheme
    return form
