"""A finding."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["non-finite", "vanishing", "exploding", "dead", "duplicate"]


@dataclass(frozen=True)
class Problem:
    """`name` is the first layer or weight at fault, and `message` ends with what to try."""

    kind: Kind
    name: str
    message: str

    def __str__(self) -> str:
        return f"{self.kind} at {self.name}: {self.message}"
