"""What is known of one weight in a model."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

from xinit._spec.arguments import Shape
from xinit._spec.axes import Axes
from xinit._spec.layout import Layout

Role = Literal["matrix", "bias", "embedding", "scale", "buffer", "other"]


@dataclass(frozen=True)
class Parameter:
    """What is known of one weight. `per_parameter` hands it to your function.

    Attributes
    ----------
    name
        The dotted name.
    shape, dtype
        Those of the whole weight, however it is sharded.
    layer
        The layer that holds it. None in `init_tree`, which knows no layers.
    role
        ``"matrix"``, ``"bias"``, ``"embedding"``, ``"scale"`` (a normalization layer's), ``"buffer"``
        or ``"other"``. None in `init_tree`.
    layout
        The meaning of its axes, or None if that is not known.
    fans
        ``(fan_in, fan_out)``, or None if they are not known. A bias has the fans of its layer's matrix.
    trainable
        False for a frozen weight and for a buffer.
    """

    name: str
    shape: Shape
    dtype: Any
    layer: Any = None
    role: Role | None = None
    layout: Layout | None = None
    fans: tuple[int, int] | None = None
    trainable: bool = True


@lru_cache(maxsize=4096)  # the layers of a large model repeat
def fans_of(shape: Shape, layout: Layout | None) -> tuple[int, int] | None:
    """Return a weight's fans, or None if it has no layout or its groups differ in size."""
    if layout is None:
        return None
    axes = Axes.of(shape, layout)
    return axes.fans(axes.groups[0]) if len(axes.groups) == 1 else None
