"""The random initializers of `keras.initializers` on xinit's sampler.

Each inherits its signature, attributes, errors and config from its namesake, and replaces only the draw.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import initializers

import xinit
from xinit._spec.arguments import Shape
from xinit._spec.layout import Roles, roles_from_axes
from xinit.keras._tensors import draw, saveable


class _DropIn:
    seed: Any

    def _draw(self, form: Callable[..., Any], shape: Sequence[int], dtype: Any, **params: Any) -> Any:
        seed = self.seed % 2**64 if isinstance(self.seed, int) else self.seed  # Keras takes negative ones
        return draw(form, shape, dtype, seed, **params)

    def _normal(self, form: Callable[..., Any], shape: Sequence[int], dtype: Any, mean: Any, std: Any) -> Any:
        if _are_numbers(mean, std):
            return self._draw(form, shape, dtype, mean=mean, std=abs(std))
        return _stretched(self._draw(form, shape, dtype), std, mean)


@saveable
class RandomNormal(_DropIn, initializers.RandomNormal):  # type: ignore[misc]
    """Draw from N(mean, stddev²)."""

    def __call__(self, shape: Sequence[int], dtype: Any = None) -> Any:
        return self._normal(xinit.normal, shape, dtype, self.mean, self.stddev)


@saveable
class TruncatedNormal(_DropIn, initializers.TruncatedNormal):  # type: ignore[misc]
    """Draw from N(mean, stddev²) cut at two `stddev`, with no correction of the variance."""

    def __call__(self, shape: Sequence[int], dtype: Any = None) -> Any:
        return self._normal(xinit.truncated_normal, shape, dtype, self.mean, self.stddev)


@saveable
class RandomUniform(_DropIn, initializers.RandomUniform):  # type: ignore[misc]
    """Draw from U[minval, maxval)."""

    def __call__(self, shape: Sequence[int], dtype: Any = None) -> Any:
        low, high = self.minval, self.maxval
        if _are_numbers(low, high) and low <= high:
            return self._draw(xinit.uniform, shape, dtype, low=low, high=high)
        return _stretched(self._draw(xinit.uniform, shape, dtype), keras.ops.subtract(high, low), low)


@saveable
class Orthogonal(_DropIn, initializers.Orthogonal):  # type: ignore[misc]
    """Draw a semi-orthogonal matrix, whose rows are all axes but the last."""

    def __call__(self, shape: Sequence[int], dtype: Any = None) -> Any:
        if len(shape) < 2:
            raise ValueError(f"an orthogonal weight must be at least two-dimensional, got shape={shape}")
        if _are_numbers(self.gain) and self.gain >= 0:
            return self._draw(xinit.orthogonal, shape, dtype, layout="...io", gain=self.gain)
        return _stretched(self._draw(xinit.orthogonal, shape, dtype, layout="...io"), self.gain, 0)


@saveable
class VarianceScaling(_DropIn, initializers.VarianceScaling):  # type: ignore[misc]
    """Draw with variance ``scale / fan``. Both fans of a vector are its length."""

    def __call__(self, shape: Sequence[int], dtype: Any = None) -> Any:
        return self._draw(variance_scaling_of(self, tuple(shape)), shape, dtype)


@saveable
class GlorotUniform(initializers.GlorotUniform, VarianceScaling):  # type: ignore[misc]
    """Draw from U(-a, a) with ``a = sqrt(6 / (fan_in + fan_out))``."""


@saveable
class GlorotNormal(initializers.GlorotNormal, VarianceScaling):  # type: ignore[misc]
    """Draw from a cut normal with variance ``2 / (fan_in + fan_out)``."""


@saveable
class HeUniform(initializers.HeUniform, VarianceScaling):  # type: ignore[misc]
    """Draw from U(-a, a) with ``a = sqrt(6 / fan_in)``."""


@saveable
class HeNormal(initializers.HeNormal, VarianceScaling):  # type: ignore[misc]
    """Draw from a cut normal with variance ``2 / fan_in``."""


@saveable
class LecunUniform(initializers.LecunUniform, VarianceScaling):  # type: ignore[misc]
    """Draw from U(-a, a) with ``a = sqrt(3 / fan_in)``."""


@saveable
class LecunNormal(initializers.LecunNormal, VarianceScaling):  # type: ignore[misc]
    """Draw from a cut normal with variance ``1 / fan_in``."""


def get(identifier: Any) -> Any:
    """Look up a name or a config as ``keras.initializers.get`` does, and return the drop-in for it."""
    found = initializers.get(identifier)
    drop_in = keras.saving.get_registered_object(f"xinit>{type(found).__name__}")
    if found is identifier or drop_in is None or not issubclass(drop_in, type(found)):
        return found
    return drop_in.from_config(found.get_config())


def variance_scaling_of(initializer: Any, shape: Shape) -> partial[Any]:
    """Return the call of xinit's that a ``VarianceScaling`` stands for."""
    if initializer.input_axes is not None and initializer.output_axes is not None:
        # An axis that is named in neither fan is a stack here, and not a receptive field.
        axes = roles_from_axes(shape, initializer.input_axes, initializer.output_axes).axes.replace("r", "b")
    else:
        axes = "...io" if len(shape) > 1 else "r" * len(shape)
    return partial(
        xinit.variance_scaling,
        scale=initializer.scale,
        mode=initializer.mode,
        distribution=initializer.distribution.removeprefix("untruncated_"),
        layout=Roles(axes),
    )


def _are_numbers(*values: Any) -> bool:
    return all(isinstance(value, int | float | np.number) for value in values)


def _stretched(x: Any, factor: Any, offset: Any) -> Any:
    """Apply parameters that xinit's initializers do not take, such as a mean for each channel."""
    return x * keras.ops.cast(factor, x.dtype) + keras.ops.cast(offset, x.dtype)
