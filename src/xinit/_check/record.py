"""One forward and one backward pass, reduced to a few numbers for each call of a layer."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xinit._check.calls import Call, Hook, first_signal, replaced, signals_in
from xinit._check.statistics import Summary

# Runs a model with a hook on its layers, and returns its outputs.
Run = Callable[[Hook], Any]


@dataclass(repr=False)
class Layer:
    """One call of a layer. Its gradient is the one at its output, and zero if none arrives."""

    name: str
    kind: str
    input: Summary
    output: Summary
    gradient: Summary = field(default_factory=Summary)

    @property
    def output_std(self) -> float:
        return self.output.std

    @property
    def gradient_std(self) -> float:
        return self.gradient.std

    @property
    def path(self) -> str:
        """The name without the step of a scan, which is in brackets."""
        return self.name.partition("[")[0]

    @property
    def is_norm(self) -> bool:
        return "norm" in self.kind.lower()

    def __repr__(self) -> str:
        return f"Layer({self.name!r}, output_std={self.output_std:.3g}, gradient_std={self.gradient_std:.3g})"


@dataclass
class Record:
    layers: list[Layer]
    outputs: list[Summary]


class Recorder(ABC):
    """The hook that measures. A subclass adds one library's automatic differentiation."""

    def __init__(self) -> None:
        self.layers: list[Layer] = []
        self.is_forward = True  # False while the backward pass recomputes checkpointed layers

    @abstractmethod
    def record(self, run: Run) -> Record:
        """Run the model forward, and send `random_signs` back from each of its outputs."""

    @abstractmethod
    def watch(self, name: str, kind: str, x: Any, y: Any) -> Any:
        """Add a layer that turned `x`, which may be None, into `y`. Return the `y` to go on with."""

    def __call__(self, call: Call) -> Any:
        y = first_signal(call.outputs)
        if y is None:
            return call.outputs
        name = call.name or call.kind
        return replaced(call.outputs, y, self.watch(name, call.kind, first_signal(call.inputs), y))


def model_outputs(outputs: Any) -> list[Any]:
    if found := list(signals_in(outputs)):
        return found
    raise TypeError(
        f"the model returned a {type(outputs).__name__} with no floating-point array in it; "
        "return arrays, alone or in tuples, lists, dicts or dataclasses"
    )


def random_signs(outputs: list[Any]) -> list[NDArray[np.int8]]:
    """Return gradients of unit variance for the outputs. They stand in for those of any loss."""
    rng = np.random.default_rng(list(b"gradients"))
    shapes = [tuple(y.shape) for y in outputs]
    bits = (np.unpackbits(np.frombuffer(rng.bytes(math.prod(shape) // 8 + 1), np.uint8)) for shape in shapes)
    return [
        (drawn[: math.prod(shape)].view(np.int8) * 2 - 1).reshape(shape)
        for drawn, shape in zip(bits, shapes, strict=True)
    ]
