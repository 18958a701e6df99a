"""Runs a step on one of a PyTorch model's tensors."""

from collections.abc import Iterator, Sequence
from typing import Any

from xinit._backends import backend_of
from xinit._backends.torch import Torch
from xinit._models.steps import Step
from xinit._rng.key import Key
from xinit._spec.shard import Box
from xinit.torch._layers import EMBEDDINGS
from xinit.torch._walk import Use


def run_rule(step: Step, key: Key, uses: Sequence[Use]) -> None:
    """Fill a tensor by an initializer or a function of the user's. Gradients must be off."""
    if step.job:
        step.job.fill(step.x, key)
    else:
        step.x.copy_(step._replace(x=step.x.detach()).create(key))
    for _, layer, attribute in uses:
        if isinstance(layer, EMBEDDINGS) and attribute == "weight" and layer.padding_idx is not None:
            for local, box in pieces(step.x):
                local[box.cut(0, layer.padding_idx, layer.padding_idx + 1).index_in(box)] = 0


def pieces(x: Any) -> Iterator[tuple[Any, Box]]:
    """Yield a view of each part of `x` that this process holds, with its place in the whole."""
    backend = backend_of(x)
    assert isinstance(backend, Torch)
    return backend.pieces(x, Box.of(tuple(x.shape)))
