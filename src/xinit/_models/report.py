"""The table that shows what each weight of a model gets."""

from collections.abc import Iterable, Sequence
from functools import partial

from xinit._models.rules import Rule, Step, keep

_HEADER = ("name", "shape", "rule", "fans", "std")


def table(steps: Sequence[Step], left_alone: Sequence[str]) -> str:
    rows = [_HEADER, *map(_row, steps)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    if left_alone:
        lines.append(f"left alone: {', '.join(left_alone)}")
    return "\n".join(lines)


def _row(step: Step) -> tuple[str, ...]:
    plan = step.job.plan if step.job else None
    fans = map(str, map(plan.axes.fans, plan.axes.groups)) if plan and plan.axes else ()
    stds = (f"{std:.4g}" for std in plan.stds) if plan else ()
    return step.name, str(tuple(step.x.shape)), _label(step.rule), _each(fans), _each(stds)


def _each(cells: Iterable[str]) -> str:
    """Join the figures of a weight's groups."""
    return " ".join(cells) or "-"


def _label(rule: Rule) -> str:
    if isinstance(rule, partial):
        params = (f"{name}={getattr(value, '__name__', value)}" for name, value in rule.keywords.items())
        return f"{_label(rule.func)}({', '.join(params)})"
    return "keep" if rule is keep else str(getattr(rule, "__name__", type(rule).__name__))
