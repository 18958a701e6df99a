"""Plans for calls in which JAX traces a scale, a mean, a bound or a constant."""

import inspect
import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient

from xinit._api.schemes import Weight
from xinit._backends.base import Backend
from xinit._backends.jax_rescaled import Rescaled
from xinit._plans import Plan
from xinit._plans.elementwise import Draw
from xinit._plans.sparse import Sparse
from xinit._spec.arguments import real
from xinit._spec.dtypes import DType
from xinit._spec.libraries import is_traced
from xinit._spec.shard import Box

# The arguments that may be traced, and what stands in for each in the plan at unit scale.
_UNIT = {"gain": 1.0, "scale": 1.0, "std": 1.0, "mean": 0.0, "low": -1.0, "high": 1.0, "value": 1.0}


def traced_plan(
    scheme: Callable[..., Plan], backend: Backend, weight: Weight, box: Box, /, *args: Any, **params: Any
) -> Plan:
    if backend.xp is not jnp:
        raise TypeError(
            f"a traced argument can only make JAX arrays, not {backend.xp.__name__} arrays; "
            "pass a Python number, or use xp=jax.numpy"
        )
    call = inspect.signature(scheme).bind(weight._replace(dtype=weight.dtype.wide), *args, **params)
    call.apply_defaults()
    names = [name for name in call.arguments if name in _UNIT]
    numbers = {name: _number(name, call.arguments[name], weight.dtype) for name in names}
    unit = scheme(**call.arguments | {name: _UNIT[name] for name in names})

    bounds: tuple[Any, Any] | None
    if "low" in numbers:
        low, high = numbers["low"], numbers["high"]
        factor, offset = high / 2 - low / 2, low / 2 + high / 2
        bounds = _half_open(low, high, weight.dtype)
    else:
        offset = numbers.pop("mean", None)
        [(name, factor)] = numbers.items()
        factor = jnp.sqrt(factor) if name == "scale" else factor
        bounds = _bounds(unit, box, factor, 0.0 if offset is None else offset)
    if offset is not None and weight.dtype.is_complex:
        offset = offset.astype(unit.dtype.name) * (1 + 1j)
    return Rescaled(weight.dtype, unit.axes, unit, factor, offset, bounds, isinstance(unit, Sparse))


def _number(name: str, value: Any, dtype: DType) -> Any:
    """Return a JAX scalar. Of a traced one, only the shape and dtype can be checked."""
    if not is_traced(value):
        return jnp.asarray(real(name, value, signed=name != "std"), dtype.working)
    may_be_complex = name == "value" and dtype.is_complex
    if value.shape or (jnp.iscomplexobj(value) and not may_be_complex):
        raise TypeError(
            f"{name} must be one real number, got a traced {value.dtype} array of shape {value.shape}; "
            "to try several, use jax.vmap"
        )
    return value.astype(dtype.name if may_be_complex else dtype.working)


def _half_open(low: Any, high: Any, dtype: DType) -> tuple[Any, Any]:
    # The second term is for a bound of zero, since XLA flushes the number just below that.
    below = jnp.minimum(jnp.nextafter(stop_gradient(high), -math.inf), high - dtype.wide.tiny)
    return jnp.minimum(low, high), jnp.maximum(low, below)


def _bounds(unit: Plan, box: Box, factor: Any, offset: Any) -> tuple[Any, Any] | None:
    """Return the least and the greatest value, in a shape that broadcasts to `box`."""
    if not isinstance(unit, Draw):
        return None
    ends = np.array([(each.low, each.high) for each in unit.distributions], unit.dtype.working).T
    if (abs(ends) == unit.dtype.max).all():  # an uncut normal
        return None
    group: Any = 0
    if unit.axes is not None and len(unit.distributions) > 1:
        stops = [groups.stop for groups in unit.axes.groups]
        group = np.searchsorted(stops, box.indices(unit.axes.grouped), side="right")
    first, second = (jnp.asarray(end[group]) * factor + offset for end in ends)
    return jnp.minimum(first, second), jnp.maximum(first, second)
