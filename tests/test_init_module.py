import copy
import math
from functools import partial

import pytest
import torch
import transformers
from small_models import tiny
from torch import nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper

import xinit
from xinit.torch import describe_module, init_module

WIDTH, DEPTH = 128, 2
GPT_RULES = {
    "head.weight": partial(xinit.normal, std=0.02),
    "*.out_proj.weight": partial(xinit.xavier_uniform, gain=1 / math.sqrt(2 * DEPTH)),
}


class GPT(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(300, WIDTH, padding_idx=-2)
        self.blocks = nn.ModuleList(nn.TransformerEncoderLayer(WIDTH, 4, 256) for _ in range(DEPTH))
        self.norm = nn.BatchNorm1d(WIDTH)
        self.head = nn.Linear(WIDTH, 300, bias=False)
        self.head.weight = self.embed.weight
        self.register_buffer("mask", torch.ones(4))


def spoiled(model):
    for x in model.state_dict().values():
        x.fill_(9)
    return model


def assert_same_state(first, second):
    for x, y in zip(first.state_dict().values(), second.state_dict().values(), strict=True):
        assert torch.equal(x, y)


def assert_variance(x, expected):
    assert x.var().item() == pytest.approx(expected, rel=4 * math.sqrt(2 / x.numel()))


def test_a_gpt():
    model = init_module(spoiled(GPT()), rules=GPT_RULES, rng=0)
    embedding = xinit.normal(model.embed.weight, std=0.02, rng=xinit.Key(0).fold("embed.weight"))
    embedding[-2] = 0
    assert model.head.weight is model.embed.weight
    assert torch.equal(model.embed.weight, embedding)
    for block in model.blocks:
        assert_variance(block.self_attn.in_proj_weight, 1 / WIDTH)
        assert_variance(block.self_attn.out_proj.weight, 1 / WIDTH / (2 * DEPTH))
        assert_variance(block.linear1.weight, 2 / (WIDTH + 256))
        assert (block.norm1.weight == 1).all()
    assert not any(x.any() for name, x in model.named_parameters() if name.endswith("bias"))
    assert_same_state(model.norm, nn.BatchNorm1d(WIDTH))
    assert (model.mask == 9).all()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_meta_compiled_and_checkpointed_models_get_the_same_parameters():
    with torch.device("meta"):
        model = GPT()
    assert describe_module(model, rules=GPT_RULES) == describe_module(GPT(), rules=GPT_RULES)
    with pytest.raises(ValueError, match=r"embed\.weight: it is on the meta device"):
        init_module(model)
    model.to_empty(device="cpu").mask.fill_(1)
    model.head.weight = model.embed.weight
    model.blocks[1] = checkpoint_wrapper(model.blocks[1])
    init_module(torch.compile(model, backend="eager"), rules=GPT_RULES, rng=0)
    assert_same_state(model, init_module(GPT(), rules=GPT_RULES, rng=0))


def test_it_follows_the_global_seed():
    first, second = nn.Linear(4, 4), nn.Linear(4, 4)
    for model in first, second:
        torch.manual_seed(0)
        init_module(model)
    assert_same_state(first, second)
    assert not torch.equal(init_module(second).weight, first.weight)


@pytest.mark.parametrize(
    "layer",
    [
        nn.LSTM(6, 8, 2, bidirectional=True),
        nn.LSTM(6, 8, proj_size=4),
        nn.GRU(6, 8),
        nn.RNN(6, 8),
        nn.LSTMCell(6, 8),
    ],
)
def test_each_recurrent_gate_is_orthogonal(layer):
    for name, x in init_module(layer, xinit.orthogonal, rng=0).named_parameters():
        for gate in x.detach().split(8):
            if "bias" in name:
                assert not gate.any()
            else:
                torch.testing.assert_close(torch.linalg.svdvals(gate), torch.ones(min(gate.shape)))


@pytest.mark.parametrize(
    ("layer", "fan_in", "fan_out"),
    [
        (nn.Conv2d(512, 512, 3, groups=512), 9, 9),
        (nn.Conv1d(64, 128, 5, groups=4), 80, 160),
        (nn.ConvTranspose2d(16, 64, 3), 144, 576),
        (nn.ConvTranspose2d(64, 32, 3, groups=2), 288, 144),
        (nn.Bilinear(10, 20, 30), 200, 30),
    ],
)
def test_fans_come_from_the_layer(layer, fan_in, fan_out):
    assert f"({fan_in}, {fan_out})" in describe_module(layer)
    assert_variance(init_module(layer, xinit.lecun_normal, rng=0).weight, 1 / fan_in)
    rule = partial(xinit.kaiming_normal, mode="fan_out")
    assert_variance(init_module(layer, rules={"weight": rule}, rng=0).weight, 2 / fan_out)


def test_a_bound_layout_wins():
    fused = init_module(nn.Linear(64, 192), partial(xinit.xavier_normal, layout=xinit.Layout("oi", 3)), rng=0)
    assert_variance(fused.weight, 1 / 64)


def test_attention_with_separate_projections():
    layer = init_module(nn.MultiheadAttention(64, 4, kdim=32, vdim=16, add_bias_kv=True), rng=0)
    assert_variance(layer.k_proj_weight, 2 / 96)
    assert not layer.bias_k.any()


def test_keep_and_rules_on_normalization_layers():
    model = nn.Sequential(
        nn.BatchNorm1d(2), nn.BatchNorm1d(2, affine=False), nn.BatchNorm1d(2), nn.BatchNorm1d(2)
    )
    rules = {"[01].*": xinit.keep, "2.weight": xinit.zeros, "2.bias": xinit.keep, "3.[wb]*": xinit.keep}
    state = init_module(spoiled(model), rules=rules).state_dict()
    changed = {name: x.sum().item() for name, x in state.items() if (x != 9).any()}
    assert changed == {"2.weight": 0, "2.running_mean": 0, "2.running_var": 2, "2.num_batches_tracked": 0}


def test_a_users_function():
    layer = init_module(spoiled(nn.Embedding(3, 2, padding_idx=1)), rules={"weight": lambda x, rng: x + 1})
    assert layer.weight.tolist() == [[10, 10], [0, 0], [10, 10]]


def test_a_failing_function_runs_before_the_other_rules():
    model = spoiled(nn.Sequential(nn.Linear(2, 2), nn.LayerNorm(2), nn.Linear(2, 2)))
    with pytest.raises(ValueError, match=r"2\.bias must return an array"):
        init_module(model, rules={"2.bias": lambda x, rng: None})
    assert all((x == 9).all() for x in model.parameters())


def test_all_problems_are_reported_before_anything_is_written():
    normed = nn.utils.parametrizations.weight_norm(nn.Linear(2, 2))
    model = nn.Sequential(
        nn.Linear(2, 2), nn.ParameterDict({"weight": torch.ones(2)}), normed, nn.Linear(2, 2)
    )
    before = copy.deepcopy(model)
    with pytest.raises(ValueError, match="nothing was written") as error:
        init_module(
            model, rules={"3.bias": xinit.xavier_uniform, "*.original1": xinit.normal, "typo": xinit.ones}
        )
    problems = [
        "1.weight: there is no default",
        "original0: it is parametrized",
        "original1: it is parametrized",
    ]
    for problem in [*problems, "3.bias: shape (2,) has too few axes", "'typo' matches no weight"]:
        assert problem in str(error.value)
    assert_same_state(model, before)
    assert not init_module(normed, rules={"parametrizations.*": xinit.keep}).bias.any()
    with pytest.raises(ValueError, match="lazy"):
        init_module(nn.LazyLinear(3))


def test_the_table_names_the_buffers_left_alone():
    assert describe_module(GPT()).endswith("\nleft alone: mask")


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("parametrize", [nn.utils.weight_norm, nn.utils.spectral_norm])
def test_hooked_weights_are_refused(parametrize):
    with pytest.raises(ValueError, match="parametrized"):
        init_module(parametrize(nn.Linear(2, 2)), rules={"weight*": xinit.normal})


def test_only_the_embedding_itself_has_a_padding_row():
    layer = nn.Embedding(4, 4, padding_idx=0)
    layer.scale = nn.Parameter(torch.empty(4))
    assert init_module(layer, rules={"scale": xinit.ones}).scale.all()


@pytest.mark.parametrize("weights", [xinit.xavier_uniform, xinit.lecun_normal])
def test_a_tied_embedding_starts_near_the_uniform_loss(weights):
    rules = {xinit.where(role="scale"): xinit.ones}
    model = init_module(tiny("gpt2", "AutoModelForCausalLM")(), weights, rules=rules, rng=0)
    tokens = torch.randint(1000, (4, 50), generator=torch.Generator().manual_seed(0))
    assert model(tokens, labels=tokens).loss.item() == pytest.approx(math.log(1000), rel=0.15)
    assert_variance(
        model.transformer.wpe.weight, 1 / 64 if weights is xinit.lecun_normal else 2 / (64 + 1024)
    )


def test_a_users_function_gets_the_layers_layout():
    layer = nn.ConvTranspose2d(256, 4, 3)
    init_module(layer, lambda x, *, rng: xinit.kaiming_normal(x, rng=rng), rng=0)
    assert_variance(layer.weight, 2 / (256 * 9))


@pytest.mark.parametrize(
    ("shape", "rule"),
    [
        ((8, 512, 128), xinit.xavier_uniform),
        ((512, 128), xinit.kaiming_normal),
        ((512, 128), lambda x, *, rng: xinit.kaiming_normal_(x, rng=rng)),
    ],
)
def test_an_unknown_layers_layout_is_never_guessed(shape, rule):
    with pytest.raises(ValueError, match="ambiguous without a layout"):
        init_module(nn.ParameterList([torch.empty(shape)]), rules={"0": rule})


def test_the_conv1d_of_transformers():
    layer = init_module(transformers.Conv1D(nf=50, nx=400), xinit.lecun_normal, rng=0)
    assert_variance(layer.weight, 1 / 400)


def test_frozen_weights_need_a_rule_unless_all_are_frozen():
    model = spoiled(nn.Sequential(nn.Linear(2, 2).requires_grad_(False), nn.BatchNorm1d(2)))
    with pytest.raises(ValueError, match=r"0\.weight: it is frozen.*where\(trainable=False\)"):
        init_module(model)
    init_module(model, rules={xinit.where(trainable=False): xinit.keep})
    assert (model[0].weight == 9).all()
    assert_same_state(model[1], nn.BatchNorm1d(2))
    assert not init_module(model, rules={xinit.where(trainable=False): xinit.default})[0].bias.any()
    assert not init_module(spoiled(model).requires_grad_(False))[0].bias.any()


def test_a_meta_model_keeps_its_ties_and_needs_values_for_its_buffers():
    with torch.device("meta"):
        model = GPT()
    with pytest.raises(ValueError, match="mask: it is on the meta device, and nothing gives it values"):
        init_module(model, rng=0, device="cpu")
    init_module(model, rules={"mask": xinit.ones}, rng=0, device="cpu")
    assert model.head.weight is model.embed.weight
    assert_same_state(model, init_module(GPT(), rng=0))


class Gated(nn.Linear):
    def __init__(self):
        super().__init__(300, 200)
        self.gate, self.out = nn.Parameter(torch.empty(5000)), nn.Linear(200, 200)
        self.register_buffer("steps", torch.tensor(3))

    def reset_parameters(self):
        nn.init.normal_(self.weight, std=5)
        nn.init.constant_(self.bias, -2)
        if hasattr(self, "gate"):
            nn.init.uniform_(self.gate, 1, 2)
            nn.init.zeros_(self.out.weight)
            self.steps.zero_()


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_an_unknown_layer_gets_its_own_reset(device):
    with torch.device(device):
        model = spoiled(nn.Sequential(Gated(), nn.PReLU(3)))
    layer, key = init_module(model, xinit.lecun_normal, rng=0, device="cpu")[0], xinit.Key(0)
    assert torch.equal(layer.weight, xinit.lecun_normal(layer.weight, rng=key.fold("0.weight")))
    assert torch.equal(layer.gate, xinit.uniform(layer.gate, 1, 2, rng=key.fold("0.gate")))
    assert (layer.bias == -2).all()
    assert not any(x.any() for x in (layer.out.weight, layer.out.bias, layer.steps))
    assert model[1].weight.tolist() == [0.25] * 3


class Masked(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.state = nn.Parameter(torch.ones(30, 30)), [torch.ones(3)]

    def reset_parameters(self):
        self.mask = torch.rand(30, 30) > 0.5
        self.weight.data.normal_().mul_(self.mask)
        self.weight.data /= self.weight.std().item()
        self.state[0].zero_()


def test_a_reset_that_reads_values_and_sets_attributes():
    first, second = (init_module(Masked(), rng=seed) for seed in (0, 1))
    assert not torch.equal(first.weight, second.weight)
    assert torch.equal(first.weight != 0, first.mask)
    assert first.weight.std().item() == pytest.approx(1)
    describe_module(layer := Masked())
    assert layer.state[0].all()


def test_a_reset_that_needs_values_is_refused_on_the_meta_device():
    class Halving(nn.PReLU):
        def reset_parameters(self):
            self.weight.data.mul_(0.5)

    with pytest.raises(ValueError, match="needs its old values"):
        init_module(Halving(device="meta"), device="cpu")


def test_a_dry_run_does_not_reset():
    model = spoiled(nn.PReLU())
    assert "own values" in describe_module(model)
    assert model.weight.item() == 9


def test_statistics_are_reset_with_their_layer():
    rules = {"0.weight": xinit.ones, "0.bias": xinit.zeros, "1.weight": xinit.zeros, "*": xinit.keep}
    model = init_module(spoiled(nn.Sequential(nn.BatchNorm1d(2), nn.BatchNorm1d(2))), rules=rules)
    assert_same_state(model[0], nn.BatchNorm1d(2))
    assert (model[1].running_var == 9).all()
    assert (init_module(spoiled(model), rules={"*.running_*": xinit.keep})[0].running_var == 9).all()
