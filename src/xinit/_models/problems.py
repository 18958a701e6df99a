"""Gathers all that is wrong with a model's rules into one error."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class Problems:
    def __init__(self) -> None:
        # Repeated layers differ only in their numbers, so their problems share one line.
        self._names: defaultdict[tuple[str, str], list[str]] = defaultdict(list)

    @contextmanager
    def about(self, name: str) -> Iterator[None]:
        try:
            yield
        except (TypeError, ValueError) as error:
            self._names[re.sub(r"\d+", "*", name), str(error)].append(name)

    def raise_if_any(self, others: Iterable[str] = ()) -> None:
        lines = []
        for (glob, message), names in self._names.items():
            labels = names if len(names) <= 2 else [f"{glob} ({len(names)} weights, from {names[0]})"]
            lines += [f"{label or 'the tree'}: {message}" for label in labels]
        if lines := [*lines, *others]:
            listing = "".join("\n- " + line.replace("\n", "\n  ") for line in lines)
            raise ValueError(f"cannot initialize the model, so nothing was written:{listing}")
