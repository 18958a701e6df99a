"""Names for the parts of a Keras model that stay the same when it is built again.

Keras numbers what has no name with a counter for the whole process, so `dense` becomes `dense_7`.
"""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import keras

from xinit._models.layered import dotted
from xinit._upstream.keras import automatic_name, own_attributes


class Named(NamedTuple):
    part: Any
    name: str  # for rules and tables
    stable_name: str  # for keys


def named(parts: Sequence[Any], holder: Named) -> Iterator[Named]:
    """Name the inner layers, or the variables, of one layer.

    A part with no name of its own takes that of its attribute, or else is numbered within its holder.
    """
    attributes = {id(part): name for name, part in reversed(list(attributes_of(holder.part)))}
    counts = Counter(part.name for part in parts)
    given = {part.name for part in parts if counts[part.name] == 1 and not _is_automatic(part)}
    taken = given | {attributes[id(part)] for part in parts if id(part) in attributes}
    for part in parts:
        attribute = attributes.get(id(part))
        if part.name in given:
            yield Named(part, part.name, _without_automatic_name(part.name, holder))
        elif attribute is not None and attribute not in given:
            yield Named(part, attribute, attribute)
        else:
            stem = _kind(part) if _is_automatic(part) else part.name
            numbered = (f"{stem}_{n}" if n else stem for n in itertools.count())
            taken.add(stable_name := next(name for name in numbered if name not in taken))
            is_distinct = counts[part.name] == 1 and part.name not in attributes.values()
            yield Named(part, part.name if is_distinct else stable_name, stable_name)


def _kind(part: Any) -> str:
    return "variable" if isinstance(part, keras.Variable) else automatic_name(type(part))


def _is_automatic(part: Any) -> bool:
    return bool(re.fullmatch(rf"((forward|backward)_)?{_kind(part)}(_\d+)?", part.name))


def _without_automatic_name(name: str, holder: Named) -> str:
    """Steady a name that a layer has built from its own, as in ``f"{self.name}_hidden"``."""
    if not _is_automatic(holder.part):
        return name
    return name.replace(holder.part.name, holder.stable_name.rpartition(".")[2])


def attributes_of(layer: Any) -> Iterator[tuple[str, Any]]:
    """Yield what a layer holds in its public attributes, also inside lists and dicts."""
    for name, value in own_attributes(layer).items():
        if not name.startswith("_"):
            yield from _contents(name, value)


def _contents(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _contents(dotted(name, key), item)
    else:
        yield name, value
