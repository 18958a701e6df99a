"""What `init_module` gives a weight that has no rule, in every framework."""

from collections.abc import Sequence

from xinit._api.initializers import normal, zeros
from xinit._models.planner import Slot
from xinit._models.rules import Rule
from xinit._spec.dtypes import is_floating


def set_defaults(slots: Sequence[Slot], weights: Rule) -> None:
    """Give each slot that has no default yet the one for its role, and protect the frozen ones."""
    # Embeddings of N(0, 1) that also serve as the output layer would give huge logits.
    has_tied_output = any({"embedding", "matrix"} <= {use.role for use in slot.uses} for slot in slots)
    by_role: dict[str | None, Rule] = {
        "matrix": weights,
        "bias": zeros,
        "embedding": weights if has_tied_output else normal,
    }
    parameters = [slot for slot in slots if slot.parameter.role != "buffer" and is_floating(slot.parameter)]
    is_training = any(slot.parameter.trainable for slot in parameters)
    for slot in parameters:
        if slot.default is None:
            slot.default = by_role.get(slot.parameter.role)
        slot.is_protected = is_training and not slot.parameter.trainable
        attribute = slot.parameter.name.rpartition(".")[2]
        layer = type(slot.parameter.layer).__name__
        slot.no_default = f"there is no default for {attribute!r} of a {layer}; give it a rule"
