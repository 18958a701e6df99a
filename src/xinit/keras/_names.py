"""Names for the parts of a Keras model that stay the same when it is built again.

Keras numbers what has no name with a counter for the whole process, so `dense` becomes `dense_7`.
"""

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
    taken, counts = Counter(part.name for part in parts), Counter[str]()
    for part in parts:
        kind = "variable" if isinstance(part, keras.Variable) else automatic_name(type(part))
        is_automatic = re.fullmatch(rf"((forward|backward)_)?{kind}(_\d+)?", part.name)
        if not is_automatic and taken[part.name] == 1:
            # A layer may build the names of its parts from its own.
            stable_name = part.name.replace(holder.part.name, holder.stable_name.rpartition(".")[2])
            yield Named(part, part.name, stable_name if _is_renamed(holder) else part.name)
        elif id(part) in attributes:
            yield Named(part, attributes[id(part)], attributes[id(part)])
        else:
            stem = kind if is_automatic else part.name
            stable_name = f"{stem}_{counts[stem]}" if counts[stem] else stem
            counts[stem] += 1
            yield Named(part, part.name if taken[part.name] == 1 else stable_name, stable_name)


def _is_renamed(holder: Named) -> bool:
    return bool(re.fullmatch(rf"{automatic_name(type(holder.part))}(_\d+)?", holder.part.name))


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
