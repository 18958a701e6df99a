"""`xinit.torch` beside `torch.nn.init`."""

import inspect

import pytest
import torch
import transformers
from scipy import stats
from torch.fx.experimental.proxy_tensor import make_fx

import xinit
from xinit import torch as init

NAMES = ["calculate_gain", *(name for name in dir(torch.nn.init) if name.endswith("_") and name[0] != "_")]


@pytest.mark.parametrize("name", NAMES)
def test_signatures(name):
    ours, theirs = (
        inspect.signature(getattr(module, name)).parameters.values() for module in (init, torch.nn.init)
    )
    assert [(p.name, p.kind, p.default) for p in ours] == [(p.name, p.kind, p.default) for p in theirs]


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("uniform_", (-2, 5)),
        ("normal_", (1, 3)),
        ("trunc_normal_", (0, 0.02)),
        ("trunc_normal_", (1, 2, 0.5, 4)),
        ("xavier_uniform_", (2,)),
        ("xavier_normal_", ()),
        ("kaiming_uniform_", (5**0.5,)),
        ("kaiming_normal_", (0.3, "fan_out", "tanh")),
        ("orthogonal_", (-2,)),
        ("sparse_", (0.25, 2)),
    ],
)
def test_distributions(name, args):
    shape = (300, 200) if name == "sparse_" else (100, 70, 9)
    ours, theirs = (
        getattr(module, name)(torch.empty(shape), *args, generator=torch.Generator().manual_seed(0)).flatten()
        for module in (init, torch.nn.init)
    )
    assert stats.ks_2samp(ours, theirs).pvalue > 1e-3
    assert ours.std().item() == pytest.approx(theirs.std().item(), rel=0.02)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64])
@pytest.mark.parametrize(
    ("name", "shape", "args"),
    [
        ("eye_", (3, 5), ()),
        ("dirac_", (6, 2, 3), (2,)),
        ("dirac_", (4, 6, 4, 3), ()),
        ("dirac_", (3, 1, 2, 2, 1), (3,)),
    ],
)
def test_fixed_values(dtype, name, shape, args):
    ours, theirs = (
        getattr(module, name)(torch.ones(shape, dtype=dtype), *args) for module in (init, torch.nn.init)
    )
    assert torch.equal(ours, theirs)


@pytest.mark.parametrize(
    ("name", "x", "args"),
    [
        ("uniform_", torch.empty(3), (2, 1)),
        ("uniform_", torch.empty(3, dtype=torch.int64), ()),
        ("uniform_", torch.empty(1).expand(3), ()),
        ("normal_", torch.empty(3), (0, -1)),
        ("normal_", torch.empty(3), (0, 1, "seed")),
        ("trunc_normal_", torch.empty(3), (0, 1, 1, -1)),
        ("xavier_uniform_", torch.empty(3), ()),
        ("xavier_normal_", torch.empty(3, 3), (-1,)),
        ("kaiming_normal_", torch.empty(3, 3), (0, "fan_avg")),
        ("kaiming_uniform_", torch.empty(3, 3), (0, "fan_in", "cube")),
        ("orthogonal_", torch.empty(3), ()),
        ("sparse_", torch.empty(3, 3, 3), (0.5,)),
        ("eye_", torch.empty(3, 3, 3), ()),
        ("dirac_", torch.empty(3, 3), ()),
        ("dirac_", torch.empty(3, 3, 3), (2,)),
    ],
)
def test_exception_types(name, x, args):
    with pytest.raises((RuntimeError, TypeError, ValueError)) as theirs:
        getattr(torch.nn.init, name)(x, *args)
    with pytest.raises(theirs.type):
        getattr(init, name)(x, *args)


def test_an_empty_tensor_warns_in_kaiming():
    with pytest.warns(UserWarning, match="^Initializing zero-element tensors is a no-op$"):
        init.kaiming_uniform_(torch.empty(0, 3))


def test_manual_seed_parameters_and_views():
    weight = torch.nn.Parameter(torch.zeros(4, 6))
    torch.manual_seed(1)
    init.xavier_uniform_(weight[:, ::2])
    torch.manual_seed(1)
    assert torch.equal(weight[:, ::2], init.xavier_uniform_(torch.empty(4, 3)))
    assert not weight[:, 1::2].any()
    assert (weight.requires_grad, weight.grad_fn) == (True, None)


def test_autograd_notices_the_write():
    weight = torch.nn.Parameter(torch.ones(3, 3))
    loss = (weight**2).sum()
    init.normal_(weight)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_inference_mode_autocast_and_default_devices():
    expected = init.orthogonal_(torch.empty(9, 9), generator=torch.Generator().manual_seed(0))
    for context in torch.inference_mode(), torch.autocast("cpu"), torch.device("meta"):
        with context:
            x = init.orthogonal_(torch.empty(9, 9, device="cpu"), generator=torch.Generator().manual_seed(0))
        assert torch.equal(x, expected)


@pytest.mark.parametrize(
    "name", ["xavier_uniform_", "xavier_normal_", "kaiming_uniform_", "uniform_", "normal_"]
)
def test_complex_tensors(name):
    ours, theirs = (
        getattr(module, name)(torch.empty(300, 300, dtype=torch.cfloat)) for module in (init, torch.nn.init)
    )
    assert ours.std().item() == pytest.approx(theirs.std().item(), rel=0.02)


def test_storage_stays_resizable_and_a_freed_one_is_refused():
    x = init.normal_(torch.empty(4, 4))
    view = x[1:]
    x.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="freed"):
        init.normal_(view)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_inside_compile_and_grad():
    def noisy(x):
        return (init.normal_(torch.empty(3), generator=5) * x).sum()

    expected = init.normal_(torch.empty(3), generator=5)
    assert torch.compile(noisy, backend="aot_eager")(torch.ones(3)) == expected.sum()
    assert torch.equal(torch.func.grad(noisy)(torch.ones(3)), expected)


def test_the_drop_ins_can_be_put_into_torch_nn_init(monkeypatch):
    for name in NAMES:
        monkeypatch.setattr(torch.nn.init, name, getattr(init, name))
    assert torch.nn.LayerNorm(2).weight.tolist() == [1, 1]
    assert torch.nn.Linear(100, 100).weight.max().item() == pytest.approx(0.1, rel=0.01)


class Noisy(torch.nn.Module):
    def __init__(self, fill):
        super().__init__()
        self.fill = fill

    def forward(self, x):
        return self.fill(torch.zeros_like(x)) + x


TRACERS = {
    "export": lambda model, x: torch.export.export(model, (x,)).module(),
    "make_fx": lambda model, x: make_fx(model)(x),
    "jit.trace": lambda model, x: torch.jit.trace(model, x, check_trace=False),
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("tracer", TRACERS)
def test_a_traced_graph_draws(tracer):
    x = torch.zeros(100, 100)
    graph = TRACERS[tracer](Noisy(init.xavier_normal_), x)
    assert graph(x).std().item() == pytest.approx(0.1, rel=0.05)
    assert not torch.equal(graph(x), graph(x))
    for form in xinit.normal_, xinit.normal:
        with pytest.raises(ValueError, match="traced or exported"):
            TRACERS[tracer](Noisy(form), x)


class Pretrained(transformers.PreTrainedModel):
    config_class = transformers.PretrainedConfig

    def __init__(self, config):
        super().__init__(config)
        self.dense, self.other = torch.nn.Linear(4, 4), torch.nn.Linear(4, 4)
        self.post_init()

    def _init_weights(self, layer):
        if isinstance(layer, torch.nn.Linear):
            init.xavier_normal_(layer.weight)
            init.constant_(layer.bias, 3)


def test_from_pretrained_keeps_what_it_loaded(tmp_path):
    loaded = {"dense.weight": torch.ones(4, 4), "other.bias": torch.ones(4)}
    Pretrained(transformers.PretrainedConfig()).save_pretrained(tmp_path, state_dict=dict(loaded))
    model = Pretrained.from_pretrained(tmp_path)
    assert all((model.get_parameter(name) == 1).all() for name in loaded)
    assert (model.dense.bias == 3).all()
    assert model.other.weight.std() > 0.1
    assert (init.normal_(model.dense.weight) != 1).all()  # afterwards it may be initialized again
