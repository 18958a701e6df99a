"""Gains: the factor that makes up for what an activation does to the variance."""

import itertools
import math
import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xinit._backends import backend_class
from xinit._spec.arguments import choice, real
from xinit._spec.libraries import LIBRARIES

Activation = str | Callable[..., Any]
Gain = float | Activation
Samples = NDArray[np.float64]

_LINEAR = ("linear", "identity", *(f"conv{kind}{n}d" for kind in ("", "_transpose") for n in (1, 2, 3)))
_PYTORCH_GAINS = dict.fromkeys(_LINEAR, 1.0) | {
    "sigmoid": 1.0,
    "tanh": 5 / 3,
    "relu": math.sqrt(2),
    "selu": 0.75,
}
_CURVES: dict[str, Callable[..., Any]] = {
    "linear": lambda z: z,
    "sigmoid": lambda z: 1 / (1 + np.exp(-z)),
    "tanh": np.tanh,
    "relu": lambda z: np.maximum(z, 0),
    "leaky_relu": lambda z: np.maximum(z, 0.01 * z),
    "elu": lambda z, alpha=1.0: np.where(z > 0, z, alpha * np.expm1(z)),
    "selu": lambda z: 1.0507009873554805 * _CURVES["elu"](z, 1.6732632423543772),
    "gelu": lambda z: z * np.vectorize(math.erfc)(-z / math.sqrt(2)) / 2,
    "silu": lambda z: z / (1 + np.exp(-z)),
    "swish": lambda z: _CURVES["silu"](z),
    "mish": lambda z: z * np.tanh(np.logaddexp(z, 0)),
}
# Midpoints of equal cells on (-8, 8), all exact in float32.
_GRID = (np.arange(-4096, 4096) + 0.5) / 512


def calculate_gain(activation: Activation, param: float | None = None) -> float:
    """Return the gain for an activation, given by name or as a function from any library.

    PyTorch's names keep PyTorch's values. ``gelu``, ``silu`` (or ``swish``), ``mish``, ``elu`` and other
    functions get ``1 / sqrt(E[f(z)**2])`` for a standard normal z. A function that computes a named
    activation gets that name's gain. `param` is the slope of ``leaky_relu`` or the alpha of ``elu``.

    Examples
    --------
    >>> round(xinit.calculate_gain("gelu"), 4)
    1.5335
    >>> xinit.calculate_gain(np.tanh) == 5 / 3
    True
    """
    if callable(activation):
        if param is not None:
            raise ValueError(f"param={param!r} goes with a name; bind it into the function instead")
        outputs = _evaluate(activation)
        # The tolerance admits GELU's tanh approximation, which is JAX's default.
        names = (name for name in _CURVES if np.abs(outputs - _outputs(name)).max() < 1e-3)
        return next(map(calculate_gain, names), None) or _second_moment_gain(outputs)

    name = choice("activation", activation, _PYTORCH_GAINS | _CURVES)
    if name in _PYTORCH_GAINS:
        return _PYTORCH_GAINS[name]
    if name == "leaky_relu":
        slope = 0.01 if param is None else real("param", param)
        return math.sqrt(2 / (1 + slope * slope))
    if name == "elu" and param is not None:
        return _second_moment_gain(_CURVES[name](_GRID, real("param", param)))
    return _second_moment_gain(_outputs(name))


def as_gain(gain: Gain) -> float:
    return (
        calculate_gain(gain) if isinstance(gain, str) or callable(gain) else real("gain", gain, signed=False)
    )


@cache
def _outputs(name: str) -> Samples:
    return np.asarray(_CURVES[name](_GRID))


def _second_moment_gain(outputs: Samples) -> float:
    moment = np.average(outputs**2, weights=np.exp(-(_GRID**2) / 2))
    if not 0 < moment < math.inf:
        raise ValueError(f"the activation has E[f(z)**2] = {moment}, so it has no gain; pass a number")
    # Rounding hides the last float64 bits, in which libraries and platforms differ.
    return float(f"{moment**-0.5:.7g}")


def _evaluate_in(library: str, activation: Callable[..., Any], points: NDArray[Any]) -> Any:
    # The backend loads only now, so a library that is too old for it spoils just this attempt.
    return backend_class(library).evaluate(activation, points)


def _evaluate(activation: Callable[..., Any]) -> Samples:
    """Call the activation on each kind of array in use, then on floats, until it accepts one."""
    imported = [library for library in LIBRARIES if sys.modules.get(library)]
    attempts: list[Callable[..., Any]] = [partial(_evaluate_in, library) for library in imported]
    for xp in list(sys.modules.values()):
        if "__array_api_version__" in getattr(xp, "__dict__", ()):
            attempts.append(lambda function, points, xp=xp: np.from_dlpack(function(xp.asarray(points))))
    attempts.append(lambda function, points: [float(function(z)) for z in points.tolist()])
    failures = []
    for attempt, dtype in itertools.product(attempts, (np.float64, np.float32)):
        try:
            outputs, some = (
                np.array(attempt(activation, z.astype(dtype)), float) for z in (_GRID, _GRID[::7])
            )
            # Softmax and random activations fail this.
            if outputs.shape == _GRID.shape and np.allclose(outputs[::7], some, equal_nan=True):
                return outputs
        except Exception as error:  # each library has its own way to reject a foreign array
            failures.append(error)
    raise TypeError(
        f"gain {activation!r} is not a fixed elementwise function of one array; "
        "pass an activation (an instance, not a class), its name or a number"
    ) from (ExceptionGroup("what it raised", failures) if failures else None)
