"""Finds each weight's rule, and then the rules that were written in vain."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from xinit._models.parameter import Parameter
from xinit._models.rules import Rule, Rules, Selector


@dataclass(eq=False)
class Entry:
    """One item of `rules`, and what it has matched."""

    order: int
    key: str | Selector
    selector: Selector
    rule: Rule
    matched: set[str] = field(default_factory=set)
    winners: set["Entry"] = field(default_factory=set)  # the entries that those weights went to

    def is_broader_than(self, other: "Entry") -> bool:
        if not self.selector.is_glob:
            return False
        if self.selector.matches_name(other.selector.name):
            return True
        return isinstance(other.key, str) and not self.matched <= other.matched


class Matcher:
    def __init__(self, rules: Rules) -> None:
        if not isinstance(rules, Mapping) or not all(isinstance(key, str | Selector) for key in rules):
            raise TypeError(
                "rules must map globs or xinit.where selectors to initializers, "
                f"as in {{'*.bias': xinit.zeros}}, got {rules!r}"
            )
        self.entries = [
            Entry(order, key, Selector(key) if isinstance(key, str) else key, rule)
            for order, (key, rule) in enumerate(rules.items())
        ]
        # Each glob is filed under its rarest literal stretch, so a name meets few of them.
        counts = Counter(text for entry in self.entries for text in _literal_stretches(entry.selector.name))
        self._by_stretch: defaultdict[str, list[Entry]] = defaultdict(list)
        for entry in self.entries:
            rarest = min(_literal_stretches(entry.selector.name), key=counts.__getitem__, default="")
            self._by_stretch[rarest].append(entry)

    def first(self, uses: Sequence[Parameter], may_apply: Callable[[Entry], bool]) -> Entry | None:
        """Return the first entry that matches any use of one weight."""
        found = {
            entry
            for use in uses
            for entry in self._candidates(use.name)
            if entry.selector.matches(use) and may_apply(entry)
        }
        if not found:
            return None
        winner = min(found, key=lambda entry: entry.order)
        for entry in found:
            entry.matched.add(uses[0].name)
            entry.winners.add(winner)
        return winner

    def problems(self, absent: Iterable[str]) -> Iterator[str]:
        """Describe each rule that never applies, unless it is for one of the `absent` names."""
        excused = {
            entry for name in absent for entry in self._candidates(name) if entry.selector.matches_name(name)
        }
        for entry in self.entries:
            if entry in excused or entry in entry.winners:
                continue
            if not entry.matched:
                if isinstance(entry.key, str):
                    yield f"rule {entry.key!r} matches no weight"
            elif entry.key != "*" and all(winner.is_broader_than(entry) for winner in entry.winners):
                earlier = min(entry.winners, key=lambda winner: winner.order)
                yield (
                    f"rule {entry.key!r} never applies, since the first match wins; "
                    f"put it before {earlier.key!r}"
                )

    def _candidates(self, name: str) -> Iterator[Entry]:
        if not self.entries:
            return
        parts = name.split(".")
        yield from self._by_stretch.get("", ())
        for start in range(len(parts)):
            for stop in range(start + 1, len(parts) + 1):
                yield from self._by_stretch.get(".".join(parts[start:stop]), ())


def _literal_stretches(glob: str) -> list[str]:
    """Return the runs of whole parts that have no wildcard: "a.b" and "d" for "a.b.c*.d"."""
    without_sets = re.sub(r"\[.*\]", "?", glob)
    pieces = re.split(r"[^.]*[*?][^.]*", without_sets)
    return [piece.strip(".") for piece in pieces if piece.strip(".")]
