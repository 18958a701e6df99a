"""What `check` returns."""

import itertools
import textwrap
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from xinit._check.calls import Weight, first_signal
from xinit._check.depth import gradient_problems, signal_problems
from xinit._check.fans import fan_problems
from xinit._check.problem import Problem
from xinit._check.record import Layer, Record
from xinit._check.units import activation_problems, non_finite_problems, norm_problems
from xinit._check.weights import Contents, duplicate_problems, garbage_problems, read, symmetry_problems

_ENDS = 3  # the layers that are always shown, at each end
_LONGEST_RUN = 6  # that is not folded


@dataclass(frozen=True, repr=False)
class Report:
    """The result of `check`. It prints as a table, followed by its problems.

    Attributes
    ----------
    layers
        `name`, `output_std` and `gradient_std` for each call of a layer, in order.
    problems
        Each has a `kind`, the `name` of the first layer or weight at fault, and a `message` with a remedy.
    """

    layers: list[Layer]
    problems: list[Problem]

    def __repr__(self) -> str:
        rows = [("layer", "output std", "gradient std"), *self._rows()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        table = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        problems = [textwrap.fill(str(problem), 100, subsequent_indent="  ") for problem in self.problems]
        return "\n".join([*table, "", *(problems or ["No problems found."])])

    def plot(self, axes: Any = None, *, label: str | None = None) -> Any:
        """Draw signal and gradient against depth, and return the Matplotlib figure.

        To compare starts, give each a `label` and the same pair of `axes`, such as the first figure's.
        """
        if axes is None:
            try:
                from matplotlib import pyplot
            except ImportError as error:
                raise ImportError('plot() needs Matplotlib: pip install "xinit[plot]"') from error
            _, axes = pyplot.subplots(1, 2, figsize=(9, 3.5), layout="constrained")
        stds = np.array([(layer.output_std, layer.gradient_std) for layer in self.layers])
        stds[~np.isfinite(stds) | (stds == 0)] = np.nan  # gaps on a log scale
        for panel, values, title in zip(axes, stds.T, ("Signal", "Gradient"), strict=True):
            panel.plot(range(1, len(values) + 1), values, ".-", label=label)
            panel.set(title=title, xlabel="layer", ylabel="standard deviation")
            panel.set_yscale("linear" if np.isnan(values).all() else "log")
            panel.locator_params(axis="x", integer=True)
        if label:
            axes[0].legend()
        return axes[0].figure

    def _rows(self) -> Iterator[tuple[str, str, str]]:
        names = [layer.name for layer in self.layers]
        shown = {*range(_ENDS), *range(len(names) - _ENDS, len(names))}
        shown |= {names.index(problem.name) for problem in self.problems if problem.name in names}
        for is_shown, numbers in itertools.groupby(range(len(names)), shown.__contains__):
            run = [self.layers[n] for n in numbers]
            if is_shown or len(run) <= _LONGEST_RUN:
                yield from (_row(layer.name, [layer]) for layer in run)
            else:
                yield _row(f"({len(run)} layers)", run)


def report_on(record: Record, weights: Iterable[Weight]) -> Report:
    if not record.layers:
        raise ValueError("the model called no layer that returns floating-point values; nothing was measured")
    weights = [weight for weight in weights if first_signal(weight.values) is not None]
    untied: dict[Hashable, Contents] = {}
    for weight in weights:
        if weight.key not in untied:
            untied[weight.key] = read(weight)
    contents = list(untied.values())
    scales = _scales(record, {w.name: untied[w.key].peak for w in weights if not w.is_buffer})

    # Causes come before their effects, which would often name the same layer again.
    problems = [
        *garbage_problems(contents),
        *duplicate_problems(contents),
        *symmetry_problems(contents, {layer.path for layer in record.layers if not layer.is_norm}),
        *norm_problems(record, scales),
        *fan_problems(record, weights),
        *activation_problems(record),
        *signal_problems(record, set(scales) or {layer.name for layer in record.layers}),
        *gradient_problems(record),
        *non_finite_problems(record, set(scales)),
    ]
    return Report(record.layers, problems)


def _scales(record: Record, peaks: dict[str, float]) -> dict[str, float]:
    """Return the largest magnitude among the parameters of each layer that holds any."""
    below: dict[str, float] = {}
    for name, peak in peaks.items():
        for path in itertools.accumulate(name.split("."), "{}.{}".format):
            below[path] = max(below.get(path, 0), peak)
    return {layer.name: below[layer.path] for layer in record.layers if layer.path in below}


def _row(name: str, run: list[Layer]) -> tuple[str, str, str]:
    return name, _span([layer.output_std for layer in run]), _span([layer.gradient_std for layer in run])


def _span(values: list[float]) -> str:
    low, high = f"{np.min(values):.2g}", f"{np.max(values):.2g}"
    return low if low == high else f"{low} to {high}"
