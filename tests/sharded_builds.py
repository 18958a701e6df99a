"""What each of four gloo ranks checks of `defer` and `materialize`."""

import datetime
from unittest import mock

import pytest
import torch
from small_models import tiny
from torch import distributed, nn
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Shard, distribute_tensor, init_device_mesh
from torch.distributed.tensor.debug import CommDebugMode
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

import xinit
from xinit.torch import build, defer, materialize

MODELS = {
    # A vocabulary of 999 leaves the ranks uneven shards.
    "llama": tiny("llama", "AutoModelForCausalLM", vocab_size=999, pad_token_id=1, tie_word_embeddings=True),
    "mixtral": tiny("mixtral", "AutoModelForCausalLM"),
    "mamba": tiny("mamba", "AutoModelForCausalLM"),
    "whisper": tiny("whisper"),
}
COLUMNWISE, ROWWISE = (
    ("q_proj", "k_proj", "v_proj", "up_proj", "fc1", "in_proj"),
    ("o_proj", "down_proj", "fc2"),
)


def shard(model, mesh):
    if "tp" in mesh.mesh_dim_names:
        for name, layer in list(model.named_modules()):
            if name.endswith(COLUMNWISE + ROWWISE):
                style = ColwiseParallel() if name.endswith(COLUMNWISE) else RowwiseParallel()
                parallelize_module(layer, mesh["tp"], style)
    if "dp" in mesh.mesh_dim_names:
        for layers in [each for each in model.modules() if isinstance(each, nn.ModuleList)]:
            for layer in layers:
                fully_shard(layer, mesh=mesh["dp"])
        fully_shard(model, mesh=mesh["dp"])
    return model


def assert_slices_of(model, whole):
    expected = dict([*whole.named_parameters(), *whole.named_buffers()])
    found = dict([*model.named_parameters(), *model.named_buffers()])
    assert any(isinstance(x, DTensor) for x in found.values())
    found = {name: x.full_tensor() if isinstance(x, DTensor) else x for name, x in found.items()}
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


def check_models(mesh):
    for make in MODELS.values():
        model = shard(defer(make, rng=0), mesh)
        with CommDebugMode() as communication:
            materialize(model, device="cpu")
        assert communication.get_total_counts() == 0
        assert_slices_of(model, build(make, rng=0))


def check_training(mesh):
    make, tokens = MODELS["llama"], torch.arange(12)[None]
    rules = {"*.norm.weight": lambda x, *, rng: torch.arange(64.0, dtype=torch.float64) / 32}
    sharded = materialize(shard(defer(make, rng=0), mesh), xinit.xavier_normal, rules=rules)
    losses = []
    for model in sharded, build(make, xinit.xavier_normal, rules=rules, rng=0):
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        model(tokens, labels=tokens).loss.backward()
        optimizer.step()
        losses.append(model(tokens, labels=tokens).loss.item())
    assert losses[0] == pytest.approx(losses[1], rel=1e-5)


def check_pieces(mesh):
    """Slices, casts and exact arithmetic run on a rank's own piece."""

    def make():
        layer = nn.Module()
        layer.experts = nn.Parameter(torch.empty(6, 250, 70))
        for expert in layer.experts:
            nn.init.kaiming_uniform_(expert)
        layer.scaled = nn.Parameter(torch.randn(6, 50, 70) * torch.arange(70) + 1)
        layer.scaled.data[1:4, 3] = 0
        return layer.to(torch.float16)

    for axis in range(3):
        layer = defer(make, rng=0)
        for name, x in layer.named_parameters():
            setattr(layer, name, nn.Parameter(distribute_tensor(x, mesh, [Shard(axis)])))
        with mock.patch("xinit.torch._record.replay.replay_whole", side_effect=AssertionError):
            materialize(layer.to(torch.bfloat16))
        assert_slices_of(layer, build(make, rng=0).to(torch.bfloat16))

    written = defer(make, rng=0)
    nn.init.zeros_(written.scaled)
    with pytest.raises(ValueError, match="written to after defer"):
        materialize(fully_shard(written, mesh=mesh))
    with pytest.raises(ValueError, match="same on every rank"):
        materialize(fully_shard(defer(make), mesh=mesh))


def main(rank, store):
    distributed.init_process_group("gloo", f"file://{store}", datetime.timedelta(seconds=300), 4, rank)
    torch.manual_seed(rank)
    meshes = [
        init_device_mesh("cpu", shape, mesh_dim_names=names)
        for shape, names in [((4,), ("dp",)), ((4,), ("tp",)), ((2, 2), ("dp", "tp"))]
    ]
    for mesh in meshes:
        check_models(mesh)
    check_training(meshes[0])
    check_pieces(meshes[0])
    distributed.destroy_process_group()
    print("checked")
