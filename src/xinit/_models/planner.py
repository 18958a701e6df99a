"""The one planner of every whole-model call: from slots and rules to a checked step for each weight.

A framework's walker lists a model's arrays as slots, calls `plan_model`, and runs the steps.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from xinit._models.matching import Entry, Matcher
from xinit._models.parameter import Parameter
from xinit._models.problems import Problems
from xinit._models.rules import PerParameter, Rule, Rules, default, keep
from xinit._models.steps import Step, check_rule, is_initializer
from xinit._spec.dtypes import is_floating


@dataclass
class Slot:
    """One array of a model."""

    x: Any
    parameter: Parameter
    ties: tuple[Parameter, ...] = ()  # the other places that hold the same array
    default: Rule | None = None  # what it gets with no rule
    no_default: str = "no rule matches it; add one, or xinit.keep"  # the error if that is None
    no_keep: str | None = None  # why it cannot be left as it is
    only_keep: str | None = None  # why it must be left as it is
    is_protected: bool = False  # frozen in a model that trains, so it gets its default only on request
    statistic_of: tuple[Parameter, ...] = ()  # for a running statistic, its layer's parameters

    @property
    def uses(self) -> tuple[Parameter, ...]:
        return (self.parameter, *self.ties)


class ModelPlan(NamedTuple):
    steps: list[Step]
    left_alone: list[str]  # buffers, and arrays that are not floating-point
    by_default: set[str]  # the names of the weights that no rule changed


def plan_model(
    slots: Sequence[Slot], rules: Rules | None, *, in_place: bool = False, absent: Iterable[str] = ()
) -> ModelPlan:
    """Check everything, and raise one error with all the problems. Rules may also name `absent` weights."""
    matcher, problems, plan = Matcher({} if rules is None else rules), Problems(), ModelPlan([], [], set())
    if any(slot.parameter.role is None for slot in slots):
        _require_no_layers(matcher)
    kept: set[str] = set()
    # Statistics follow their layer's parameters, so those are settled first.
    for slot in sorted(slots, key=lambda slot: bool(slot.statistic_of)):
        with problems.about(slot.parameter.name):
            rule = _matched_rule(slot, matcher, kept)
            if rule is default:
                rule = _default_rule(slot)
                plan.by_default.add(slot.parameter.name)
            if rule is keep and slot.no_keep:
                raise ValueError(slot.no_keep)
            if rule is not keep and slot.only_keep:
                raise ValueError(slot.only_keep)
            if rule is keep:
                kept.update(use.name for use in slot.uses)
            if rule is keep and not _is_weight(slot):
                plan.left_alone.append(slot.parameter.name)
            else:
                plan.steps.append(check_rule(slot.parameter, slot.x, rule, in_place=in_place))
    problems.raise_if_any(matcher.problems(absent))
    return plan


def _matched_rule(slot: Slot, matcher: Matcher, kept: set[str]) -> Rule:
    entry = matcher.first(slot.uses, lambda entry: _may_apply(entry, slot))
    rule = _resolved(default if entry is None else entry.rule, slot)
    if slot.statistic_of and (rule is default or (rule is keep and _is_caught_in_passing(slot, entry))):
        are_kept = [parameter.name in kept for parameter in slot.statistic_of]
        stays = any(are_kept) if rule is keep else all(are_kept)
        rule = keep if stays else default
    if rule is default and slot.is_protected and (entry is None or entry.selector.trainable is not False):
        raise ValueError(
            "it is frozen, but other weights are trainable; add the rule "
            "xinit.where(trainable=False): xinit.keep, or xinit.default there to overwrite it"
        )
    return rule


def _default_rule(slot: Slot) -> Rule:
    if slot.default is not None:
        rule = _resolved(slot.default, slot)
        if rule is default:
            raise ValueError("weights cannot be xinit.default; give an initializer, or xinit.keep")
        return rule
    if _is_weight(slot) or slot.only_keep:
        raise ValueError(slot.only_keep or slot.no_default)
    return keep


def _resolved(rule: Rule, slot: Slot) -> Rule:
    while isinstance(rule, PerParameter):
        rule = rule.choose(slot.parameter)
    return rule


def _is_weight(slot: Slot) -> bool:
    return slot.parameter.role != "buffer" and _is_floating(slot)


def _is_floating(slot: Slot) -> bool:
    return slot.parameter.dtype is not None and is_floating(slot.parameter)


def _may_apply(entry: Entry, slot: Slot) -> bool:
    """Keep a rule for weights from reaching a buffer, or an array that is not floating-point."""
    if entry.rule is keep or _is_weight(slot):
        return True
    if slot.parameter.role != "buffer":
        return False
    if any(entry.selector.name.endswith(use.name.rpartition(".")[2]) for use in slot.uses):
        return True
    return entry.selector.role == "buffer" and (_is_floating(slot) or not is_initializer(entry.rule))


def _is_caught_in_passing(statistic: Slot, entry: Entry | None) -> bool:
    """Say whether a rule that matched a statistic is one for all the rest, and not aimed at it."""
    assert entry is not None
    return any(map(replace(entry.selector, trainable=None).matches, statistic.statistic_of))


def _require_no_layers(matcher: Matcher) -> None:
    for entry in matcher.entries:
        if entry.selector.layer is not None or entry.selector.role is not None:
            raise ValueError(
                f"a tree has no layers, so {entry.key!r} cannot select by layer or role; "
                "select by name, or use your framework's init_module"
            )
