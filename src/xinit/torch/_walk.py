"""Lists the tensors of a PyTorch model for the planner."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from torch import nn

from xinit._models.containers import without_wrappers
from xinit._models.parameter import Parameter, fans_of
from xinit._models.planner import Slot
from xinit._spec.arguments import Shape
from xinit._upstream.torch import own_buffers, own_layers, own_parameters
from xinit.torch._layers import layout_of, matrix_of_bias, role_of


class Use(NamedTuple):
    """One of the places where a model holds a tensor."""

    name: str
    layer: Any
    attribute: str


def require_module(module: Any) -> None:
    if not isinstance(module, nn.Module):
        raise TypeError(
            f"expected a torch.nn.Module, got a {type(module).__name__}; for a dict use xinit.init_tree"
        )


def named_layers(module: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield every layer under each of its names, as a prefix that has no wrappers in it."""
    yield without_wrappers(prefix), module
    is_wrapper = isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel)
    for name, child in own_layers(module).items():
        if child is not None:
            yield from named_layers(child, prefix if is_wrapper else f"{prefix}{name}.")


def uses_of(module: Any, *kinds: Callable[[Any], dict[str, Any]]) -> dict[Any, list[Use]]:
    """Map each tensor of these kinds, such as `own_parameters`, to the places that hold it."""
    layers = list(named_layers(module))
    found: dict[Any, list[Use]] = {}
    for own_tensors in kinds:
        for prefix, layer in layers:
            for attribute, x in own_tensors(layer).items():
                if x is not None:
                    found.setdefault(x, []).append(Use(prefix + attribute, layer, attribute))
    return found


def slots_of(module: Any) -> list[tuple[Slot, list[Use]]]:
    """Return a slot for each parameter and then each buffer, with no defaults yet."""
    require_module(module)
    slots = []
    for x, uses in uses_of(module, own_parameters, own_buffers).items():
        first, *others = (_parameter(x, use) for use in uses)
        slots.append((Slot(x, first, tuple(others)), uses))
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
    matrix = own_parameters(layer).get(attribute)
    if matrix is None or nn.parameter.is_lazy(matrix):
        return None
    shape: Shape = tuple(matrix.shape)
    return fans_of(shape, layout_of(layer, attribute))
