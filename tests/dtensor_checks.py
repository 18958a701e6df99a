"""What each rank of a gloo process group checks."""

import datetime
import itertools
from functools import partial

import pytest
import torch
from torch import distributed, nn
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor, init_device_mesh
from torch.distributed.tensor.debug import CommDebugMode
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

import xinit
from xinit import torch as init


def build():
    return nn.ModuleDict(
        {
            "embed": nn.Embedding(11, 8, padding_idx=7),
            "up": nn.Linear(8, 20),
            "norm": nn.BatchNorm1d(20),
            "down": nn.Linear(20, 2),  # three ranks leave one of them an empty shard
            "lstm": nn.LSTM(8, 5),
        }
    )


def check_placements(mesh):
    forms = [xinit.kaiming_normal_, xinit.orthogonal_, partial(xinit.sparse_, sparsity=0.5), xinit.identity_]
    choices = itertools.product([Shard(0), Shard(1), Replicate()], repeat=mesh.ndim)
    for placements, shape in itertools.product(choices, [(7, 10), (1, 2)]):
        x = distribute_tensor(torch.zeros(shape), mesh, placements)
        for form in forms:
            version = x._version
            with CommDebugMode() as communication:
                form(x, rng=5)
            assert communication.get_total_counts() == 0
            assert x._version > version
            assert torch.equal(x.full_tensor(), form(torch.empty(shape), rng=5))
        new = xinit.xavier_uniform(x, rng=5)
        assert new.placements == x.placements
        assert torch.equal(new.full_tensor(), xinit.xavier_uniform(torch.empty(shape), rng=5))

    init.trunc_normal_(x, generator=torch.Generator().manual_seed(1))
    assert torch.equal(x.full_tensor(), xinit.truncated_normal(shape, rng=torch.Generator().manual_seed(1)))
    assert torch.equal(init.eye_(x).full_tensor(), torch.eye(*shape))
    kernel = distribute_tensor(torch.ones(6, 3, 2), mesh, [Shard(0)] * mesh.ndim)
    assert torch.equal(init.dirac_(kernel, 2).full_tensor(), nn.init.dirac_(torch.ones(6, 3, 2), 2))
    with pytest.raises(RuntimeError, match="same on every rank"):
        init.normal_(x)
    short = DTensor.from_local(torch.zeros(1), mesh, [Shard(0)] * mesh.ndim, shape=(40,), stride=(1,))
    with pytest.raises(ValueError, match="this rank holds shape"):
        xinit.normal_(short, rng=0)
    with pytest.raises(ValueError, match="redistribute"):
        xinit.normal_(DTensor.from_local(torch.zeros(2), mesh, [Partial()] * mesh.ndim), rng=0)


def check_fsdp(mesh):
    with torch.device("meta"):
        model = nn.Sequential(*build().values())
    if mesh.ndim == 2:  # tensor parallelism under FSDP gives strided shards
        parallelize_module(model, mesh["tp"], {"1": ColwiseParallel(), "3": RowwiseParallel()})
    fully_shard(model, mesh=mesh["dp"])
    model.to_empty(device="cpu")
    with pytest.raises(ValueError, match="same on every rank"):
        init.init_module(model)
    init.init_module(model, rng=3)
    expected = init.init_module(nn.Sequential(*build().values()), rng=3).state_dict()
    for name, x in model.state_dict().items():
        assert torch.equal(x.full_tensor() if isinstance(x, DTensor) else x, expected[name]), name


def check_ddp():
    wrapped = init.init_module(nn.parallel.DistributedDataParallel(build()), rng=3)
    torch.testing.assert_close(wrapped.module.state_dict(), init.init_module(build(), rng=3).state_dict())


def main(rank, ranks, store):
    timeout = datetime.timedelta(seconds=180)
    distributed.init_process_group("gloo", f"file://{store}", timeout, ranks, rank)
    torch.manual_seed(rank)
    shape = (2, 2) if ranks == 4 else (ranks,)
    mesh = init_device_mesh("cpu", shape, mesh_dim_names=("dp", "tp")[: len(shape)])
    check_placements(mesh)
    check_fsdp(mesh)
    check_ddp()
    distributed.destroy_process_group()
    print("checked")
