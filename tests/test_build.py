"""`build`, `defer` and `materialize`, beside plain construction."""

import copy
import math
import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import peft
import pytest
import torch
from libraries import run_python
from plain_construction import differences, tensors_of
from small_models import tiny
from torch import nn
from torch.nn.utils import parametrizations

import xinit
from xinit.torch import build, defer, materialize

KEY = xinit.Key(0)


def holding(setup):
    """Return a constructor of a layer that has a `weight`, and on which `setup` has run."""

    def make():
        layer = nn.Linear(300, 240)
        with torch.no_grad():
            setup(layer)
        return layer

    return make


def setting(values):
    return holding(lambda layer: setattr(layer, "weight", nn.Parameter(values(layer.weight))))


def through_erfinv(x, mean=0.5, std=0.02, a=0.47, b=0.6):
    low, high = (math.erf((bound - mean) / std / math.sqrt(2)) for bound in (a, b))
    return x.uniform_(low, high).erfinv_().mul_(std * math.sqrt(2)).add_(mean).clamp_(min=a, max=b)


def by_rejection(layer):
    while (outside := layer.weight.abs() > 0.03).any():
        layer.weight[outside] = torch.randn(int(outside.sum())) * 0.02


def in_rows(layer):
    layer.weight = nn.Parameter(torch.empty(240, 300))
    for n, row in enumerate(layer.weight):
        row.normal_(n % 3, 0.1)


def through_numpy(layer):
    array = layer.weight.detach().numpy()
    layer.weight.normal_()
    array[:5] = 1


def with_forward_pass():
    model = nn.Sequential(nn.LazyLinear(200), nn.BatchNorm1d(200), nn.Dropout(), nn.LazyLinear(30))
    model(torch.linspace(-1, 1, 64 * 50).reshape(64, 50) ** 3)
    return model


def in_inference_mode():
    with torch.inference_mode():
        layer = nn.Module()
        layer.register_buffer("table", torch.randn(100, 90).T.reshape(-1).to(torch.float64))
    return layer


CONSTRUCTORS = {
    "recurrent": lambda: nn.LSTM(60, 70, 2, bidirectional=True),
    "transformer": lambda: nn.Transformer(64, 4, 2, 2, 128, batch_first=True),
    "copied layers": lambda: nn.TransformerEncoder(nn.TransformerEncoderLayer(64, 4, batch_first=True), 2),
    "padding": lambda: nn.Embedding(500, 200, padding_idx=-3),
    "bfloat16": lambda: nn.Linear(300, 400).to(torch.bfloat16),
    "complex": lambda: nn.Linear(300, 40, dtype=torch.complex64),
    "channels last": lambda: nn.Conv2d(30, 40, 3).to(memory_format=torch.channels_last),
    "weight_norm": lambda: parametrizations.weight_norm(nn.Conv1d(60, 70, 3)),
    "spectral_norm": lambda: parametrizations.spectral_norm(nn.Linear(60, 70)),
    "orthogonal parametrization": lambda: parametrizations.orthogonal(nn.Linear(60, 70)),
    "pickled": lambda: pickle.loads(pickle.dumps(nn.Linear(300, 400))),
    "forward pass": with_forward_pass,
    "inference mode": in_inference_mode,
    "skip_init": lambda: nn.utils.skip_init(nn.Embedding, 300, 400).apply(nn.Embedding.reset_parameters),
    "orthogonal_": holding(lambda layer: nn.init.orthogonal_(layer.weight, 2)),
    "trunc_normal_": holding(lambda layer: nn.init.trunc_normal_(layer.weight, 0.1, 0.5, 0, 1)),
    "sparse_": holding(lambda layer: nn.init.sparse_(layer.bias.view(60, 4), 0.5)),
    "eye_": holding(lambda layer: nn.init.eye_(layer.weight)),
    "erfinv_": holding(lambda layer: through_erfinv(layer.weight)),
    "data": holding(lambda layer: setattr(layer.weight, "data", torch.randn(240, 300) * 3 + 1)),
    "state dict": holding(lambda layer: layer.load_state_dict({"weight": torch.eye(240, 300)}, strict=False)),
    "drop-in": holding(lambda layer: xinit.torch.kaiming_normal_(layer.weight)),
    "core function": setting(lambda x: xinit.sparse(x, 0.5)),
    "global generator": setting(lambda x: x.normal_(generator=torch.default_generator)),
    "own seed": setting(lambda x: xinit.normal(x, rng=5)),
    "own generator": setting(lambda x: torch.randn(240, 300, generator=torch.Generator().manual_seed(1))),
    "init_module": holding(xinit.torch.init_module),
    "rescaled by a value": holding(lambda layer: layer.weight.div_(layer.weight.std().item())),
    "rejection": holding(by_rejection),
    "rows": holding(in_rows),
    "numpy": holding(through_numpy),
    "tolist": setting(lambda x: torch.tensor(x.tolist())),
    "list of tensors": setting(lambda x: torch.tensor(data=[x[0, n] for n in range(300)])),
    "exponential_": holding(lambda layer: layer.weight.exponential_(3)),
    "bernoulli": setting(lambda x: torch.bernoulli(torch.full_like(x, 0.3))),
    "randint": setting(lambda x: torch.randint(-5, 5, x.shape).float()),
    "randperm": setting(lambda x: torch.arange(500.0)[torch.randperm(500)]),
    "normal": setting(lambda x: torch.normal(2.0, 3.0, x.shape)),
    "gamma": setting(lambda x: torch.distributions.Gamma(2.0, 3.0).sample(x.shape)),
    "out": holding(lambda layer: torch.rand(240, 300, out=layer.weight.data)),
    "cat": setting(lambda x: torch.cat([x.T, torch.zeros(5, 240)])),
    "foreach": holding(lambda layer: torch._foreach_mul_([layer.weight, layer.bias], 3.0)),
    "sort": setting(lambda x: x.sort().values),
    "attribute": holding(lambda layer: setattr(layer, "projection", torch.randn(300, 300))),
    "mask": holding(lambda layer: layer.register_buffer("mask", torch.ones(400, 400).tril().bool())),
    "views": holding(lambda layer: setattr(layer, "half_weight", nn.Parameter(layer.weight[120:]))),
    "expanded": holding(lambda layer: layer.register_buffer("rows", torch.randn(1, 80).expand(5, -1))),
    "split at random": setting(lambda x: torch.cat(torch.arange(99.0).tensor_split(torch.randint(99, (1,))))),
    "frozen": lambda: nn.Linear(30, 40).requires_grad_(False),
    "lora": lambda: peft.get_peft_model(
        tiny("llama", "AutoModelForCausalLM")(), peft.LoraConfig(use_dora=True)
    ),
}
MODEL_TYPES = "gpt2 llama mixtral mamba gemma2 qwen3 bert t5 whisper vit wav2vec2 convnext"


def assert_same_tensors(first, second):
    torch.testing.assert_close(tensors_of(first), tensors_of(second), rtol=0, atol=0)


@pytest.mark.parametrize("name", CONSTRUCTORS)
def test_any_constructor(name):
    make = CONSTRUCTORS[name]
    torch.manual_seed(5)
    state = torch.get_rng_state()
    model = build(make, rng=0)
    assert torch.equal(torch.get_rng_state(), state)
    assert differences(model, make) == []
    assert_same_tensors(materialize(defer(make, rng=0)), model)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda layer: layer.weight.data.mul_(1.05),
        lambda layer: layer.weight.data[-3].fill_(0.1),
        lambda layer: layer.requires_grad_(False),
    ],
)
def test_the_comparison_notices_a_difference(spoil):
    spoil(model := build(CONSTRUCTORS["padding"], rng=0))
    assert differences(model, CONSTRUCTORS["padding"])


@pytest.mark.parametrize("model_type", MODEL_TYPES.split())
def test_transformers(model_type):
    make = tiny(model_type, "AutoModelForCausalLM" if model_type in MODEL_TYPES.split()[:6] else "AutoModel")
    model = defer(make, rng=0)
    assert all(x.is_meta for x in model.parameters())
    assert differences(materialize(model), make) == []
    assert_same_tensors(model, build(make, rng=0))


@pytest.mark.parametrize(
    ("make", "draw"),
    [
        (holding(lambda layer: layer.weight.normal_(1, 2)), partial(xinit.normal, mean=1, std=2)),
        (setting(lambda x: torch.rand_like(x) * 2), partial(xinit.uniform, high=2)),
        (CONSTRUCTORS["drop-in"], xinit.kaiming_normal),
        (CONSTRUCTORS["orthogonal_"], partial(xinit.orthogonal, gain=2)),
        (
            CONSTRUCTORS["trunc_normal_"],
            partial(xinit.truncated_normal, mean=0.1, std=0.5, sigmas=(-0.2, 1.8)),
        ),
        (CONSTRUCTORS["erfinv_"], lambda x, rng: xinit.torch.trunc_normal_(x, 0.5, 0.02, 0.47, 0.6, rng)),
    ],
)
def test_the_surviving_draw_has_the_key_of_its_name(make, draw):
    weight = build(lambda: nn.Sequential(nn.Linear(3, 3), make()), rng=0)[1].weight
    assert torch.equal(weight, draw(torch.empty(240, 300), rng=KEY.fold("1.weight")))


@pytest.mark.parametrize("name", ["rows", "bernoulli", "rejection", "gamma", "attribute"])
def test_another_seed_gives_other_values(name):
    first, second = (list(tensors_of(build(CONSTRUCTORS[name], rng=seed)).values()) for seed in (0, 1))
    assert not any(map(torch.equal, first, second))


def test_each_draw_in_a_tensor_is_its_own():
    assert len(build(CONSTRUCTORS["rows"], rng=0).weight.unique(dim=0)) == 240


def test_with_no_rng_it_follows_the_global_seed():
    weights = []
    for seed in 1, 1, 2:
        torch.manual_seed(seed)
        weights.append(build(lambda: nn.Linear(9, 9)).weight)
    assert torch.equal(weights[0], weights[1])
    assert not torch.equal(weights[0], weights[2])


def test_what_was_read_or_derived_matches_the_final_weight():
    def setup(layer):
        layer.total, layer.kept = layer.weight.sum().item(), [layer.weight * 2]
        layer.twin = nn.Parameter(layer.weight.clone())
        layer.register_buffer("copy", copy.deepcopy(layer.weight.data))

    for layer in build(holding(setup), rng=0), materialize(defer(holding(setup), rng=0)):
        assert layer.total == pytest.approx(layer.weight.sum().item())
        for each in layer.kept[0] / 2, layer.twin, layer.copy:
            assert torch.equal(each, layer.weight)


def test_identity_aliases_attributes_and_hooks_survive():
    def setup(layer):
        layer.listed, layer.row = [layer.weight], layer.weight.data[3]
        layer.weight.no_decay = True
        layer.weight.register_hook(torch.zeros_like)

    for layer in build(holding(setup), rng=0), materialize(defer(holding(setup), rng=0)):
        assert layer.listed[0] is layer.weight
        assert layer.row.data_ptr() == layer.weight[3].data_ptr()
        assert vars(layer.weight) == {"no_decay": True}
        layer(torch.ones(300)).sum().backward()
        assert not layer.weight.grad.any()
        assert not [name for name in vars(layer) if "xinit" in name]


def test_a_model_that_existed_before_is_not_touched():
    base = nn.Linear(300, 300)
    values, address = base.weight.detach().clone(), base.weight.data_ptr()
    model = defer(lambda: nn.Sequential(base, nn.Linear(300, 2)), rng=0)
    materialize(model, xinit.xavier_normal)
    assert base.weight.data_ptr() == address
    assert torch.equal(base.weight, values)


def test_weights_replace_only_random_trainable_matrices():
    def make():
        layers = {name: nn.Linear(50, 60) for name in ("plain", "zero", "frozen", "masked", "scaled")}
        nn.init.zeros_(layers["zero"].weight)
        layers["frozen"].requires_grad_(False)
        layers["masked"].weight.data[:, :7] = 1
        layers["scaled"].weight.data.mul_(0.01)
        layers["masked"].weight.data.mul_(torch.arange(50) < 40)
        teacher = copy.deepcopy(layers["plain"]).requires_grad_(False)
        return nn.ModuleDict(layers | {"teacher": teacher, "embed": nn.Embedding(9, 9)}).double()

    expected = build(make, rng=0).state_dict()
    for name in "plain.weight", "masked.weight", "scaled.weight":
        expected[name] = xinit.kaiming_normal(expected[name], rng=KEY.fold(name))
    expected["masked.weight"][:, :7], expected["masked.weight"][:, 40:] = 1, 0
    expected["teacher.weight"] = expected["plain.weight"]
    for model in (
        build(make, xinit.kaiming_normal, rng=0),
        materialize(defer(make, rng=0), xinit.kaiming_normal),
    ):
        torch.testing.assert_close(model.state_dict(), expected, rtol=0, atol=0)


def test_weights_replace_a_draw_that_numpy_has_seen():
    layer = build(holding(lambda layer: layer.weight.detach().numpy()), xinit.xavier_normal, rng=0)
    assert torch.equal(layer.weight, xinit.xavier_normal(layer.weight, rng=KEY.fold("weight")))


def test_rules_override_anything():
    make = tiny("gpt2", "AutoModelForCausalLM")
    rules = {
        "*.ln_f.weight": xinit.zeros,
        "*.wpe.weight": lambda x, *, rng: x * 2,
        "*.0.attn.c_attn.weight": xinit.keep,
        "lm_head.weight": xinit.torch.ones_,
    }
    plain, model = (
        build(make, rng=0).transformer,
        build(make, xinit.lecun_normal, rules=rules, rng=0).transformer,
    )
    assert not model.ln_f.weight.any()
    assert (model.wte.weight == 1).all()
    assert torch.equal(model.wpe.weight, plain.wpe.weight * 2)
    assert torch.equal(model.h[0].attn.c_attn.weight, plain.h[0].attn.c_attn.weight)
    assert model.h[0].mlp.c_proj.weight.std().item() == pytest.approx(256**-0.5, rel=0.03)


def test_casting_wrapping_and_deleting_in_between():
    make, rules = tiny("llama"), {"layers.0.mlp.*": xinit.zeros, "layers.1.mlp.*": xinit.xavier_normal}
    whole = build(make, rules=rules, rng=0).to(torch.bfloat16)
    stage = copy.deepcopy(defer(make, rng=0)).to(torch.bfloat16)
    del stage.layers[0], stage.embed_tokens
    materialize(nn.Sequential(stage), rules=rules)
    assert_same_tensors(stage.layers[0], whole.layers[1])


def test_four_ranks_get_their_slices(tmp_path):
    def run(rank):
        source = f"import sharded_builds; sharded_builds.main({rank}, {str(tmp_path / 'store')!r})"
        env = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
        return run_python(source, cwd=Path(__file__).parent, env=env)

    with ThreadPoolExecutor(4) as pool:
        assert all(output.endswith("checked\n") for output in pool.map(run, range(4)))


def test_a_model_that_is_larger_than_memory():
    model = defer(lambda: nn.Sequential(nn.Linear(1 << 18, 1 << 18), nn.Linear(3, 3)), rng=0)
    del model[0]
    assert materialize(model)[0].weight.any()


def test_the_default_device():
    with torch.device("meta"):
        model = defer(lambda: nn.Linear(3, 3), rng=0)
        materialize(model)
    assert_same_tensors(model, build(lambda: nn.Linear(3, 3), rng=0, device="cpu"))


@pytest.mark.gpu
@pytest.mark.parametrize("name", CONSTRUCTORS)
def test_a_gpu_gets_the_same_bits(name):
    on_gpu = materialize(defer(CONSTRUCTORS[name], rng=0), device="cuda").state_dict()
    assert all(x.is_cuda for x in on_gpu.values())
    torch.testing.assert_close(
        on_gpu, build(CONSTRUCTORS[name], rng=0).state_dict(), rtol=0, atol=0, check_device=False
    )


def test_other_threads_draw_as_usual_and_nothing_stays_patched():
    def draw():
        torch.manual_seed(0)
        results.append(nn.init.trunc_normal_(nn.Linear(300, 300).weight).sum().item())

    def make():
        thread = threading.Thread(target=draw)
        thread.start()
        thread.join()
        raise KeyError("in the constructor")

    results, functions = [], dict(vars(nn.init))
    draw()
    with pytest.raises(KeyError, match="in the constructor"):
        build(make, rng=0)
    draw()
    assert results == results[:1] * 3
    assert vars(nn.init) == functions


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda model: model.to_empty(device="cpu"), "to_empty"),
        (lambda model: nn.init.zeros_(model[0].weight), "0.weight: it was written to after defer"),
        (
            lambda model: model.append(nn.Linear(2, 2, device="meta")),
            "1.weight: .* not made by the constructor",
        ),
        (lambda model: setattr(model[0], "bias", nn.Parameter(torch.empty(2, device="meta"))), "replaced"),
        (materialize, "materialized already"),
    ],
)
def test_changes_that_would_be_lost_are_refused(change, message):
    model = defer(lambda: nn.Sequential(nn.Linear(2, 2)), rng=0)
    change(model)
    with pytest.raises(ValueError, match=message):
        materialize(model)


def test_a_write_is_noticed_in_a_copy_too():
    model = defer(lambda: nn.Linear(2, 2), rng=0)
    model.load_state_dict({"bias": torch.ones(2, device="meta")}, strict=False)
    with pytest.raises(ValueError, match="bias: it was written to"):
        materialize(copy.deepcopy(model))
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(model)


def test_loaded_values_can_be_kept():
    model = defer(lambda: nn.Linear(2, 2), rng=0)
    model.load_state_dict({"bias": torch.ones(2)}, strict=False, assign=True)
    with pytest.raises(ValueError, match=r"give it xinit\.keep"):
        materialize(model)
    assert materialize(model, rules={"bias": xinit.keep}).bias.tolist() == [1, 1]


@pytest.mark.parametrize("options", [{"rules": {"typo": xinit.ones}}, {"shape": "not a shape"}])
def test_a_cached_constant_survives_a_failure(options):
    def make():
        layer = nn.Module()
        layer.register_buffer("mask", torch.ones(512, 512).tril())
        cache.append(layer.mask)
        torch.empty(options.get("shape", 1))
        return layer

    cache = []
    with pytest.raises((TypeError, ValueError)):
        build(make, rules=options.get("rules"), rng=0)
    assert torch.equal(cache[0], torch.ones(512, 512).tril())


def test_the_default_dtype_is_that_of_the_construction():
    make = setting(lambda x: torch.randint(1000, x.shape) / 1000)
    model = defer(make, rng=0)
    torch.set_default_dtype(torch.bfloat16)
    try:
        materialize(model)
    finally:
        torch.set_default_dtype(torch.float32)
    assert_same_tensors(model, build(make, rng=0))


def test_bad_arguments():
    with pytest.raises(TypeError, match="init_module"):
        build(nn.Linear(2, 2))
    with pytest.raises(ValueError, match="has no values"):
        build(lambda: nn.Linear(2, 2, device="meta"))
    with pytest.raises(TypeError, match="got a NoneType"):
        build(lambda: None)
    model = defer(lambda: nn.Linear(2, 2), rng=0)
    with pytest.raises(ValueError, match="'typo' matches no weight"):
        materialize(model, rules={"typo": xinit.ones})
    assert materialize(model).weight.any()
