"""Weights whose scale is traced: drawn at unit scale, and then stretched and moved.

A plan is static under jit, so it cannot hold a traced number while it is compiled.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from xinit._backends.jax_sharding import elementwise
from xinit._plans import Plan
from xinit._plans.primitives import Builder
from xinit._spec.dtypes import DType
from xinit._spec.shard import Box
from xinit._stream.sampler import RawKey


@dataclass(frozen=True, eq=False)
class Rescaled(Plan):
    """`unit * factor + offset`, rounded once to `dtype`."""

    unit: Plan
    factor: Any
    offset: Any
    bounds: tuple[Any, Any] | None  # these hold after the rounding
    has_exact_zeros: bool  # and so does the count of zeros

    # Tracers cannot be compared, so no two such plans are equal.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    @property
    def is_random(self) -> bool:
        return self.unit.is_random

    def build(self, builder: Builder, box: Box, key: RawKey) -> Any:
        return self.rescale(self.unit.build(builder, box, key))

    def rescale(self, unit: Any) -> Any:
        function = partial(_rescale, self.dtype, self.has_exact_zeros)  # holds no tracer, which could leak
        return elementwise(function, unit, self.factor, self.offset, self.bounds)


def _rescale(dtype: DType, has_exact_zeros: bool, unit: Any, factor: Any, offset: Any, bounds: Any) -> Any:
    wide = stretch(unit, factor) if offset is None else stretch(unit, factor) + offset
    x = wide.astype(dtype.name)
    if has_exact_zeros and dtype.name == "float16":  # no other dtype can round a draw to zero
        return jnp.where((jnp.abs(wide) <= dtype.tiny / 2) & (wide != 0), dtype.tiny, x)
    if bounds is None:
        return x
    if dtype.is_complex:
        return jax.lax.complex(_clip(x.real, *bounds), _clip(x.imag, *bounds))
    return _clip(x, *bounds)


def stretch(unit: Any, factor: Any) -> Any:
    """Multiply in the dtype of `unit`."""
    return unit * jnp.asarray(factor, unit.dtype)


@jax.custom_jvp  # type: ignore[untyped-decorator]
def _clip(x: Any, low: Any, high: Any) -> Any:
    """Undo any rounding that took `x` out of [low, high]."""
    low, high = _inwards(low, x.dtype, jnp.inf), _inwards(high, x.dtype, -jnp.inf)
    return jnp.maximum(jnp.minimum(x, high), low)


_clip.defjvps(lambda tangent, *_: tangent, None, None)  # rounding has no part in a gradient


def _inwards(bound: Any, dtype: Any, direction: float) -> Any:
    """Round `bound` to `dtype`, towards an infinite `direction`."""
    nearest = jax.lax.optimization_barrier(bound.astype(dtype))  # or XLA may skip the rounding
    is_outside = (jnp.less if direction > 0 else jnp.greater)(nearest.astype(bound.dtype), bound)
    return jnp.where(is_outside, jnp.nextafter(nearest, jnp.asarray(direction, dtype)), nearest)
