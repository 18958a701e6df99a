"""The words in which Flax, Equinox and Keras say what a layer keeps in each of its arrays."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple, cast

from xinit._api.initializers import ones
from xinit._models.parameter import Role
from xinit._models.rules import Rule
from xinit._spec.arguments import Shape
from xinit._spec.layout import Layout, Roles


class Held(NamedTuple):
    """What a layer keeps in one of its arrays."""

    role: Role
    default: Rule | None = None  # in place of the default for its role
    twin: str | None = None  # what the same layer in PyTorch calls it
    axes: str = ""  # a letter for each axis of one layer's array, if it multiplies the input
    groups: int = 1
    shape: Shape | None = None  # of one layer's array, where the model may hold a stack of them
    fans_from: str | None = None  # for a bias, the name of its matrix
    is_statistic: bool = False  # it belongs with the weights of its layer, and is kept if they are

    def layout(self, shape: Shape) -> Layout | None:
        """Return the layout of an array of this shape, or None if the layer does not account for it."""
        axes: str | None = self.axes
        if self.shape is not None and len(shape) > len(self.shape):
            axes = _with_stack_axes(self.axes, self.shape, shape)
        if not self.axes or axes is None or len(axes) != len(shape):
            return None
        if "i" in axes and "o" in axes:
            return Layout(axes, self.groups)
        return cast(Layout, Roles(axes))  # such as a depthwise kernel, which has no axis of inputs


OTHER, BUFFER = Held("other"), Held("buffer")
SCALE, OFFSET = Held("scale", ones, twin="weight"), Held("bias", twin="bias")


def matrix(axes: str, shape: Sequence[int] | None = None, groups: int = 1, *, twin: bool = True) -> Held:
    one_layer = None if shape is None else tuple(shape)
    return Held("matrix", twin="weight" if twin else None, axes=axes, groups=groups, shape=one_layer)


def embedding(shape: Sequence[int] | None = None) -> Held:
    """Read a table as the output layer that it may be tied to."""
    return matrix("oi", shape)._replace(role="embedding")


def bias(of: str) -> Held:
    return OFFSET._replace(fans_from=of)


def statistic(default: Rule) -> Held:
    return Held("buffer", default, is_statistic=True)


def einsum(equation: str, shape: Sequence[int]) -> Held:
    """Describe the second operand of an einsum. An axis that runs through it is a stack of layers."""
    inputs, kernel, outputs = equation.replace(" ", "").replace("->", ",").split(",")
    labels = kernel.replace("...", "." * (len(shape) - len(kernel) + 3))
    axes = "".join("i" if label not in outputs else "b" if label in inputs else "o" for label in labels)
    return matrix(axes, shape, twin="b" not in axes)


def _with_stack_axes(axes: str, one_layer: Shape, shape: Shape) -> str | None:
    """Find the axes that `scan` or `vmap` added. Where lengths repeat, the first ones are the stack."""
    for stack in itertools.combinations(range(len(shape)), len(shape) - len(one_layer)):
        if tuple(n for axis, n in enumerate(shape) if axis not in stack) == one_layer:
            letters = iter(axes)
            return "".join("b" if axis in stack else next(letters, "") for axis in range(len(shape)))
    return None
