"""The words in which users write rules."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum
from fnmatch import fnmatchcase
from typing import Any, get_args

import numpy as np

from xinit._models.parameter import Parameter, Role
from xinit._spec.arguments import choice


class Word(Enum):
    """The two rules that are not functions."""

    keep = "keep"
    default = "default"

    def __repr__(self) -> str:
        return f"xinit.{self.value}"


keep, default = Word.keep, Word.default


@dataclass(frozen=True)
class PerParameter:
    choose: Callable[[Parameter], "Rule"]


@dataclass(frozen=True)
class Own:
    """The rule of a weight that its layer initializes. The framework's walker runs it."""

    label: str
    std: float | None = None


Rule = Callable[..., Any] | Word | PerParameter | Own


@dataclass(frozen=True)
class Selector:
    name: str = "*"
    layer: type | tuple[type, ...] | None = None
    role: str | None = None
    trainable: bool | None = None

    @property
    def is_glob(self) -> bool:
        return self == Selector(self.name)

    def matches(self, parameter: Parameter) -> bool:
        return (
            self.role in (None, parameter.role)
            and self.trainable in (None, parameter.trainable)
            and (self.layer is None or isinstance(parameter.layer, self.layer))
            and self.matches_name(parameter.name)
        )

    def matches_name(self, name: str) -> bool:
        # "*.bias" also matches a top-level "bias".
        return fnmatchcase(f".{name}" if self.name.startswith("*.") else name, self.name)

    def __repr__(self) -> str:
        conditions = {"layer": self.layer, "role": self.role, "trainable": self.trainable}
        given = [f"{name}={value!r}" for name, value in conditions.items() if value is not None]
        return f"xinit.where({', '.join([repr(self.name), *given])})"


# A mapping's keys are invariant, so each kind of dict that a user may write is listed.
Rules = Mapping[str, Rule] | Mapping[Selector, Rule] | Mapping[str | Selector, Rule]


def where(
    name: str = "*",
    *,
    layer: type | tuple[type, ...] | None = None,
    role: Role | None = None,
    trainable: bool | None = None,
) -> Selector:
    """Return a key for `rules` that selects the weights of which all that is given holds.

    Unlike a bare glob it may match nothing, so one set of rules serves many models.

    Parameters
    ----------
    name
        A glob over dotted names.
    layer
        The class of the layer that holds the weight, or a tuple of classes.
    role
        ``"matrix"``, ``"bias"``, ``"embedding"``, ``"scale"``, ``"buffer"`` or ``"other"``.
    trainable
        False selects frozen weights, and True the others.

    Examples
    --------
    >>> rules = {xinit.where(layer=torch.nn.Linear, role="bias"): xinit.ones}
    >>> xinit.torch.init_module(torch.nn.Linear(4, 2), rules=rules).bias.tolist()
    [1.0, 1.0]
    """
    if not isinstance(name, str):
        raise TypeError(f"name must be a glob such as '*.weight', got {name!r}; give a class as layer=")
    classes = tuple(layer) if isinstance(layer, tuple | list) else (layer,)
    if layer is not None and not all(isinstance(each, type) for each in classes):
        raise TypeError(f"layer must be a class or a tuple of classes, got layer={layer!r}")
    if not isinstance(trainable, bool | np.bool_ | None):
        raise TypeError(f"trainable must be True, False or None, got trainable={trainable!r}")
    return Selector(
        name,
        classes if isinstance(layer, list) else layer,
        None if role is None else choice("role", role, get_args(Role)),
        None if trainable is None else bool(trainable),
    )


def per_parameter(choose: Callable[[Parameter], Rule]) -> PerParameter:
    """Return a rule that asks ``choose(parameter)`` for the rule of each `Parameter` that it matches.

    `choose` runs before anything is written, so its answer is checked, shown in the table and sharded.

    Examples
    --------
    >>> from functools import partial
    >>> by_size = xinit.per_parameter(lambda p: partial(xinit.constant, value=1 / p.shape[0]))
    >>> xinit.init_tree([np.empty(2), np.empty(1)], {"*": by_size}, rng=0)
    [array([0.5, 0.5]), array([1.])]
    """
    if not callable(choose):
        raise TypeError(f"per_parameter takes a function from an xinit.Parameter to a rule, got {choose!r}")
    return PerParameter(choose)
