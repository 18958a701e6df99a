"""Prints src/xinit/__init__.pyi, which shows type checkers the signatures that xinit builds at import."""

import ast
import inspect

import xinit
from xinit._api.forms import SCHEMES

HEADER = """\
# Generated: python tools/write_stub.py > src/xinit/__init__.pyi
from collections.abc import Sequence
from typing import Any, Protocol, TypeVar, overload

from numpy.typing import NDArray

from xinit import jax as jax, keras as keras, torch as torch
from xinit._api.gain import Gain
from xinit._api.schemes import Family, Mode
from xinit._rng.key import NumPyRng, Rng
{imports}

__version__: str

class _Indexable(Protocol):
    @property
    def dtype(self) -> Any: ...
    def __getitem__(self, index: Any, /) -> Any: ...

_Array = TypeVar("_Array", bound=_Indexable)
"""
COMMON = "layout: str | Layout | None = None, shard: Shard | None = None"
PURE = [
    ("_Array", "rng: Rng = None, {}, xp: None = None, dtype: None = None, device: Any = None", "_Array"),
    (
        "Sequence[int]",
        "rng: NumPyRng = None, {}, xp: None = None, dtype: Any = None, device: Any = None",
        "NDArray[Any]",
    ),
    ("Any", "rng: Rng = None, {}, xp: Any = None, dtype: Any = None, device: Any = None", "Any"),
]
IN_PLACE = [("_Array", "rng: Rng = None, {}", "_Array")]


def declare(form):
    parameters = ast.parse(inspect.getsource(SCHEMES[form])).body[0].args
    own = ast.unparse(parameters).replace("=", " = ").removeprefix("weight: Weight")
    own += "" if parameters.kwonlyargs else ", *"
    variants = IN_PLACE if form.__name__.endswith("_") else PURE
    for n, (x, keywords, result) in enumerate(variants):
        body = " ..." if n else f'\n    """{form.__doc__.splitlines()[0]}"""'
        yield (
            "@overload\n" * (variants is PURE)
            + f"def {form.__name__}(x: {x}{own}, {keywords.format(COMMON)}) -> {result}:{body}"
        )


forms = {form.__name__ for form in SCHEMES}
imports = [
    f"from {node.module} import {alias.name} as {alias.name}"
    for node in ast.parse(inspect.getsource(xinit)).body
    if isinstance(node, ast.ImportFrom)
    for alias in node.names
    if alias.name not in forms
]
print(HEADER.format(imports="\n".join(imports)))
print("\n\n".join("\n".join(declare(form)) for form in SCHEMES))
