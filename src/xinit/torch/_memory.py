"""The memory of a model's tensors. Each tensor stays the same object when its memory changes."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import torch

from xinit._backends import backend_of
from xinit._backends.torch import Torch, advise_huge_pages
from xinit._spec.shard import Box
from xinit._upstream.torch import local_tensor, swap_memory

Device: TypeAlias = "torch.device | str | int | None"


def backend_of_tensor(x: Any) -> Torch:
    backend = backend_of(x)
    assert isinstance(backend, Torch)
    return backend


def pieces(x: Any) -> Iterator[tuple[Any, Box]]:
    """Yield a view of each part of `x` that this process holds, with its place in the whole."""
    return backend_of_tensor(x).pieces(x, Box.of(tuple(x.shape)))


def reallocate(devices: Mapping[Any, Any]) -> None:
    """Give each tensor empty memory on its device. Tensors that shared a storage still do."""
    storages: dict[Any, Any] = {}
    for x, device in devices.items():
        local = local_tensor(x)
        old = local.untyped_storage()
        if old not in storages:
            storages[old] = torch.UntypedStorage(old.nbytes(), device=device)
        new = torch.empty(0, dtype=local.dtype, device=device)
        swap_memory(x, new.set_(storages[old], local.storage_offset(), local.shape, local.stride()))


def as_device(device: Any) -> Any:
    """Return the device that a tensor made with `device=` reports: "cuda" gains its index."""
    device = torch.empty(0, device=device).device
    if device.type == "meta":
        raise ValueError("device='meta' holds no values; give a real device, such as 'cpu' or 'cuda'")
    return device


def move_the_rest(tensors: Iterable[Any], device: Any) -> None:
    """Bring the tensors that have values already to `device`."""
    for x in tensors:
        if x.device != device:
            swap_memory(x, local_tensor(x).to(device))


def advise(x: Any) -> None:
    """Prepare memory that is about to be written for the first time."""
    if x.is_cpu and x.layout is torch.strided:
        advise_huge_pages(local_tensor(x))
