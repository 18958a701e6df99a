"""Rules: from the names in a model to one checked step for each weight."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import Enum
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, NamedTuple

from xinit._api.forms import SCHEMES
from xinit._api.jobs import Job, default_rng, destination, prepare
from xinit._backends import backend_of
from xinit._backends.base import require_writable
from xinit._rng.key import Key
from xinit._spec.layout import Layout


class Keep(Enum):
    """The rule that leaves a weight as it is."""

    keep = "keep"

    def __repr__(self) -> str:
        return "xinit.keep"


keep = Keep.keep
Rule = Callable[..., Any] | Keep


class Step(NamedTuple):
    """What one weight gets. Only xinit's own initializers have a `job`."""

    name: str
    x: Any
    rule: Rule
    job: Job | None = None

    def call(self, x: Any, key: Key) -> Any:
        """Run a function of the user's."""
        assert callable(self.rule)
        result = self.rule(x, rng=key)
        if (shape := getattr(result, "shape", None)) is None or tuple(shape) != tuple(x.shape):
            got = type(result).__name__ if shape is None else f"shape {tuple(shape)}"
            raise ValueError(
                f"the rule for {self.name} must return an array of shape {tuple(x.shape)}, got {got}"
            )
        return result


class Rules:
    """Matches names to rules, and gathers every problem for one error."""

    def __init__(self, rules: Mapping[str, Rule]) -> None:
        if not isinstance(rules, Mapping) or not all(isinstance(pattern, str) for pattern in rules):
            raise TypeError(
                f"rules must map patterns to initializers, as in {{'*.bias': xinit.zeros}}, got {rules!r}"
            )
        self._rules = rules
        self._unused = set(rules)
        self._problems: list[str] = []

    def match(self, names: Sequence[str], *, only_keep: bool = False) -> Rule | None:
        """Return the first rule that matches any of `names`."""
        found = [
            pattern
            for pattern, rule in self._rules.items()
            if (rule is keep or not only_keep) and any(_matches(name, pattern) for name in names)
        ]
        self._unused.difference_update(found)
        if found and self._rules[found[0]] is None:
            raise TypeError("its rule is None; to leave a weight alone use xinit.keep")
        return self._rules[found[0]] if found else None

    @contextmanager
    def checking(self, name: str) -> Iterator[None]:
        try:
            yield
        except (TypeError, ValueError) as error:
            self._problems.append(f"{name}: {error}")

    def finish(self) -> None:
        unused = [f"rule {pattern!r} matches no weight" for pattern in self._rules if pattern in self._unused]
        if problems := self._problems + unused:
            listing = "".join("\n- " + problem.replace("\n", "\n  ") for problem in problems)
            raise ValueError(f"cannot initialize the model, so nothing was written:{listing}")


def _matches(name: str, pattern: str) -> bool:
    return fnmatchcase(name, pattern) or (pattern.startswith("*.") and fnmatchcase(f".{name}", pattern))


def plan_step(name: str, x: Any, rule: Rule, layout: Layout | None = None, *, in_place: bool = False) -> Step:
    """Check `rule` against the array `x`. A layout bound in the rule wins over `layout`."""
    if rule is keep:
        return Step(name, x, rule)
    if not callable(rule):
        raise TypeError(f"{rule!r} is not a rule; use an initializer, a partial of one, or xinit.keep")
    function, params = (rule.func, dict(rule.keywords)) if isinstance(rule, partial) else (rule, {})
    if "rng" in params:
        raise TypeError("its rule binds rng, but each weight's key comes from the rng of the whole call")
    if not inspect.isfunction(function) or function not in SCHEMES:
        try:
            inspect.signature(rule).bind(x, rng=None)
        except TypeError as error:
            raise TypeError(f"its rule must be callable as f(x, *, rng): {error}") from None
        return Step(name, x, rule)
    if isinstance(rule, partial) and rule.args:
        raise TypeError("its rule binds the array's place; give parameters by keyword, as in value=0.5")
    overrides = [None if in_place else params.pop(option, None) for option in ("xp", "dtype", "device")]
    layout, shard = params.pop("layout", None) or layout, params.pop("shard", None)
    job = prepare(SCHEMES[function], *destination(x, None, *overrides), (), params, layout, shard)
    if in_place:
        require_writable(job.backend, x)
    return Step(name, x, rule, job)


def with_keys(steps: Sequence[Step], rng: Any, progress: bool) -> Iterator[tuple[Step, Key]]:
    """Take one key from `rng`, and yield each step, none of them `keep`, with the fold for its name."""
    if rng is None:
        defaults = [step.job.default_rng() for step in steps if step.job and step.job.draws]
        defaults += [
            default_rng(backend) for step in steps if not step.job and (backend := backend_of(step.x))
        ]
        rng = defaults[0] if defaults else None
    key = Key(rng)
    if progress:
        from tqdm import tqdm

        steps = tqdm(steps, desc="xinit", unit="weight")
    for step in steps:
        yield step, key.fold(step.name)
