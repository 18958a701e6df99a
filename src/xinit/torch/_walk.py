"""Lists the tensors of a PyTorch model for the planner."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from torch import Tensor, nn

from xinit._models.containers import WRAPPERS
from xinit._models.parameter import Parameter, fans_of
from xinit._models.planner import Slot
from xinit._spec.arguments import Shape
from xinit._upstream.torch import own_buffers, own_layers, own_parameters
from xinit.torch._layers import is_parametrized, layout_of, matrix_of_bias, role_of

PARALLEL_WRAPPERS = (nn.DataParallel, nn.parallel.DistributedDataParallel)

Module = TypeVar("Module", bound=nn.Module)


class Use(NamedTuple):
    """One of the places where a model holds a tensor."""

    name: str
    layer: Any
    attribute: str

    @property
    def is_registered(self) -> bool:
        """Say whether it is a parameter or a buffer there, and not a plain attribute."""
        return self.attribute not in vars(self.layer)


def named_layers(module: Any) -> list[tuple[str, Any]]:
    """Return every layer under each of its names, as a prefix that has no wrappers in it."""
    found, pending = [], [("", module)]
    while pending:
        prefix, layer = pending.pop()
        found.append((prefix, layer))
        for name, child in reversed(own_layers(layer).items()):
            is_wrapper = name in WRAPPERS or (name == "module" and isinstance(layer, PARALLEL_WRAPPERS))
            if child is not None:
                pending.append((prefix if is_wrapper else f"{prefix}{name}.", child))
    return found


def own_attributes(layer: Any) -> dict[str, Any]:
    """Return the tensors that a layer holds without having registered them."""
    return {name: value for name, value in vars(layer).items() if issubclass(type(value), Tensor)}


def uses_of(
    module: Any, kinds: Sequence[Callable[[Any], dict[str, Any]]] = (own_parameters, own_buffers)
) -> dict[Any, list[Use]]:
    """Map each tensor of these kinds to the places that hold it."""
    if not isinstance(module, nn.Module):
        raise TypeError(
            f"expected a torch.nn.Module, got a {type(module).__name__}; for a dict use xinit.init_tree"
        )
    layers = named_layers(module)
    found: dict[Any, list[Use]] = {}
    for own_tensors in kinds:
        for prefix, layer in layers:
            for attribute, x in own_tensors(layer).items():
                if x is not None:
                    found.setdefault(x, []).append(Use(prefix + attribute, layer, attribute))
    return found


def every_use(module: Any) -> dict[Any, list[Use]]:
    return uses_of(module, (own_parameters, own_buffers, own_attributes))


def slots_of(uses: dict[Any, list[Use]]) -> dict[Any, Slot]:
    """Return a slot for each tensor, with no default yet."""
    slots = {}
    for x, places in uses.items():
        first, *others = (_parameter(x, use) for use in places)
        slot = slots[x] = Slot(x, first, tuple(others))
        if nn.parameter.is_lazy(x):
            slot.only_keep = "it is lazy and has no shape yet; run one forward pass first"
        elif any(is_parametrized(layer, attribute) for _, layer, attribute in places):
            slot.only_keep = "it is parametrized; parametrize after initializing, or give it xinit.keep"
    return slots


def _parameter(x: Any, use: Use) -> Parameter:
    name, layer, attribute = use
    if nn.parameter.is_lazy(x):
        return Parameter(name, (), x.dtype, layer, "other", trainable=x.requires_grad)
    shape = tuple(x.shape)
    if attribute in own_buffers(layer):
        return Parameter(name, shape, x.dtype, layer, "buffer", trainable=False)
    fans = _fans(layer, matrix_of_bias(layer, attribute) or attribute)
    return Parameter(
        name,
        shape,
        x.dtype,
        layer,
        role_of(layer, attribute),
        layout_of(layer, attribute),
        fans,
        x.requires_grad,
    )


def _fans(layer: Any, attribute: str) -> tuple[int, int] | None:
    matrix = dict(own_parameters(layer).items()).get(attribute)
    if matrix is None or nn.parameter.is_lazy(matrix):
        return None
    shape: Shape = tuple(matrix.shape)
    return fans_of(shape, layout_of(layer, attribute))
