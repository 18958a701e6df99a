"""The backend for PyTorch's DTensor: each rank fills its own pieces, with no communication."""

import itertools
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.distributed.tensor import DTensor, Replicate, distribute_tensor

from xinit._backends.torch import Torch
from xinit._plans import Plan
from xinit._spec.arguments import Shape
from xinit._spec.shard import Box
from xinit._stream.sampler import RawKey

Run = tuple[slice, tuple[int, int]]  # a range of the local tensor, and the global (start, stop) that it holds


class Distributed(Torch):
    spans_processes = True

    def __init__(self, x: Any) -> None:
        local = _local(x)
        self.local, self.local_shape = Torch.of(local), local.shape
        super().__init__(self.local.device, fake=not self.local.has_data)
        self.mesh, self.placements = x.device_mesh, x.placements
        if not all(placement.is_replicate() or hasattr(placement, "dim") for placement in self.placements):
            raise ValueError(
                f"a DTensor with placements {self.placements} is not made of slices of the whole; "
                "redistribute it to Shard or Replicate"
            )
        if self.has_data and local.numel():
            runs = _runs(self.mesh, self.placements, tuple(x.shape))
            expected = tuple(sum(index.stop - index.start for index, _ in axis) for axis in runs)
            if self.local_shape != expected:
                raise ValueError(
                    f"this rank holds shape {tuple(self.local_shape)} of a DTensor whose placements give it "
                    f"{expected}; fill to_local() with shard=xinit.Shard(global_shape, offset)"
                )

    @classmethod
    def of(cls, x: Any) -> Torch:
        return cls(x)

    def require_writable(self, x: Any) -> None:
        self.local.require_writable(_local(x))

    def create(self, plan: Plan, box: Box, key: RawKey) -> Any:
        local = torch.empty(self.local_shape, dtype=getattr(torch, plan.dtype.name), device=self.device)
        x = DTensor.from_local(
            local, self.mesh, self.placements, shape=torch.Size(box.shape), stride=Box.of(box.shape).steps
        )
        self.fill(x, plan, box, key)
        return x

    def fill(self, x: Any, plan: Plan, box: Box, key: RawKey) -> None:
        for local, piece in self.pieces(x, box):
            self.local.fill(local, plan, piece, key)
        torch.autograd.graph.increment_version(x)

    def pieces(self, x: Any, box: Box) -> Iterator[tuple[Any, Box]]:
        local = _local(x).detach()
        if self.has_data and local.numel():
            for runs in itertools.product(*_runs(self.mesh, self.placements, box.shape)):
                yield local[tuple(index for index, _ in runs)], box.piece([held for _, held in runs])


def _local(x: Any) -> Any:
    with torch.no_grad():
        return x.to_local()


@lru_cache(maxsize=256)
def _runs(mesh: Any, placements: tuple[Any, ...], shape: Shape) -> list[list[Run]]:
    """Return, for each axis, the runs of consecutive indices that this rank holds."""
    return [_as_runs(_held_indices(mesh, placements, shape, axis)) for axis in range(len(shape))]


def _held_indices(mesh: Any, placements: tuple[Any, ...], shape: Shape, axis: int) -> NDArray[np.int64]:
    """Ask PyTorch which indices of an axis this rank holds, by sharding the indices themselves."""
    line = [size if n == axis else 1 for n, size in enumerate(shape)]
    indices = torch.arange(shape[axis], device="cpu").reshape(line)
    along = [each if getattr(each, "dim", None) == axis else Replicate() for each in placements]
    held = _local(distribute_tensor(indices, mesh, along, src_data_rank=None))
    return np.asarray(held.flatten().numpy(force=True))


def _as_runs(indices: NDArray[np.int64]) -> list[Run]:
    if not len(indices):
        return []
    jumps = (np.flatnonzero(np.diff(indices) != 1) + 1).tolist()
    return [
        (slice(start, stop), (int(indices[start]), int(indices[stop - 1]) + 1))
        for start, stop in itertools.pairwise([0, *jumps, len(indices)])
    ]


BACKEND = Distributed
