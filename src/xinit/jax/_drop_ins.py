"""`jax.nn.initializers` on xinit's sampler, with JAX's names, signatures and meanings."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from jax.nn.initializers import Initializer

import xinit
from xinit._spec.arguments import Shape
from xinit._spec.layout import Layout, Roles, roles_from_axes
from xinit.jax._calling import ConstantInit, Init

Axis = int | Sequence[int]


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
    form, layout = partial(fn, **params), bound.get("layout", layout)
    name = getattr(form.func, "__name__", "initializer")
    return Init(name, form, bound.get("dtype"), layout, has_default_axes=layout == "...io")


def uniform(scale: Any = 0.01, dtype: Any = None) -> Initializer:
    """Draw from U[0, scale)."""
    return Init("uniform", partial(xinit.uniform, high=scale), dtype, scaled_by="high")


def normal(stddev: Any = 0.01, dtype: Any = None) -> Initializer:
    """Draw from N(0, stddev²)."""
    return Init("normal", partial(xinit.normal, std=stddev), dtype, scaled_by="std")


def truncated_normal(
    stddev: Any = 0.01, dtype: Any = None, lower: float = -2.0, upper: float = 2.0
) -> Initializer:
    """Draw from N(0, stddev²) cut to ``stddev * [lower, upper]``, with no correction of the variance."""
    form = partial(xinit.truncated_normal, std=stddev, sigmas=(lower, upper))
    return Init("truncated_normal", form, dtype, scaled_by="std")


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
    form = partial(xinit.variance_scaling, scale=scale, mode=mode, distribution=distribution)
    layout = partial(roles_from_axes, inputs=in_axis, outputs=out_axis, stack=batch_axis)
    has_default_axes = [np.ravel(axes).tolist() for axes in (in_axis, out_axis, batch_axis)] == [
        [-2],
        [-1],
        [],
    ]
    return Init("variance_scaling", form, dtype, layout, has_default_axes, scaled_by="scale")


def _preset(name: str, scale: float, mode: str, distribution: str) -> Callable[..., Initializer]:
    def preset(
        in_axis: Axis = -2, out_axis: Axis = -1, batch_axis: Axis = (), dtype: Any = None
    ) -> Initializer:
        init = variance_scaling(scale, mode, distribution, in_axis, out_axis, batch_axis, dtype)
        init.name = name
        return init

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
    form, layout = partial(xinit.orthogonal, gain=scale), partial(_matrix_layout, column_axis)
    return Init("orthogonal", form, dtype, layout, has_default_axes=column_axis == -1, scaled_by="gain")


def delta_orthogonal(scale: Any = 1.0, column_axis: int = -1, dtype: Any = None) -> Initializer:
    """Draw a kernel that is orthogonal at its center and zero elsewhere.

    As in JAX, the channels are the last two axes whatever `column_axis` is.
    """
    form = partial(xinit.delta_orthogonal, gain=scale)
    return Init("delta_orthogonal", form, dtype, _widening_kernel_layout, scaled_by="gain")


def constant(value: Any, dtype: Any = None) -> Initializer:
    """Set every element to `value`, which may be an array that broadcasts to the shape."""
    return ConstantInit(value, dtype)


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
