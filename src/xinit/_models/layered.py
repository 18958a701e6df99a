"""`init_module` for Flax, Equinox and Keras: from the arrays that a walker finds to steps and their keys."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from xinit._models.defaults import set_defaults
from xinit._models.held import OTHER, Held
from xinit._models.parameter import Parameter, fans_of
from xinit._models.planner import ModelPlan, Slot, plan_model
from xinit._models.rules import Rule, Rules
from xinit._models.steps import Step, to_run
from xinit._models.twins import as_twin
from xinit._rng.key import Key


class Use(NamedTuple):
    """One of the places where a model holds an array."""

    path: str  # of the layer
    attribute: str
    layer: Any
    x: Any
    held: Held
    trainable: bool = True
    is_abstract: bool = False  # so it cannot be kept
    stable: tuple[str, str] | None = None  # path and attribute for its key, if those change between builds

    @property
    def name(self) -> str:
        return dotted(self.path, self.attribute)


class Layered(NamedTuple):
    """What a walker found."""

    arrays: list[list[Use]]  # the uses of each array; the first one names it
    has_tied_output: bool = False  # an embedding is also the output layer, with no second use to show it


def dotted(*parts: object) -> str:
    return ".".join(str(part) for part in parts if part != "")


def slots_of(model: Layered, weights: Rule) -> list[Slot]:
    uses = [use for uses in model.arrays for use in uses]
    parameters = _parameters(uses)
    if len(parameters) < len(uses):
        [(name, _)] = Counter(use.name for use in uses).most_common(1)
        raise ValueError(f"two arrays have the name {name!r}, so they would get one key; rename one")
    slots = []
    for first, *others in model.arrays:
        ties = tuple(parameters[use.name] for use in others)
        slots.append(slot := Slot(first.x, parameters[first.name], ties, first.held.default))
        if first.held.role == "embedding" and model.has_tied_output:
            slot.default = weights
        if first.held.is_statistic:
            slot.statistic_of = _weights_under(first, uses, parameters)
        if first.is_abstract:
            slot.no_keep = "it is abstract, so it has no values to keep; give it an initializer"
    set_defaults(slots, weights)
    return slots


def plan_layers(model: Layered, weights: Rule, rules: Rules | None) -> ModelPlan:
    return plan_model(slots_of(model, weights), rules)


def keyed_steps(
    model: Layered, steps: Sequence[Step], key: Key, progress: bool
) -> Iterator[tuple[Step, Key]]:
    """Yield each step that changes something with its key. Both are those of its twin, if it has one."""
    uses = {first.name: first for first, *_ in model.arrays}
    for step in to_run(steps, progress):
        use = uses[step.name]
        path, attribute = use.stable or (use.path, use.attribute)
        is_stack = len(use.held.axes) not in (0, len(step.parameter.shape))
        if use.held.twin is None or is_stack:
            yield step, key.fold(dotted(path, attribute))
        else:
            yield as_twin(step, use.held.axes), key.fold(dotted(path, use.held.twin))


def _parameters(uses: list[Use]) -> dict[str, Parameter]:
    layouts = {use.name: use.held.layout(tuple(use.x.shape)) for use in uses}
    fans = {use.name: fans_of(tuple(use.x.shape), layouts[use.name]) for use in uses}

    def parameter(use: Use) -> Parameter:
        layout = layouts[use.name]
        held = OTHER if use.held.axes and layout is None else use.held
        its_fans = fans.get(dotted(use.path, held.fans_from or use.attribute))
        trainable = use.trainable and held.role != "buffer"
        shape = tuple(use.x.shape)
        return Parameter(use.name, shape, use.x.dtype, use.layer, held.role, layout, its_fans, trainable)

    return {use.name: parameter(use) for use in uses}


def _weights_under(
    statistic: Use, uses: list[Use], parameters: dict[str, Parameter]
) -> tuple[Parameter, ...]:
    """Return the weights of a statistic's layer, and of any layer that it wraps."""
    prefix = f"{statistic.path}." if statistic.path else ""
    weights = (use for use in uses if use.held.role != "buffer" and not use.held.is_statistic)
    return tuple(parameters[use.name] for use in weights if use.name.startswith(prefix))
