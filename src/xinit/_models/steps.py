"""Steps: a rule that has been checked against one weight."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

from xinit._api.forms import SCHEMES
from xinit._api.jobs import Job, default_rng, destination, prepare
from xinit._backends import backend_of
from xinit._models.convert import converted
from xinit._models.parameter import Parameter
from xinit._models.rules import Own, Rule, keep
from xinit._rng.key import Key, Rng
from xinit._spec.implied import Implied, implying

Item = TypeVar("Item")

# For each framework-style initializer, or class of them: a function from that rule, the array and its
# Parameter to the same rule as a partial of a core initializer.
TRANSLATORS: dict[Any, Callable[[Any, Any, Parameter], Rule]] = {}


class Step(NamedTuple):
    """What one weight gets. Only xinit's own initializers have a `job`."""

    parameter: Parameter
    x: Any
    rule: Rule
    job: Job | None = None

    @property
    def name(self) -> str:
        return self.parameter.name

    def create(self, key: Key) -> Any:
        """Return the new values, as an array like `x`."""
        if self.job:
            return self.job.create(key)
        assert callable(self.rule)
        with implying(_implied(self.parameter)):
            values = self.rule(self.x, rng=key)
        return converted(values, self.x, self.name)


def check_rule(parameter: Parameter, x: Any, rule: Rule, *, in_place: bool) -> Step:
    """Check `rule` against the array `x`. A layout bound in the rule wins over the parameter's."""
    if rule is keep or isinstance(rule, Own):
        return Step(parameter, x, rule)
    if rule is None:
        raise TypeError("its rule is None; to leave a weight alone use xinit.keep")
    if not callable(rule):
        raise TypeError(f"{rule!r} is not a rule; use an initializer, a partial of one, or xinit.keep")
    translator = _translator(rule)
    core_rule = translator(rule, x, parameter) if translator else rule
    function, params = _unbound(core_rule)
    if params.pop("rng", None) is not None:
        raise TypeError("its rule binds rng; remove that, since each weight's key comes from the whole call")
    if not _is_core_initializer(function):
        try:
            inspect.signature(rule).bind(x, rng=None)
        except TypeError as error:
            raise TypeError(
                f"its rule must be callable as f(x, *, rng): {error}; "
                "in place of a framework's initializer, use xinit's for that framework"
            ) from None
        return Step(parameter, x, rule)
    if isinstance(core_rule, partial) and core_rule.args:
        raise TypeError(
            "its rule is a partial with positional arguments; give them by keyword, as in value=0.5"
        )

    overrides = [None if in_place else params.pop(option, None) for option in ("xp", "dtype", "device")]
    layout, shard = params.pop("layout", None), params.pop("shard", None)
    with implying(_implied(parameter)):
        job = prepare(SCHEMES[function], *destination(x, None, *overrides), (), params, layout, shard)
    if in_place:
        job.backend.require_writable(x)
    return Step(parameter, x, rule, job)


def is_initializer(rule: Rule) -> bool:
    """Say whether a rule is one of xinit's own, which are for floating-point arrays."""
    return _is_core_initializer(_unbound(rule)[0]) or _translator(rule) is not None


def _is_core_initializer(function: Any) -> bool:
    return inspect.isfunction(function) and function in SCHEMES


def _translator(rule: Rule) -> Callable[[Any, Any, Parameter], Rule] | None:
    function, _ = _unbound(rule)
    return TRANSLATORS.get(function if inspect.isfunction(function) else type(function))


def _unbound(rule: Rule) -> tuple[Any, dict[str, Any]]:
    return (rule.func, dict(rule.keywords)) if isinstance(rule, partial) else (rule, {})


def _implied(parameter: Parameter) -> Implied | None:
    # A tree has no layers, so there each array is read as its library reads it.
    return None if parameter.role is None else Implied(parameter.shape, parameter.layout)


def model_key(steps: Sequence[Step], rng: Rng) -> Key:
    """Take the one key from which every weight's is folded."""
    if rng is None:
        # Each step is asked, since any of them may refuse.
        defaults = [step.job.default_rng() for step in steps if step.job and step.job.plan.is_random]
        backends = (backend_of(step.x) for step in steps if step.job is None and step.rule is not keep)
        defaults += [default_rng(backend) for backend in backends if backend]
        rng = defaults[0] if defaults else None
    return Key(rng)


def to_run(steps: Sequence[Step], progress: bool) -> Iterator[Step]:
    """Yield the steps that change something."""
    return with_progress([step for step in steps if step.rule is not keep], progress)


def with_progress(weights: Sequence[Item], progress: bool) -> Iterator[Item]:
    if progress:
        from tqdm import tqdm

        weights = tqdm(weights, desc="xinit", unit="weight")
    yield from weights
