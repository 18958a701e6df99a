"""A layout applied to a shape, and the fans that follow."""

import itertools
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from xinit._spec.arguments import Shape, sizes
from xinit._spec.implied import implied_layout
from xinit._spec.layout import Layout, Roles, as_roles
from xinit._spec.libraries import default_layout_of


class Groups(NamedTuple):
    """Adjacent groups of one size, which cover [start, stop) of the grouped axis."""

    start: int
    stop: int
    size: int


class Axes(NamedTuple):
    """A layout applied to a shape."""

    shape: Shape
    roles: str  # per axis: i, o, b, or r for the receptive field
    grouped: int  # the axis that `groups` divide
    groups: tuple[Groups, ...]

    @classmethod
    def of(cls, shape: Shape, layout: str | Roles | None, *, symmetric: bool = False) -> "Axes":
        """Apply `layout`. A matrix needs none if the caller treats its two sides alike."""
        if layout is None:
            layout = _only_reading(shape, symmetric)
        layout = as_roles(layout)
        letters = layout.axes.replace("...", "r" * (len(shape) - len(layout.axes) + 3))
        if len(letters) != len(shape):
            _require_two_axes(shape)
            raise ValueError(
                f"layout {layout.axes!r} names {len(letters)} axes, but shape {shape} has {len(shape)}; "
                "give one letter per axis"
            )
        role, split = ("o", layout.groups) if layout.in_groups == 1 else ("i", layout.in_groups)
        axis = max(letters.find(role), 0)
        is_even = shape[axis] % split == 0 if isinstance(split, int) else sum(split) == shape[axis]
        if not is_even:
            raise ValueError(
                f"{layout} does not divide the {role!r} axis of shape {shape}: "
                f"a count of groups must divide {shape[axis]}, and sizes must add up to it"
            )
        return cls(shape, re.sub("[^iob]", "r", letters), axis, _split(shape[axis], split))

    def having(self, roles: str) -> list[int]:
        """Return the axes that have one of `roles`."""
        return [axis for axis, role in enumerate(self.roles) if role in roles]

    def size_of(self, roles: str) -> int:
        """Return the product of the axes that have one of `roles`."""
        return math.prod(self.shape[axis] for axis in self.having(roles))

    def one_tap(self) -> "Axes":
        """Shrink the receptive field to one element."""
        return self._replace(
            shape=tuple(1 if r == "r" else n for n, r in zip(self.shape, self.roles, strict=True))
        )

    def fans(self, groups: Groups) -> tuple[int, int]:
        shape = list(self.shape)
        shape[self.grouped] = groups.size
        one_group = self._replace(shape=tuple(shape))
        return one_group.size_of("ir"), one_group.size_of("or")


def _split(length: int, split: int | Shape) -> tuple[Groups, ...]:
    """Divide an axis by a count of groups, or by their sizes."""
    if isinstance(split, int):
        return (Groups(0, length, length // split),)
    groups, start = [], 0
    for size, equal_sizes in itertools.groupby(split):
        stop = start + sum(equal_sizes)
        groups.append(Groups(start, stop, size))
        start = stop
    return tuple(groups)


def _require_two_axes(shape: Shape) -> None:
    if len(shape) < 2:
        raise ValueError(
            f"shape {shape} has too few axes: fans need at least 2; use zeros, uniform or normal for a vector"
        )


def _only_reading(shape: Shape, symmetric: bool) -> str:
    _require_two_axes(shape)
    if 0 in shape or (len(shape) == 2 and (symmetric or shape[0] == shape[1])):
        return "oi..."
    rest = "..." if len(shape) > 2 else ""
    readings = {f"oi{rest}": "PyTorch, Equinox", f"{rest}io": "Flax, Keras"}
    if len(shape) > 2:
        readings["o...i"] = "MLX"
    if len(shape) == 3:
        readings |= {"bio": "stacked matrices", "ioo": "an attention projection"}
    options = "".join(
        f"\n  layout={layout!r} ({use}): (fan_in, fan_out) = {fans(shape, layout)}"
        for layout, use in readings.items()
    )
    raise ValueError(f"shape {shape} is ambiguous without a layout; pass one, such as{options}")


def fans(shape: Sequence[int], layout: str | Layout | None = None) -> tuple[int, int]:
    """Return ``(fan_in, fan_out)`` of one layer in a weight of this shape.

    Only a square matrix and a ``torch.Size``, read as PyTorch reads it, need no layout.

    Examples
    --------
    >>> xinit.fans((7, 7, 3, 64), "hwio")
    (147, 3136)
    """
    return equal_fans(shape, layout, symmetric=False)


def equal_fans(shape: Sequence[int], layout: str | Layout | None, *, symmetric: bool) -> tuple[int, int]:
    """Return the fans that all groups share."""
    if layout is None:
        layout = implied_layout(sizes("shape", shape), default_layout_of(shape))
    axes = Axes.of(sizes("shape", shape), layout, symmetric=symmetric)
    if len(axes.groups) > 1:
        each = ", ".join(str(axes.fans(groups)) for groups in axes.groups)
        raise ValueError(f"the groups of {layout} differ in size, with fans {each}; ask for each on its own")
    return axes.fans(axes.groups[0])
