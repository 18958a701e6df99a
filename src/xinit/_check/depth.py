"""Finds signals and gradients that vanish or explode through depth.

Residual branches and heads often start small or at zero on purpose. So something vanishes only if it
never comes back: a signal in any later layer, or a gradient in any earlier one.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from xinit._check.problem import Problem
from xinit._check.record import Layer, Record
from xinit._check.statistics import Summary

# By what factor each may change: without normalization layers, and with them.
# `python -m benchmarks.checks` shows what these limits catch.
SIGNAL_GROWTH = 20, 100
GRADIENT_GROWTH = 60, 10_000  # batch norm multiplies gradients by hundreds in networks that train well
SIGNAL_DECAY = 100
GRADIENT_DECAY = 1000
DEAF = 1e-5  # examples that differ by less, relative to their size, count as equal

_REMEDY = "Check each layer's layout, use a {} gain, or run calibrate."


def signal_problems(record: Record, weighted: set[str]) -> Iterator[Problem]:
    """`weighted` has the names of the layers that hold parameters."""
    layers = record.layers
    start = layers[0].input.rms or layers[0].output.rms or 1.0
    ceiling = max(start, 1) * _allowed_growth(layers, SIGNAL_GROWTH)
    # Layers without weights may return masks, which are huge on purpose.
    grown = [layer for layer in layers if layer.name in weighted and layer.output_std > ceiling]
    if grown:
        peak = max(layer.output_std for layer in grown)
        message = f"the signal's std reaches {grown[0].output_std:.3g} here, and {peak:.3g} at most."
        yield Problem("exploding", grown[0].name, f"{message} {_REMEDY.format('smaller')}")

    faded = _faded_layers(record, min(start, 1) / SIGNAL_DECAY)
    if not any(layer.name in weighted for layer in faded[1:]) and not any(layer.is_norm for layer in faded):
        yield from _deafness_problems(record, weighted)
        return  # at most a small head has faded
    if faded[0].output_std:
        here, end = faded[0].output_std, faded[-1].output_std
        message = f"the signal's std falls to {here:.3g} here, and ends at {end:.3g}."
        yield Problem("vanishing", faded[0].name, f"{message} {_REMEDY.format('larger')}")
    elif not layers[0].input.peak and layers[0].input.size:
        yield Problem("dead", faded[0].name, "the batch is all zeros. Check with real or random inputs.")
    else:
        message = "its output is constant, and no signal gets past it."
        remedy = "Start only heads and the ends of residual branches at zero, and keep biases near zero."
        yield Problem("dead", faded[0].name, f"{message} {remedy}")


def gradient_problems(record: Record) -> Iterator[Problem]:
    # A zero gradient comes from a zero weight or a detached branch, and says nothing about scale.
    layers = [layer for layer in record.layers if 0 < _influence(layer) < math.inf]
    if not layers:
        return
    influence = _over_all_calls(layers)
    at_end = max(math.hypot(*(y.rms * math.sqrt(y.size) for y in record.outputs)), influence[-1])
    growth = influence / at_end
    if (grown := np.flatnonzero(growth > _allowed_growth(layers, GRADIENT_GROWTH))).size:
        message = f"the gradient grows {growth.max():.3g}-fold on its way back, relative to the signal."
        yield Problem("exploding", layers[grown[-1]].name, f"{message} {_REMEDY.format('smaller')}")

    # Pooling spreads a gradient thinly over a large array. Counting the size once more makes up for that.
    pooled = influence * np.sqrt([layer.output.size for layer in layers])
    decay = np.maximum.accumulate(np.maximum(influence / influence.max(), pooled / pooled.max()))
    faded = np.flatnonzero(decay < 1 / GRADIENT_DECAY)
    if faded.size and not _ends_small_branch(layers[faded[-1]], layers[faded[-1] + 1]):
        message = f"the gradient shrinks {1 / decay[0]:.3g}-fold on its way back, relative to the signal."
        yield Problem("vanishing", layers[faded[-1]].name, f"{message} {_REMEDY.format('larger')}")


def _deafness_problems(record: Record, weighted: set[str]) -> Iterator[Problem]:
    """Find where the examples of the batch become equal. Biases keep the std up, and so hide that."""

    def is_deaf(values: Summary) -> bool:
        return values.examples > 1 and values.difference <= DEAF * values.rms

    deaf = list(itertools.takewhile(lambda layer: is_deaf(layer.output), reversed(record.layers)))[::-1]
    matrices = [layer for layer in deaf if layer.name in weighted and not layer.is_norm]
    if len(matrices) < 2 or not all(map(is_deaf, record.outputs)):
        return  # at most a zero head
    if deaf[0].input.examples == deaf[0].output.examples and not is_deaf(deaf[0].input):
        message = "from here on, different examples give the same output."
        remedy = "Start only heads and the ends of residual branches at zero, or use a larger gain."
        yield Problem(
            "vanishing" if deaf[0].output.difference else "dead", deaf[0].name, f"{message} {remedy}"
        )


def _allowed_growth(layers: list[Layer], limits: tuple[float, float]) -> float:
    plain, normalized = limits
    norms = sum(layer.is_norm for layer in layers)
    # One at the start and one at the end do nothing for the many layers between.
    return normalized if norms > 2 or 10 * norms >= len(layers) else plain


def _faded_layers(record: Record, floor: float) -> list[Layer]:
    """Return the layers at the end of the model after which the signal stays below `floor`."""
    faded: list[Layer] = []
    # If the last layer's output is returned, hidden states beside it do not make up for it.
    ends_model = record.layers[-1].output in record.outputs
    is_alive = not ends_model and any(not y.std < floor for y in record.outputs)
    for layer in reversed(record.layers):
        if is_alive or not layer.output_std < floor:
            break
        faded.insert(0, layer)
        is_alive = layer.input.std >= floor
    return faded


def _ends_small_branch(layer: Layer, following: Layer) -> bool:
    return following.input.std > SIGNAL_DECAY * layer.output_std


def _influence(layer: Layer) -> float:
    """Return how far the model's output moves when noise of its own size joins this layer's output.

    Unlike the gradient alone, this stays the same when a later layer undoes this one's scale.
    """
    return layer.gradient.rms * math.sqrt(layer.gradient.size) * layer.output.rms


def _over_all_calls(layers: list[Layer]) -> NDArray[np.float64]:
    """Give each call the greatest influence of its layer, since a recurrent cell may forget early steps."""
    # Any other layer in a scan has different weights at each step.
    names = [layer.path if "Cell" in layer.kind else layer.name for layer in layers]
    greatest: dict[str, float] = {}
    for name, layer in zip(names, layers, strict=True):
        greatest[name] = max(greatest.get(name, 0), _influence(layer))
    return np.array([greatest[name] for name in names])
