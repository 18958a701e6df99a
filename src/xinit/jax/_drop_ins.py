"""`jax.nn.initializers` on xinit's sampler, with JAX's names, signatures and meanings."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.nn.initializers import Initializer

import xinit
from xinit._backends.jax_rescaled import stretch
from xinit._spec.arguments import Shape, sizes
from xinit._spec.layout import Layout, Roles, roles_from_axes
from xinit._spec.libraries import is_traced

Axis = int | Sequence[int]


class _Init:
    """An xinit initializer with JAX's calling convention. `layout` may depend on the shape."""

    def __init__(self, form: Callable[..., Any], layout: Any, dtype: Any, factor: Any = None) -> None:
        self.form, self.layout, self.dtype, self.factor = form, layout, dtype, factor

    def __call__(self, key: Any, shape: Sequence[int], dtype: Any = None, out_sharding: Any = None) -> Any:
        dtype = jax.dtypes.canonicalize_dtype(
            next(each for each in (dtype, self.dtype, float) if each is not None)
        )
        shape = sizes("shape", shape)
        layout = self.layout(shape) if callable(self.layout) else self.layout
        x = self.form(shape, rng=key, layout=layout, xp=jax.numpy, dtype=dtype, device=out_sharding)
        return x if self.factor is None else stretch(x, self.factor)


def initializer(fn: Callable[..., Any], layout: str | Layout = "...io", **params: Any) -> Initializer:
    """Make any xinit initializer a ``kernel_init``.

    Examples
    --------
    >>> init = xinit.jax.initializer(xinit.kaiming_normal, gain="gelu")
    >>> init(jax.random.key(0), (3, 3, 16, 32)).shape
    (3, 3, 16, 32)
    """
    if not callable(fn):
        raise TypeError(f"fn must be an initializer such as xinit.xavier_uniform, got fn={fn!r}")
    bound = getattr(fn, "keywords", {}) | params
    if "rng" in bound:
        raise TypeError("do not bind rng: the key comes from the layer that calls the initializer")
    return _Init(partial(fn, **params), bound.get("layout", layout), bound.get("dtype"))


def uniform(scale: Any = 0.01, dtype: Any = None) -> Initializer:
    """Draw from U[0, scale)."""
    high, factor = _split(scale)
    return _Init(partial(xinit.uniform, high=high), None, dtype, factor)


def normal(stddev: Any = 0.01, dtype: Any = None) -> Initializer:
    """Draw from N(0, stddev²)."""
    return truncated_normal(stddev, dtype, -np.inf, np.inf)


def truncated_normal(
    stddev: Any = 0.01, dtype: Any = None, lower: float = -2.0, upper: float = 2.0
) -> Initializer:
    """Draw from N(0, stddev²) cut to ``stddev * [lower, upper]``, with no correction of the variance."""
    std, factor = _split(stddev)
    return _Init(partial(xinit.truncated_normal, std=std, sigmas=(lower, upper)), None, dtype, factor)


def variance_scaling(
    scale: Any,
    mode: str,
    distribution: str,
    in_axis: Axis = -2,
    out_axis: Axis = -1,
    batch_axis: Axis = (),
    dtype: Any = None,
) -> Initializer:
    """Draw with variance ``scale / fan``, as `xinit.variance_scaling` does."""
    scale, factor = (1.0, scale**0.5) if _is_array(scale) else (scale, None)
    form = partial(xinit.variance_scaling, scale=scale, mode=mode, distribution=distribution)
    return _Init(
        form, partial(roles_from_axes, inputs=in_axis, outputs=out_axis, stack=batch_axis), dtype, factor
    )


def _preset(name: str, scale: float, mode: str, distribution: str) -> Callable[..., Initializer]:
    def preset(
        in_axis: Axis = -2, out_axis: Axis = -1, batch_axis: Axis = (), dtype: Any = None
    ) -> Initializer:
        return variance_scaling(scale, mode, distribution, in_axis, out_axis, batch_axis, dtype)

    preset.__name__ = preset.__qualname__ = name
    preset.__doc__ = f"Return ``variance_scaling({scale}, {mode!r}, {distribution!r})``."
    return preset


glorot_uniform = xavier_uniform = _preset("glorot_uniform", 1.0, "fan_avg", "uniform")
glorot_normal = xavier_normal = _preset("glorot_normal", 1.0, "fan_avg", "truncated_normal")
he_uniform = kaiming_uniform = _preset("he_uniform", 2.0, "fan_in", "uniform")
he_normal = kaiming_normal = _preset("he_normal", 2.0, "fan_in", "truncated_normal")
lecun_uniform = _preset("lecun_uniform", 1.0, "fan_in", "uniform")
lecun_normal = _preset("lecun_normal", 1.0, "fan_in", "truncated_normal")


def orthogonal(scale: Any = 1.0, column_axis: int = -1, dtype: Any = None) -> Initializer:
    """Draw a semi-orthogonal matrix, whose rows are all axes but `column_axis`."""
    gain, factor = _split(scale)
    return _Init(partial(xinit.orthogonal, gain=gain), partial(_matrix_layout, column_axis), dtype, factor)


def delta_orthogonal(scale: Any = 1.0, column_axis: int = -1, dtype: Any = None) -> Initializer:
    """Draw a kernel that is orthogonal at its center and zero elsewhere.

    As in JAX, the channels are the last two axes whatever `column_axis` is.
    """
    gain, factor = _split(scale)
    return _Init(partial(xinit.delta_orthogonal, gain=gain), _widening_kernel_layout, dtype, factor)


def _is_array(scale: Any) -> bool:
    return is_traced(scale) or np.ndim(scale) > 0


def _split(scale: Any) -> tuple[Any, Any]:
    """Return the scale to draw with, and the factor for afterwards if it is traced, an array or negative.

    JAX's initializers take all three, and multiply in the weight's own dtype.
    """
    return (1.0, scale) if _is_array(scale) or scale < 0 else (scale, None)


def _matrix_layout(column_axis: int, shape: Shape) -> Roles:
    if len(shape) < 2:
        raise ValueError(f"an orthogonal weight needs at least 2 axes, got shape {shape}")
    return roles_from_axes(shape, inputs=(), outputs=column_axis)


def _widening_kernel_layout(shape: Shape) -> str:
    if not 3 <= len(shape) <= 5 or shape[-2] > shape[-1]:
        raise ValueError(
            f"delta_orthogonal needs 3 to 5 axes and no more inputs than outputs, got shape {shape}"
        )
    return "...io"
