"""Finds a matrix whose scale was worked out from the wrong axis."""

import math
from collections.abc import Iterator, Sequence

from xinit._check.calls import Weight
from xinit._check.problem import Problem
from xinit._check.record import Record
from xinit._check.statistics import summarize

# Variance times fan is a squared gain: 1 for LeCun, 2 for ReLU, 2.8 for tanh and SiLU.
USUAL = 0.8, 3.2
TOO_LARGE = 5.2  # more than Xavier's scale reaches while its other fan gives a usual gain


def fan_problems(record: Record, weights: Sequence[Weight]) -> Iterator[Problem]:
    """Such a layer amplifies its input, by the ratio of its two fans."""
    if any(layer.is_norm for layer in record.layers):
        return  # a norm undoes it, and authors then scale by fan_out on purpose
    matrices = {
        weight.name.removesuffix(".weight").removesuffix(".kernel"): weight.values
        for weight in weights
        if len(weight.values.shape) > 1 and not weight.is_buffer
    }
    for layer in record.layers:
        matrix = matrices.get(layer.name)
        if matrix is None or not 0 < 2 * layer.input.rms < layer.output.rms:
            continue
        *_, outputs, inputs = sorted(matrix.shape)
        squares = summarize(matrix).rms ** 2 * math.prod(matrix.shape)
        if USUAL[0] < squares / inputs < USUAL[1] and squares / outputs > TOO_LARGE:
            message = f"its scale is for {outputs} inputs, not {inputs}: its fans come from the wrong axis."
            yield Problem("exploding", layer.name, f"{message} Check its layout, and use mode='fan_in'.")
            return
