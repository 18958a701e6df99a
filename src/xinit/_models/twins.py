"""Draws a weight as its twin in PyTorch is drawn, and stores it in its own framework's order of axes.

Values follow the C order of the elements, so only the order of the axes matters. Two adjacent axes,
such as heads and their features, get the values of the one axis that PyTorch has in their place.
"""

from dataclasses import dataclass, replace
from typing import Any

from xinit._models.steps import Step
from xinit._plans import Plan
from xinit._plans.elementwise import Constant
from xinit._plans.primitives import Builder, Writer
from xinit._spec.axes import Axes
from xinit._spec.shard import Box
from xinit._stream.sampler import RawKey

Order = tuple[int, ...]


def as_twin(step: Step, axes: str) -> Step:
    """Return `step`, changed to draw a weight with these `axes` in PyTorch's order of them."""
    order = tuple(sorted(range(len(axes)), key=lambda axis: "boir".index(axes[axis])))
    if step.job is None or isinstance(step.job.plan, Constant) or order == tuple(range(len(axes))):
        return step
    plan = step.job.plan
    if plan.axes and len(plan.axes.groups) > 1:  # layers of several sizes in one weight have no twin
        return step
    return step._replace(job=step.job._replace(plan=_transposed(plan, order)))


def _transposed(plan: Any, order: Order) -> Any:
    if hasattr(plan, "unit"):  # a traced scale is applied last, since a compiled plan cannot hold it
        return replace(plan, unit=_transposed(plan.unit, order))
    return Transposed(plan.dtype, plan.axes, _reordered(plan, order), order)


@dataclass(frozen=True)
class Transposed(Plan):
    """A weight that becomes the weight of `twin` when its axes are put in `order`."""

    twin: Plan
    order: Order

    @property
    def is_random(self) -> bool:
        return self.twin.is_random

    @property
    def coupled(self) -> list[int]:
        return [self.order[axis] for axis in self.twin.coupled]

    def build(self, builder: Builder, box: Box, key: RawKey) -> Any:
        back = tuple(self.order.index(axis) for axis in range(len(self.order)))
        return builder.xp.permute_dims(self.twin.build(builder, self._twin_box(box), key), back)

    def write(self, writer: Writer, x: Any, box: Box, key: RawKey) -> None:
        self.twin.write(writer, writer.xp.permute_dims(x, self.order), self._twin_box(box), key)

    def _twin_box(self, box: Box) -> Box:
        return Box(*(tuple(sizes[axis] for axis in self.order) for sizes in box))


def _reordered(plan: Plan, order: Order) -> Plan:
    """Return the plan, and any plans inside it, for the weight whose axes are in `order`."""
    changes: dict[str, Any] = {}
    for name, value in vars(plan).items():
        if isinstance(value, Plan):
            changes[name] = _reordered(value, order)
        elif isinstance(value, Axes):
            shape = tuple(value.shape[axis] for axis in order)
            roles = "".join(value.roles[axis] for axis in order)
            changes[name] = Axes(shape, roles, order.index(value.grouped), value.groups)
    return replace(plan, **changes)
