"""The layout that a call gets when it names none."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from xinit._spec.arguments import Shape
from xinit._spec.layout import Layout


class Implied(NamedTuple):
    """What a layer says of the weight whose rule is running. A layout of None is unknown."""

    shape: Shape
    layout: Layout | None


_IMPLIED: ContextVar[Implied | None] = ContextVar("implied", default=None)


@contextmanager
def implying(implied: Implied | None) -> Iterator[None]:
    token = _IMPLIED.set(implied)
    try:
        yield
    finally:
        _IMPLIED.reset(token)


def implied_layout(shape: Shape, convention: str | None) -> Layout | str | None:
    """Return the layer's layout inside the rule for a weight of this shape, or else `convention`."""
    implied = _IMPLIED.get()
    return implied.layout if implied and implied.shape == tuple(shape) else convention
