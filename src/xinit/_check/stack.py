"""`check` and `calibrate` for a plain stack of matrices."""

import operator
import reprlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from array_api_compat import array_namespace, device

from xinit._api.gain import Activation
from xinit._check.activations import as_function, slope
from xinit._check.calls import Call, Matrix, Weight, first_signal
from xinit._check.lsuv import Calibrator
from xinit._check.record import Layer, Record, random_signs
from xinit._check.report import Report, report_on
from xinit._check.statistics import summarize, widened
from xinit._spec.layout import Layout, as_roles
from xinit._spec.libraries import default_layout_of, library_of

Stack = Sequence[Any] | Mapping[str, Any]
_ROWS = 256


def check(
    weights: Stack,
    batch: Any = None,
    *,
    activation: Activation = "linear",
    layout: str | Layout | None = None,
) -> Report:
    """Send a batch through a stack of matrices and a gradient back, and report on what becomes of them.

    Parameters
    ----------
    weights
        The matrices in order, from any array library, in a list or in a dict that names them.
    batch
        The inputs, with their features on the last axis. The default is 256 standard normal rows.
    activation
        What lies between the matrices: a name that `calculate_gain` knows, or an elementwise function.
    layout
        ``"oi"`` or ``"io"``. Only PyTorch tensors have a default.

    Examples
    --------
    >>> weights = [xinit.xavier_uniform((64, 64), rng=42) for _ in range(3)]
    >>> [problem.kind for problem in xinit.check(weights, activation="tanh", layout="oi").problems]
    ['duplicate']
    """
    matrices, x, function = _prepare(weights, batch, activation, layout)
    xp = array_namespace(x)
    layers, slopes = [], []
    with np.errstate(all="ignore"):
        for name, matrix in matrices.items():
            z = x @ matrix
            layers.append(Layer(name, "matrix", summarize(x), summarize(z)))
            if len(layers) < len(matrices):
                x = function(z)
                slopes.append(slope(function, z, x))
        gradient = xp.asarray(random_signs([z])[0].astype(np.float32), dtype=z.dtype, device=device(z))
        for layer, matrix in zip(reversed(layers), reversed(matrices.values()), strict=True):
            layer.gradient = summarize(gradient)
            if slopes:
                gradient = gradient @ matrix.T * slopes.pop()
    held = [Weight(name, _detached(weight), id(weight)) for name, weight in _named(weights).items()]
    return report_on(Record(layers, [layers[-1].output]), held)


def calibrate(
    weights: Stack,
    batch: Any = None,
    *,
    activation: Activation = "linear",
    layout: str | Layout | None = None,
) -> Any:
    """Return a new list or dict of the matrices, each rescaled so that its output has unit variance.

    The arguments are those of `check`. A zero matrix stays zero, and one that is used twice is scaled once.
    """
    matrices, x, function = _prepare(weights, batch, activation, layout)
    xp, named, calibrator = array_namespace(x), _named(weights), Calibrator()
    scaled = {}
    with np.errstate(all="ignore"):
        for name, weight in named.items():
            z, key = x @ matrices[name], id(weight)
            x = function(calibrator(Call(name, "matrix", x, z, Matrix(key, partial(operator.mul, z)))))
            scaled[key] = xp.astype(_detached(weight) * calibrator.factors[key], weight.dtype, copy=False)
    if isinstance(weights, Mapping):
        return {name: scaled[id(weight)] for name, weight in zip(weights, named.values(), strict=True)}
    return [scaled[id(weight)] for weight in named.values()]


def _prepare(
    weights: Stack, batch: Any, activation: Activation, layout: str | Layout | None
) -> tuple[dict[str, Any], Any, Callable[[Any], Any]]:
    """Return the matrices with their inputs first, the batch beside them, and the activation."""
    named = _named(weights)
    first = next(iter(named.values()))
    layout = default_layout_of(first) if layout is None else layout
    axes = None if layout is None else as_roles(layout).axes.replace("...", "")
    if axes not in ("oi", "io"):
        raise ValueError(f"pass layout='oi' for x @ w.T or layout='io' for x @ w, got layout={layout!r}")
    matrices = {name: widened(_detached(w.T if axes == "oi" else w)) for name, w in named.items()}

    xp, first = array_namespace(*matrices.values()), next(iter(matrices.values()))
    if batch is None:
        batch = np.random.default_rng(list(b"batch")).standard_normal((_ROWS, first.shape[0]), np.float32)
    x = xp.asarray(_detached(batch), dtype=first.dtype, device=device(first))
    width = x.shape[-1] if x.ndim and 0 not in x.shape else 0
    for name, matrix in matrices.items():
        if matrix.shape[0] != width:
            raise ValueError(
                f"with layout {axes!r}, matrix {name} takes {matrix.shape[0]} features but gets {width}; "
                "check the layout, the order of the matrices and the shape of the batch"
            )
        width = matrix.shape[1]
    return matrices, x, as_function(activation, xp)


def _named(weights: Stack) -> dict[str, Any]:
    if not isinstance(weights, Sequence | Mapping) or not weights:
        raise TypeError(
            f"expected a non-empty list or dict of matrices, got {reprlib.repr(weights)}; "
            "for a model use xinit.torch, xinit.jax or xinit.keras"
        )
    items = weights.items() if isinstance(weights, Mapping) else enumerate(weights)
    named = {str(name): weight for name, weight in items}
    for name, weight in named.items():
        if first_signal(weight) is not weight or weight is None or weight.ndim != 2:
            raise TypeError(f"weight {name} is not a matrix of real floats; a stack holds nothing else")
    return named


def _detached(x: Any) -> Any:
    return x.detach() if library_of(x) == "torch" else x
