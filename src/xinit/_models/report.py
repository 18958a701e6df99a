"""The table that shows what each weight of a model gets."""

from collections.abc import Iterable
from functools import partial

from xinit._models.planner import ModelPlan
from xinit._models.rules import Own, Rule, Word
from xinit._models.steps import Step
from xinit._spec.axes import Axes

_HEADER = ("name", "shape", "layout", "rule", "fans", "std")


def table(plan: ModelPlan) -> str:
    rows = [_HEADER, *map(_row, plan.steps)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    if plan.left_alone:
        lines.append(f"left alone: {', '.join(plan.left_alone)}")
    return "\n".join(lines)


def _row(step: Step) -> tuple[str, ...]:
    parameter, axes = step.parameter, step.job.plan.axes if step.job else None
    fans = [str(axes.fans(groups)) for groups in axes.groups] if axes else []
    if axes is None and parameter.layout is not None:
        axes = Axes.of(parameter.shape, parameter.layout)
    stds = step.job.plan.stds if step.job else []
    if isinstance(step.rule, Own) and step.rule.std is not None:
        stds = [step.rule.std]
    layout = _layout(axes) if axes else "-"
    return (
        step.name,
        str(parameter.shape),
        layout,
        _label(step.rule),
        _each(fans),
        _each(map("{:.4g}".format, stds)),
    )


def _layout(axes: Axes) -> str:
    """Spell a layout as users write it: "oi", or "oi... ×32" for 32 groups of kernels."""
    letters = axes.roles
    if "r" in letters and "r" * letters.count("r") in letters:
        letters = letters.replace("r" * letters.count("r"), "...")
    count = sum((groups.stop - groups.start) // (groups.size or 1) for groups in axes.groups)
    return f"{letters} ×{count}" if count > 1 else letters


def _each(cells: Iterable[str]) -> str:
    """Join the figures of a weight's groups."""
    return " ".join(cells) or "-"


def _label(rule: Rule) -> str:
    if isinstance(rule, partial):
        params = {name: value for name, value in rule.keywords.items() if name != "layout"}
        arguments = ", ".join(f"{name}={_short(value)}" for name, value in params.items())
        return f"{_label(rule.func)}({arguments})" if params else _label(rule.func)
    if isinstance(rule, Own):
        return rule.label
    return rule.name if isinstance(rule, Word) else str(getattr(rule, "__name__", type(rule).__name__))


def _short(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(getattr(value, "__name__", value))
