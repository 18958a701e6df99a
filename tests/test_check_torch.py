"""`xinit.torch.check` and `xinit.torch.calibrate`."""

import copy
import dataclasses
import weakref
from functools import partial

import pytest
import torch
import transformers
from torch import nn
from torch.utils.checkpoint import checkpoint

import xinit
from xinit._check.record import random_signs
from xinit.torch import calibrate, check, init_module

X = xinit.normal(torch.empty(32, 64), rng=1)
TOKENS = torch.arange(3, 35).reshape(2, 16)


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


class Lambda(nn.Module):
    """A model whose forward pass is ``function(layers, x)``."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(self.layers, x)


def mlp(depth=4, activation=nn.ReLU, gain="relu"):
    layers = (layer for _ in range(depth) for layer in (nn.Linear(64, 64), activation()))
    return init_module(nn.Sequential(*layers), partial(xinit.kaiming_normal, gain=gain), rng=0)


def language_model(kind="llama"):
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=99, pad_token_id=0, num_key_value_heads=2, **sizes
    )
    return transformers.AutoModelForCausalLM.from_config(config)


def found(model, *args, **kwargs):
    return [(problem.kind, problem.name) for problem in check(model, *args, **kwargs).problems]


def figures(report):
    return [std for layer in report.layers for std in (layer.output_std, layer.gradient_std)]


@pytest.mark.parametrize("inplace", [False, True])
def test_figures_match_autograd(inplace):
    x = X.reshape(4, 8, 64)
    outputs = [x]
    for layer in mlp():
        outputs.append(layer(outputs[-1]))
    gradients = torch.autograd.grad(outputs[-1], outputs[1:], torch.tensor(random_signs([x])[0]).float())
    expected = [y.std(correction=0).item() for pair in zip(outputs[1:], gradients, strict=True) for y in pair]
    report = check(mlp(activation=partial(nn.ReLU, inplace)), x)
    assert [layer.name for layer in report.layers] == list("01234567")
    assert figures(report) == pytest.approx(expected, rel=1e-4)


def test_wrappers_and_modes_change_no_figure():
    model, expected = mlp(), figures(check(mlp(), X))
    checkpointed = Lambda(lambda layers, x: checkpoint(layers[0], x, use_reentrant=False), model)
    for variant in (nn.DataParallel(model), checkpointed, mlp().requires_grad_(False)):
        assert figures(check(variant, X)) == pytest.approx(expected)
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert figures(check(model, X)) == pytest.approx(expected)


@dataclasses.dataclass
class Output:
    logits: torch.Tensor
    note: str = ""


@pytest.mark.parametrize("wrap", [lambda y: (None, [y], y.argmax()), lambda y: {"a": {"b": y}}, Output])
def test_outputs_in_containers(wrap):
    model = Lambda(lambda layers, x: wrap(layers[0](x)), mlp())
    assert figures(check(model, X)) == figures(check(mlp(), X))


@pytest.mark.parametrize("call", [check, calibrate])
@pytest.mark.parametrize("fails", [False, True])
def test_the_model_is_left_as_it_was(call, fails):
    def forward(layers, x):
        y = layers[0](x)
        return y.reshape(7) if fails else y

    body = nn.Sequential(nn.Embedding(99, 8, max_norm=1), nn.BatchNorm1d(16), nn.Dropout(), nn.Linear(8, 8))
    model = Lambda(forward, body)
    body[1].bias.requires_grad_(False)
    body[3].weight.grad = torch.ones(8, 8)
    state, tensors = copy.deepcopy(model.state_dict()), [*model.parameters(), *model.buffers()]
    generator = torch.get_rng_state()

    if fails:
        with pytest.raises(RuntimeError, match="invalid for input"):
            call(model, TOKENS)
    else:
        call(model, TOKENS)
    changed = [name for name, x in model.state_dict().items() if not torch.equal(x, state[name])]
    assert changed == (["layers.0.3.weight"] if call is calibrate and not fails else [])
    assert list(map(id, tensors)) == list(map(id, [*model.parameters(), *model.buffers()]))
    assert [x.requires_grad for x in model.parameters()] == [True, True, False, True, True]
    assert [x.grad.sum() for x in model.parameters() if x.grad is not None] == [64]
    assert all(layer.training and not layer._forward_hooks for layer in model.modules())
    assert torch.equal(generator, torch.get_rng_state())


def test_hooks_that_a_model_adds_to_itself_are_not_left_behind():
    model = language_model()
    check(model, TOKENS, output_hidden_states=True)
    assert len(model(TOKENS, output_hidden_states=True).hidden_states) == 3


def test_no_activation_is_kept():
    outputs, alive = [], []

    def forward(layers, x):
        for layer in layers:
            outputs.append(weakref.ref(x := layer(x)))
        alive.extend(y() is not None for y in outputs)
        return x

    check(Lambda(forward, *(nn.Linear(64, 64) for _ in range(5))), X)
    assert alive[1:] == [False, False, False, True]


@pytest.mark.parametrize("kind", ["llama", "gpt_neox", "gemma", "mixtral"])
def test_language_models_are_sound(kind):
    assert not found(language_model(kind), TOKENS, labels=TOKENS)


@pytest.mark.parametrize("scale", [0, 1e-5])
def test_small_branches_heads_and_adapters_are_deliberate(scale):
    def residual(branch, last):
        nn.init.constant_(last.weight, scale)
        return Lambda(lambda layers, x: x + layers[0](x), nn.Sequential(branch, last))

    lora = residual(nn.Linear(64, 4), nn.Linear(4, 64, bias=False))
    blocks = [residual(nn.Linear(64, 64), nn.BatchNorm1d(64)) for _ in range(8)]
    head = nn.Linear(64, 10, bias=False)
    nn.init.normal_(head.weight, std=scale)
    assert not found(nn.Sequential(lora, *blocks), X)
    assert not found(nn.Sequential(lora, *blocks, head), X)


def test_a_cell_may_forget_its_first_steps():
    def forward(layers, x):
        state = None
        for _ in range(60):
            state = layers[0](x, state)
        return state[0]

    assert not found(Lambda(forward, nn.LSTMCell(64, 16)), X)


def test_masks_are_no_garbage():
    model = Lambda(lambda layers, x: layers[0](x) + model.mask, mlp())
    model.register_buffer("mask", torch.tensor([0, -torch.inf] * 32))
    assert not found(model, X)


def test_fans_from_the_wrong_axis():
    model = nn.Sequential(*(x for _ in range(8) for x in (nn.Conv2d(16, 16, 3, padding=1), nn.ReLU())))
    images = X.reshape(2, 16, 8, 8)
    assert not found(init_module(model, xinit.kaiming_normal, rng=0), images)
    for n, layer in enumerate(model[::2]):
        xinit.kaiming_normal_(layer.weight, layout="hwio", rng=n)
    assert found(model, images)[0][0] == "vanishing"


def test_a_norm_scale_near_zero():
    model = language_model()
    nn.init.normal_(model.model.layers[1].input_layernorm.weight, std=0.02)
    assert found(model, TOKENS) == [("vanishing", "model.layers.1.input_layernorm")]


@pytest.mark.parametrize(
    ("value", "kind"),
    [(torch.nan, "non-finite"), (-1, "non-finite"), (1e30, "exploding"), (1e-41, "vanishing")],
)
def test_garbage_in_a_buffer(value, kind):
    model = nn.Sequential(nn.Linear(64, 64), nn.BatchNorm1d(64))
    model[1].running_var.fill_(value)
    assert found(model, X) == [(kind, "1.running_var")]


def test_non_finite_inputs_and_gradients():
    (problem,) = check(mlp(), X * torch.nan).problems
    assert (problem.kind, problem.name, "check the batch" in problem.message) == ("non-finite", "0", True)
    assert found(Lambda(lambda layers, x: layers[0](x).sqrt(), mlp()), X) == [("non-finite", "layers.0.7")]


def test_dead_units_behind_a_layer_or_a_function():
    model = mlp()
    model[2].bias.data[:60] = -10
    functional = Lambda(lambda layers, x: layers[2](layers[1](layers[0](x).relu()).relu()), *model[:6:2])
    assert found(model, X) == [("dead", "2")]
    assert found(functional, X) == [("dead", "layers.1")]


def test_a_constant_matrix_repeats_its_units():
    model = nn.Sequential(nn.LayerNorm((32, 64)), nn.Linear(64, 64))
    nn.init.constant_(model[1].weight, 0.01)
    assert found(model, X) == [("duplicate", "1.weight")]


def test_copied_layers_are_duplicates_and_tied_ones_are_not():
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(64, 4, 64, batch_first=True), 2).eval()
    assert found(encoder, X[None]) == [("duplicate", "layers.1.self_attn.in_proj_weight")]
    model = mlp()
    model[2].weight = model[0].weight
    assert not found(model, X)


@pytest.mark.parametrize(("activation", "gain"), [(nn.GELU, "gelu"), (nn.SiLU, "silu")])
def test_calibrate_repairs_fifty_layers(activation, gain):
    model, x = mlp(50, activation, gain), X
    for layer in model[::2]:
        nn.init.normal_(layer.bias, std=0.3)
    assert model[:-1](X).var() > 4
    assert calibrate(model, X) is model
    for linear, function in zip(model[::2], model[1::2], strict=True):
        assert linear(x).var().item() == pytest.approx(1, abs=0.03)
        x = function(linear(x))


def test_calibrate_spares_frozen_and_zero_weights_and_scales_a_tie_once():
    model = mlp(5, gain=3)
    model[2].weight = model[0].weight
    model[4].requires_grad_(False)
    nn.init.zeros_(model[8].weight)
    frozen = model[4].weight.clone()
    calibrate(model, X)
    assert [model[:n](X).std().item() for n in (1, 7)] == pytest.approx([1, 1], abs=0.01)
    assert torch.equal(model[4].weight, frozen)
    assert not model[8].weight.any()


def test_calibrate_takes_linear_time():
    model, calls = mlp(40, gain=3), []
    model[0].forward = lambda x: calls.append(1) or nn.Linear.forward(model[0], x)
    calibrate(model, X)
    assert len(calls) == 2


def test_calibrate_spares_a_head_that_is_an_embedding():
    model = language_model("gemma")
    table = model.lm_head.weight.clone()
    report = check(calibrate(model, TOKENS), TOKENS)
    stds = [layer.output_std for layer in report.layers if layer.name.endswith("_proj")]
    assert stds == pytest.approx([1] * 14, abs=0.011)
    assert torch.equal(model.lm_head.weight, table)


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        ([X], TypeError, "expected a torch.nn.Module"),
        (nn.Linear(64, 4, device="meta"), ValueError, "meta device"),
        (nn.LazyLinear(4), ValueError, "is lazy"),
        (Lambda(lambda layers, x: x.argmax()), TypeError, "no floating-point array"),
    ],
)
def test_bad_models(model, error, message):
    with pytest.raises(error, match=message):
        check(model, X)


def test_biases_do_not_hide_a_layer_that_passes_nothing_on():
    model = mlp(6)
    for layer in model[::2]:
        nn.init.normal_(layer.bias)
    assert not check(model, X).problems
    nn.init.zeros_(model[4].weight)
    assert [(problem.kind, problem.name) for problem in check(model, X).problems] == [("dead", "4")]


@pytest.mark.parametrize("gain", ["relu", "tanh", 1])
def test_fans_from_the_wrong_axis_in_a_shallow_model(gain):
    model = nn.Sequential(nn.Linear(64, 256), nn.Tanh(), nn.Linear(256, 64), nn.Tanh(), nn.Linear(64, 10))
    for right in xinit.kaiming_normal, xinit.xavier_uniform:
        assert not check(init_module(model, partial(right, gain=gain), rng=0), X).problems
    init_module(model, partial(xinit.kaiming_normal, gain=gain, layout="io"), rng=0)
    assert "wrong axis" in check(model, X).problems[0].message


def test_a_final_norm_or_a_second_output_hides_nothing():
    steep = init_module(mlp(30, nn.Tanh), partial(xinit.xavier_normal, gain=10 / 3), rng=0)
    assert check(steep.append(nn.LayerNorm(64)), X).problems
    faint = Lambda(lambda layers, x: {"y": layers[0](x), "x": x}, mlp(30, gain=0.7))
    assert check(faint, X).problems[0].kind == "vanishing"


def test_what_the_forward_pass_writes_is_restored():
    def forward(layers, x):
        layers[0].weight.data.mul_(2)
        layers[0].bias.data = layers[0].bias + 1
        layers[0].seen.append(torch.rand(1, generator=layers[0].generator))
        return layers[0](x)

    layer = nn.Linear(64, 64)
    layer.seen, layer.generator = [], torch.Generator()
    before = copy.deepcopy(layer.state_dict())
    check(Lambda(forward, layer), X)
    torch.testing.assert_close(layer.state_dict(), before, rtol=0, atol=0)
    assert layer.seen == []
    assert torch.equal(layer.generator.get_state(), torch.Generator().get_state())
