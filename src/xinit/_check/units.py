"""Finds single layers that pass on nothing useful: non-finite, dead, saturated or muted ones."""

import itertools
import math
from collections.abc import Iterator

from xinit._check.problem import Problem
from xinit._check.record import Layer, Record
from xinit._check.statistics import Summary

DEAD_SHARE = 0.9
SATURATING_RMS = 4.5  # tanh then has less than a tenth of its slope for two values in three
FAINT = 0.1


def non_finite_problems(record: Record, weighted: set[str]) -> Iterator[Problem]:
    for layer in record.layers:
        if _is_broken(layer.output, may_be_masked=layer.name not in weighted):
            if layer.input.is_finite:
                advice = "Check its weights and buffers, and use a smaller gain or a wider dtype."
            else:
                advice = "So does its input: check the batch, and the code that runs before this layer."
            yield Problem("non-finite", layer.name, f"its output has NaN or infinite values. {advice}")
            return
    if any(_is_broken(y, may_be_masked=True) for y in record.outputs):
        message = "the model's output has NaN or infinite values. Check the code that runs after this layer."
        yield Problem("non-finite", record.layers[-1].name, message)
    elif broken := [layer for layer in record.layers if not layer.gradient.is_finite]:
        message = "its gradient has NaN or infinite values."
        advice = "Look after it for a root or a logarithm of zero, or use a smaller gain or a wider dtype."
        yield Problem("non-finite", broken[-1].name, f"{message} {advice}")


def activation_problems(record: Record) -> Iterator[Problem]:
    """An activation may be a layer or a bare function, so its values are sought in both places."""
    for layer, following in itertools.pairwise(record.layers):
        before = layer.output
        is_activation = following.input == before and not following.is_norm
        after = following.output if is_activation else following.input
        if after.zeros >= DEAD_SHARE > before.zeros and before.mean < -before.std / 2:
            message = f"the activation after it turns {after.zeros:.0%} of its outputs into zeros."
            yield Problem("dead", layer.name, f"{message} Start its bias at zero, and center its weights.")
            return
        if before.rms > SATURATING_RMS and after.peak <= 1 and after.rms > 0.55:
            message = f"outputs of size {before.rms:.3g} saturate the activation after it."
            advice = "Standardize the batch, use a smaller gain, or run calibrate."
            yield Problem("dead", layer.name, f"{message} {advice}")
            return


def norm_problems(record: Record, scales: dict[str, float]) -> Iterator[Problem]:
    """`scales` has the size of the largest parameter of each layer that holds any."""
    layers = [layer for layer in record.layers if layer.name in scales]
    passed_on = [layer.input for layer in layers[1:]] + record.outputs[:1]
    # A faint norm that ends a residual branch is deliberate, and leaves the next layer a strong input.
    muted: list[Layer] = [
        layer
        for layer, onward in zip(layers, passed_on, strict=False)
        if layer.is_norm and 0 < scales[layer.name] < FAINT and max(layer.output_std, onward.std) < FAINT
    ]
    if muted:
        others = f", as do {len(muted) - 1} later ones" if muted[1:] else ""
        message = f"this norm has a scale near zero ({scales[muted[0].name]:.2g}){others}."
        yield Problem("vanishing", muted[0].name, f"{message} Start the scales of norms at one.")


def _is_broken(values: Summary, *, may_be_masked: bool) -> bool:
    return not (values.is_finite or (may_be_masked and values.mean == -math.inf))
