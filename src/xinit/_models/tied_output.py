"""Finds an embedding that is also the output layer, where only the model's code shows it."""

import dis
import inspect
import re
from collections.abc import Iterator, Sequence
from types import CodeType
from typing import Any


def is_used_as_output(attribute: str, table: str, holders: Sequence[Any]) -> bool:
    """Say whether a method of `holders` multiplies by the `table` of the embedding called `attribute`.

    These count: ``embed.attend(x)``, ``embed.table.T``, ``embed.table @ x``, and the table as the
    argument of ``transpose`` or ``einsum``. A look-up or a slice does not.
    """
    embed = re.escape(attribute)
    whole = rf"{embed} {table}( value| get_value \(\)| \.\.\. \[\]| astype( \w+)* \(\))*"
    operands = r"( \w+| \(\))*"
    spellings = [
        f"{embed} attend",
        f"{whole} (T|mT|transpose)",
        f"{whole}{operands} @",  # the operator follows the words of its right operand
        rf"transpose {whole} \(\)",
        rf"einsum( \w+( \(\))?)* {whole}( \w+)* \(\)",
    ]
    product = re.compile(f" ({'|'.join(spellings)}) ")
    classes = {base for holder in holders for base in type(holder).__mro__}
    methods = (inspect.unwrap(getattr(cls, name)) for cls in classes for name in _methods(cls))
    codes = (code for method in methods if inspect.isfunction(method) for code in _nested(method.__code__))
    return any(product.search(_words(code)) for code in codes if attribute in code.co_names)


def _methods(cls: type) -> list[str]:
    return [name for name, value in vars(cls).items() if inspect.isroutine(value)]


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _words(code: CodeType) -> str:
    """Spell out the attributes that `code` reads and the operators that it applies, in order."""
    words = []
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            words.append(instruction.argval)
        elif instruction.opname.startswith("BINARY"):
            words.append(instruction.argrepr or "[]")
        elif instruction.opname.startswith("CALL"):
            words.append("()")
        elif instruction.argval is ...:
            words.append("...")
        elif instruction.opname.startswith("STORE"):
            words.append("=")
    return f" {' '.join(words)} "
