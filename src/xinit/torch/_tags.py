"""How a deferred model carries its recipes.

Each is kept on the tensor, which may move to another layer, and on the layer, whose tensor may be
replaced, as by sharding.
"""

from typing import Any, NamedTuple

from torch import nn

from xinit._upstream.torch import version_of
from xinit.torch._construct import Construction, Pending
from xinit.torch._walk import Use, every_use

_TAG, _MODEL_TAG = "_xinit_pending", "_xinit_construction"


class Tagged(NamedTuple):
    construction: Construction
    pending: dict[Any, Pending]
    conflicts: dict[Any, str]  # for each tensor that its recipe no longer fits, what has happened to it


def add_tags(model: nn.Module, construction: Construction, pending: dict[Any, Pending]) -> None:
    vars(model)[_MODEL_TAG] = construction
    for x, uses in every_use(model).items():
        if x in pending:
            vars(x)[_TAG] = pending[x], version_of(x)
            for _, layer, attribute in uses:
                vars(layer).setdefault(_TAG, {})[attribute] = pending[x]


def read_tags(model: nn.Module) -> Tagged:
    pending, conflicts = {}, {}
    constructions = []
    for x, uses in every_use(model).items():
        tag, version = vars(x).get(_TAG) or (_tag_on_layer(uses), version_of(x))
        if tag is None:
            continue
        constructions.append(tag.construction)
        if conflict := _conflict(x, tag, version):
            conflicts[x] = conflict
        else:
            pending[x] = tag
    constructions += [vars(layer)[_MODEL_TAG] for layer in model.modules() if _MODEL_TAG in vars(layer)]
    if not constructions:
        raise ValueError(
            "this model does not come from xinit.torch.defer, or has been materialized already; "
            "for any other model use xinit.torch.init_module"
        )
    return Tagged(constructions[0], pending, conflicts)


def remove_tags(model: nn.Module) -> None:
    for holder in (*model.modules(), *every_use(model)):
        vars(holder).pop(_TAG, None)
        vars(holder).pop(_MODEL_TAG, None)


def _conflict(x: Any, tag: Pending, version: int) -> str | None:
    if not x.is_meta:
        return "it was given memory after defer, as by to_empty"
    if tuple(x.shape) != tag.recipe.view.shape:
        return f"its shape was changed after defer, from {tag.recipe.view.shape} to {tuple(x.shape)}"
    if version != version_of(x):
        return "it was written to after defer, but the meta device keeps no values"
    return None


def _tag_on_layer(uses: list[Use]) -> Pending | None:
    tags = (vars(layer).get(_TAG, {}).get(attribute) for _, layer, attribute in uses)
    return next((tag for tag in tags if tag), None)
