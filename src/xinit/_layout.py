"""What each axis of a weight means, and the fans that follow."""

import itertools
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xinit._arguments import Shape, sizes
from xinit._backends import default_layout_of


@dataclass(frozen=True, init=False)
class Layout:
    """Names the axes of a weight, and says how many independent layers lie side by side in it.

    Parameters
    ----------
    axes
        One letter per axis, in either case: ``i`` for inputs, ``o`` for outputs, ``b`` for a stack
        of layers, and any other letter or ``...`` for the receptive field.
    groups
        The number of layers that share the first ``o`` axis, or their sizes along it.
    in_groups
        The same for the first ``i`` axis.

    Examples
    --------
    >>> xinit.fans((32, 1, 3, 3), xinit.Layout("oihw", groups=32))
    (9, 9)
    """

    axes: str
    groups: int | Shape
    in_groups: int | Shape

    def __init__(
        self, axes: str, groups: int | Sequence[int] = 1, in_groups: int | Sequence[int] = 1
    ) -> None:
        if not isinstance(axes, str):
            raise TypeError(f"layout must be a string such as 'oi', or an xinit.Layout, got {axes!r}")
        if not re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", axes) or not {"i", "o"} <= set(axes.lower()):
            raise ValueError(
                f"layout {axes!r} is not valid: write one letter per axis, with an 'i', an 'o' "
                "and at most one '...', as in 'oi', 'hwio' or 'oi...'"
            )
        object.__setattr__(self, "axes", axes.lower())
        object.__setattr__(self, "groups", _groups("groups", groups))
        object.__setattr__(self, "in_groups", _groups("in_groups", in_groups))
        if self.groups != 1 and self.in_groups != 1:
            raise ValueError(
                f"{self} is ambiguous: give groups or in_groups, for the axis that holds them all"
            )


def layout_from_axes(
    shape: Sequence[int],
    inputs: int | Sequence[int],
    outputs: int | Sequence[int],
    stack: int | Sequence[int] = (),
) -> Layout:
    """Build a layout from axis numbers, as JAX and Keras give them. Here a side may have no axis."""
    letters = ["r"] * len(shape)
    for role, axes in zip("iob", (inputs, outputs, stack), strict=True):
        for axis in axes if isinstance(axes, Iterable) else [axes]:
            if not -len(shape) <= axis < len(shape) or letters[axis] + role not in ("ri", "ro", "rb", "io"):
                raise ValueError(
                    f"axis {axis} is out of range or named twice for a weight of shape {tuple(shape)}"
                )
            # An axis that is both input and output counts in neither fan. Flax's embeddings rely on that.
            letters[axis] = role if letters[axis] == "r" else "b"
    layout = Layout("io")  # the constructor would insist on an i and an o
    object.__setattr__(layout, "axes", "".join(letters))
    return layout


def as_layout(layout: str | Layout) -> Layout:
    return layout if isinstance(layout, Layout) else Layout(layout)


def _groups(name: str, value: int | Sequence[int]) -> int | Shape:
    counts = sizes(name, value)
    if not counts or 0 in counts:
        raise ValueError(f"{name} must be a positive count or positive sizes, got {name}={value!r}")
    return counts if isinstance(value, Iterable) else counts[0]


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
    def of(cls, shape: Shape, layout: str | Layout | None, *, symmetric: bool = False) -> "Axes":
        """Apply `layout`. A matrix needs none if the caller treats its two sides alike."""
        if layout is None:
            layout = _only_reading(shape, symmetric)
        layout = as_layout(layout)
        letters = layout.axes.replace("...", "r" * (len(shape) - len(layout.axes) + 3))
        if len(letters) != len(shape):
            _require_two_axes(shape)
            raise ValueError(
                f"layout {layout.axes!r} names {len(letters)} axes, but shape {shape} has {len(shape)}; "
                "give one letter per axis"
            )
        role, split = ("o", layout.groups) if layout.in_groups == 1 else ("i", layout.in_groups)
        axis = max(letters.find(role), 0)
        length = shape[axis]
        if length % split if isinstance(split, int) else sum(split) != length:
            raise ValueError(
                f"{layout} does not divide the {role!r} axis of shape {shape}: "
                f"a count of groups must divide {length}, and sizes must add up to it"
            )
        if isinstance(split, int):
            groups = [Groups(0, length, length // split)]
        else:
            groups = []
            for size, equal in itertools.groupby(split):
                start = groups[-1].stop if groups else 0
                groups.append(Groups(start, start + sum(equal), size))
        return cls(shape, re.sub("[^iob]", "r", letters), axis, tuple(groups))

    def having(self, roles: str) -> list[int]:
        """Return the axes that have one of `roles`."""
        return [axis for axis, role in enumerate(self.roles) if role in roles]

    def one_tap(self) -> "Axes":
        """Shrink the receptive field to one element."""
        return self._replace(
            shape=tuple(1 if r == "r" else n for n, r in zip(self.shape, self.roles, strict=True))
        )

    def fans(self, groups: Groups) -> tuple[int, int]:
        shape = list(self.shape)
        shape[self.grouped] = groups.size
        fan_in, fan_out = (math.prod(shape[axis] for axis in self.having(side)) for side in ("ir", "or"))
        return fan_in, fan_out


def _require_two_axes(shape: Shape) -> None:
    if len(shape) < 2:
        raise ValueError(
            f"shape {shape} has too few axes: fans need at least 2; use zeros, uniform or normal for a vector"
        )


def _only_reading(shape: Shape, symmetric: bool) -> str:
    _require_two_axes(shape)
    if 0 in shape or (len(shape) == 2 and (symmetric or shape[0] == shape[1])):
        return "oi..."
    rest = "..." * (len(shape) > 2)
    readings = {f"oi{rest}": "PyTorch, Equinox", f"{rest}io": "Flax, Keras"}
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
    layout = default_layout_of(shape) if layout is None else layout
    axes = Axes.of(sizes("shape", shape), layout, symmetric=symmetric)
    if len(axes.groups) > 1:
        each = ", ".join(str(axes.fans(groups)) for groups in axes.groups)
        raise ValueError(f"the groups of {layout} differ in size, with fans {each}; ask for each on its own")
    return axes.fans(axes.groups[0])
