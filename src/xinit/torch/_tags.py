"""How a deferred model carries its recipes.

Each is kept on the tensor, which may move to another layer, and on the layer, whose tensor may be
replaced, as by sharding.
"""

import copy
from typing import Any, NamedTuple

from torch import nn

from xinit._upstream.torch import was_written
from xinit.torch._construct import Construction, Pending
from xinit.torch._walk import Use, every_use

_TAG, _MODEL_TAG = "_xinit_pending", "_xinit_construction"


class Tagged(NamedTuple):
    construction: Construction
    pending: dict[Any, Pending]
    conflicts: dict[Any, str]  # for each tensor that its recipe no longer fits, the error if it has no rule


class _LayerTag(NamedTuple):
    pending: Pending
    tensor: Any  # the one that `defer` made
    was_written_before_copy: bool = False

    @property
    def was_written(self) -> bool:
        return self.was_written_before_copy or was_written(self.tensor)

    def __deepcopy__(self, memo: dict[int, Any]) -> "_LayerTag":
        return _LayerTag(self.pending, copy.deepcopy(self.tensor, memo), self.was_written)


def add_tags(model: nn.Module, construction: Construction, pending: dict[Any, Pending]) -> None:
    vars(model)[_MODEL_TAG] = construction
    for x, uses in every_use(model).items():
        if x in pending:
            vars(x)[_TAG] = pending[x]
            for _, layer, attribute in uses:
                vars(layer).setdefault(_TAG, {})[attribute] = _LayerTag(pending[x], x)


def read_tags(model: nn.Module) -> Tagged:
    tags = {x: tag for x, uses in every_use(model).items() if (tag := _tag_of(x, uses))}
    constructions = [tag.pending.construction for tag in tags.values()]
    constructions += [vars(layer)[_MODEL_TAG] for layer in model.modules() if _MODEL_TAG in vars(layer)]
    if not constructions:
        raise ValueError(
            "this model does not come from xinit.torch.defer, or has been materialized already; "
            "for any other model use xinit.torch.init_module"
        )
    if tags and not any(x.is_meta for x in tags):
        raise ValueError(
            "this model has left the meta device since defer; do not call to_empty, "
            "since materialize allocates the memory itself"
        )
    conflicts = {x: conflict for x, tag in tags.items() if (conflict := _conflict(x, tag))}
    pending = {x: tag.pending for x, tag in tags.items() if x not in conflicts}
    return Tagged(constructions[0], pending, conflicts)


def remove_tags(model: nn.Module) -> None:
    for holder in (*model.modules(), *every_use(model)):
        vars(holder).pop(_TAG, None)
        vars(holder).pop(_MODEL_TAG, None)


def _tag_of(x: Any, uses: list[Use]) -> _LayerTag | None:
    own = vars(x).get(_TAG)
    for _, layer, attribute in uses:
        tag: _LayerTag | None = vars(layer).get(_TAG, {}).get(attribute)
        if tag and (own is None or own is tag.pending):
            return tag
    return None if own is None else _LayerTag(own, x)


def _conflict(x: Any, tag: _LayerTag) -> str | None:
    remedy = "do that in the constructor or after materialize, or give it a rule"
    if not x.is_meta:
        return "it has been given memory since defer; if you loaded its values, give it xinit.keep"
    if tag.was_written or was_written(x):
        return f"it was written to after defer, but the meta device keeps no values; {remedy}"
    is_new_parameter = type(x) is nn.Parameter and x is not tag.tensor  # sharding gives another type
    if is_new_parameter or tuple(x.shape) != tag.pending.recipe.view.shape:
        return f"it was replaced after defer; {remedy}"
    return None
