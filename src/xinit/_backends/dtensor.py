"""The backend for PyTorch's DTensor: each rank fills its own pieces, with no communication."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch.distributed.tensor import DTensor, Replicate, distribute_tensor

from xinit._arguments import Shape
from xinit._backends.torch import Torch
from xinit._plans import Plan
from xinit._sampler import RawKey
from xinit._shard import Box

Run = tuple[slice, tuple[int, int]]  # a range of the local tensor, and the global (start, stop) that it holds


class Distributed(Torch):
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

    def default_rng(self) -> Any:
        raise ValueError(
            "a DTensor needs an rng (or generator) that is the same on every rank, "
            "and the global generator need not be; pass a seed or an xinit.Key"
        )

    def require_writable(self, x: Any) -> None:
        self.local.require_writable(_local(x))

    def create(self, plan: Plan, box: Box, key: RawKey) -> Any:
        local = self.local.empty(self.local_shape, plan.dtype)
        x = DTensor.from_local(
            local, self.mesh, self.placements, shape=torch.Size(box.shape), stride=Box.of(box.shape).steps
        )
        self.write(x, plan, box, key)
        return x

    def write(self, x: Any, plan: Plan, box: Box, key: RawKey) -> None:
        for local, piece in self.pieces(x, box):
            self.local.write(local, plan, piece, key)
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
    """Ask PyTorch which indices of each axis this rank holds, by sharding the indices themselves."""
    result = []
    for axis, size in enumerate(shape):
        indices = torch.arange(size, device="cpu").reshape(
            [-1 if n == axis else 1 for n in range(len(shape))]
        )
        along = [each if getattr(each, "dim", None) == axis else Replicate() for each in placements]
        held = _local(distribute_tensor(indices, mesh, along, src_data_rank=None)).flatten().numpy(force=True)
        breaks = [0, *(np.flatnonzero(np.diff(held) != 1) + 1).tolist(), len(held)] if len(held) else []
        result.append(
            [(slice(a, b), (int(held[a]), int(held[b - 1]) + 1)) for a, b in itertools.pairwise(breaks)]
        )
    return result
