"""Runs checked steps on a PyTorch model's tensors."""

from collections.abc import Sequence
from typing import Any

import torch

from xinit._models.planner import Slot
from xinit._models.steps import Step, check_rule
from xinit._rng.key import Key
from xinit.torch._layers import EMBEDDINGS
from xinit.torch._memory import pieces
from xinit.torch._record.recipes import Recipe
from xinit.torch._walk import Use


def takes_weights(slot: Slot, recipe: Recipe) -> bool:
    """Say whether `weights` replaces what the author drew for this tensor."""
    return recipe.is_random and slot.parameter.trainable and any(use.role == "matrix" for use in slot.uses)


def run_rule(step: Step, key: Key, uses: Sequence[Use], replaces: Recipe | None = None) -> None:
    """Fill a tensor by an initializer or a user's function. What `replaces` sets to a constant stays."""
    x = step.x
    if step.job and step.job.backend.device != x.device:  # it was checked before it had memory
        step = check_rule(step.parameter, x, step.rule, in_place=True)
    if step.job:
        step.job.fill(x, key)
    else:
        x.copy_(step._replace(x=x.detach()).create(key))

    constants = replaces.constants(x) if replaces else None
    if constants is not None:
        for (local, _), (values, _) in zip(pieces(x), pieces(constants), strict=True):
            torch.where(values.isnan(), local, values, out=local)
    for _, layer, attribute in uses:
        if isinstance(layer, EMBEDDINGS) and attribute == "weight" and layer.padding_idx is not None:
            _zero_row(x, layer.padding_idx % len(x))


def _zero_row(x: Any, row: int) -> None:
    for local, box in pieces(x):
        local[box.cut(0, row, row + 1).index_in(box)] = 0
