"""Initializers with JAX's calling convention, and what each means as a rule for a whole model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np

import xinit
from xinit._backends.jax_rescaled import stretch
from xinit._models.parameter import Parameter
from xinit._models.rules import Rule
from xinit._models.steps import TRANSLATORS
from xinit._spec.arguments import Shape, sizes
from xinit._spec.libraries import is_traced


@dataclass(eq=False, repr=False)
class Init:
    """An xinit initializer, called as ``init(key, shape, dtype)``."""

    name: str
    form: "partial[Any]"
    dtype: Any
    layout: Any = None  # or a function from the shape to it
    has_default_axes: bool = True
    scaled_by: str | None = None  # the keyword of `form` that may be traced, an array or negative

    @property
    def __name__(self) -> str:
        return self.name

    def __call__(self, key: Any, shape: Sequence[int], dtype: Any = None, out_sharding: Any = None) -> Any:
        dtype = jax.dtypes.canonicalize_dtype(
            next(each for each in (dtype, self.dtype, float) if each is not None)
        )
        shape = sizes("shape", shape)
        layout = self._layout_for(shape)
        draw = partial(
            self.form, shape, rng=key, layout=layout, xp=jax.numpy, dtype=dtype, device=out_sharding
        )
        if self.scaled_by is None:
            return draw()
        scale = self.form.keywords[self.scaled_by]
        is_variance = self.scaled_by == "scale"
        if is_traced(scale) or np.ndim(scale) > 0 or (scale < 0 and not is_variance):
            # As in JAX, the product is taken in the weight's own dtype.
            return stretch(draw(**{self.scaled_by: 1.0}), scale**0.5 if is_variance else scale)
        return draw()

    def as_rule(self, parameter: Parameter) -> Rule:
        """The weight's dtype wins, and so does its layer's layout, unless the user named axes."""
        params = {name: value for name, value in self.form.keywords.items() if name != "dtype"}
        if parameter.layout is None or not self.has_default_axes:
            params["layout"] = self._layout_for(parameter.shape)
        return partial(self.form.func, *self.form.args, **params)

    def _layout_for(self, shape: Shape) -> Any:
        return self.layout(shape) if callable(self.layout) else self.layout


@dataclass(eq=False)
class ConstantInit:
    """JAX's own, which draws nothing, in a form that shows its value to a rule."""

    value: Any
    dtype: Any
    __name__ = "constant"

    def __call__(self, key: Any, shape: Sequence[int], dtype: Any = None, out_sharding: Any = None) -> Any:
        return jax.nn.initializers.constant(self.value)(
            key, shape, self.dtype if dtype is None else dtype, out_sharding
        )

    def as_rule(self, parameter: Parameter) -> Rule:
        return partial(xinit.constant, value=self.value)


def _as_rule(rule: Callable[..., Any], x: Any, parameter: Parameter) -> Rule:
    init: Any = rule.func if isinstance(rule, partial) else rule
    translated: Rule = init.as_rule(parameter)
    return translated


TRANSLATORS[Init] = TRANSLATORS[ConstantInit] = _as_rule
TRANSLATORS[jax.nn.initializers.zeros] = lambda rule, x, parameter: xinit.zeros
TRANSLATORS[jax.nn.initializers.ones] = lambda rule, x, parameter: xinit.ones
