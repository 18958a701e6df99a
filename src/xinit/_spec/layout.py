"""What each axis of a weight means."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from xinit._spec.arguments import Shape, sizes


@dataclass(frozen=True)
class Roles:
    """A letter for each axis, unchecked. Unlike a `Layout`, it may have no input or no output axis."""

    axes: str
    groups: int | Shape = 1
    in_groups: int | Shape = 1


class Layout(Roles):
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
        super().__init__(axes.lower(), _groups("groups", groups), _groups("in_groups", in_groups))
        if self.groups != 1 and self.in_groups != 1:
            raise ValueError(
                f"{self} is ambiguous, since it splits two axes; give groups or in_groups, but not both"
            )


def roles_from_axes(
    shape: Sequence[int],
    inputs: int | Sequence[int],
    outputs: int | Sequence[int],
    stack: int | Sequence[int] = (),
) -> Roles:
    """Read axis numbers, as JAX and Keras give them. The axes that are not named are the receptive field."""
    inputs, outputs, stack = (_axis_numbers(shape, axes) for axes in (inputs, outputs, stack))
    if twice := set(stack) & {*inputs, *outputs}:
        raise ValueError(
            f"axis {min(twice)} of shape {tuple(shape)} is named twice: as a batch axis and in a fan"
        )

    def role(axis: int) -> str:
        # An axis that is both input and output counts in neither fan. Flax's embeddings rely on that.
        if axis in stack or (axis in inputs and axis in outputs):
            return "b"
        if axis in inputs:
            return "i"
        return "o" if axis in outputs else "r"

    return Roles("".join(map(role, range(len(shape)))))


def _axis_numbers(shape: Sequence[int], axes: int | Sequence[int]) -> list[int]:
    numbers: list[int] = []
    for axis in axes if isinstance(axes, Iterable) else [axes]:
        if not -len(shape) <= axis < len(shape):
            raise ValueError(f"axis {axis} is out of range for a weight of shape {tuple(shape)}")
        if axis % len(shape) in numbers:
            raise ValueError(f"axis {axis} is named twice for a weight of shape {tuple(shape)}")
        numbers.append(axis % len(shape))
    return numbers


def as_roles(layout: str | Roles) -> Roles:
    return layout if isinstance(layout, Roles) else Layout(layout)


def _groups(name: str, value: int | Sequence[int]) -> int | Shape:
    counts = sizes(name, value)
    if not counts or 0 in counts:
        raise ValueError(f"{name} must be a positive count or positive sizes, got {name}={value!r}")
    return counts if isinstance(value, Iterable) else counts[0]
