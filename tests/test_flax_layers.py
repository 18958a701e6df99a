"""Every layer of NNX, linen and Equinox, with no rules."""

import inspect

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn
from flax import nnx
from scales import BY_FAN, assert_keeps_variance, assert_orthonormal

import xinit
from xinit._upstream.flax import SpectralNorm, WeightNorm
from xinit.jax import init_module

KEY = jax.random.key(0)
GROUPED = {"feature_group_count": 16}

# For each linear layer: its class, arguments and input shape. Wide images make their edges negligible.
LINEAR = [
    (nnx.Linear, (48, 96), {}, (32, 48)),
    (nnx.LinearGeneral, ((4, 8), (6, 16)), {"axis": (-2, -1)}, (32, 4, 8)),
    (nnx.LinearGeneral, (16, 48), {"batch_axis": {0: 4}}, (4, 32, 16)),
    (nnx.Einsum, ("bte,hed->bthd", (4, 32, 24)), {}, (4, 8, 32)),
    (nnx.Einsum, ("etd,efd->etf", (4, 48, 16), (4, 48)), {}, (4, 32, 16)),
    (nnx.Conv, (32, 96, (3,)), GROUPED, (2, 64, 32)),
    (nnx.ConvTranspose, (8, 32, (3,)), {}, (2, 64, 8)),
    (nnx.ConvTranspose, (8, 32, (3,)), {"transpose_kernel": True}, (2, 64, 8)),
    (nnx.LoRALinear, (48, 96), {"lora_rank": 4}, (32, 48)),
    (nn.Dense, (96,), {}, (32, 48)),
    (nn.DenseGeneral, ((6, 16), (-2, -1)), {}, (32, 4, 8)),
    (nn.DenseGeneral, (48,), {"batch_dims": (0,)}, (4, 32, 16)),
    (nn.Einsum, ((4, 32, 24), "...e,hed->...hd"), {}, (4, 8, 32)),
    (nn.Conv, (96, (3,)), GROUPED, (2, 64, 32)),
    (nn.ConvLocal, (32, (1,)), {}, (8, 16, 8)),
    (nn.ConvTranspose, (32, (3,)), {}, (2, 64, 8)),
    (nn.ConvTranspose, (32, (3,)), {"transpose_kernel": True}, (2, 64, 8)),
    (eqx.nn.Linear, (256, 512), {}, (256,)),
    (eqx.nn.Conv1d, (32, 96, 3), {"groups": 16, "padding": 1}, (32, 64)),
    (eqx.nn.ConvTranspose1d, (32, 96, 3), {"groups": 4, "padding": 1}, (32, 64)),
]


def built(kind, *args, **kwargs):
    """Call a layer's constructor with the kind of key that it takes, if any."""
    names = inspect.signature(kind.__init__).parameters
    if issubclass(kind, nnx.Module) and ("rngs" in names or "kwargs" in names):
        kwargs["rngs"] = nnx.Rngs(0)
    return kind(*args, **kwargs, **({"key": KEY} if "key" in names else {}))


@pytest.mark.parametrize("weights", BY_FAN, ids=["fan_in", "fan_out"])
@pytest.mark.parametrize(("kind", "args", "kwargs", "shape"), LINEAR)
def test_linear_layers_keep_the_variance(kind, args, kwargs, shape, weights):
    if issubclass(kind, nn.Module):
        layer = kind(*args, **kwargs)
        variables = init_module(layer, weights, inputs=(jnp.ones(shape),), rng=0)
        assert_keeps_variance(lambda x: layer.apply(variables, x), shape, weights)
    else:
        abstract = jax.eval_shape(lambda: built(kind, *args, **kwargs))
        assert_keeps_variance(init_module(abstract, weights, rng=0), shape, weights)


def linear():
    return built(nnx.Linear, 4, 4)


def cell():
    return built(nnx.SimpleCell, 4, 4)


def cached_attention():
    layer = built(nnx.MultiHeadAttention, 2, 4, decode=True, normalize_qk=True)
    layer.init_cache((1, 3, 4))
    return layer


NNX = {
    **dict.fromkeys(
        [nnx.BatchNorm, nnx.LayerNorm, nnx.RMSNorm, nnx.InstanceNorm], lambda kind: built(kind, 4)
    ),
    **dict.fromkeys(
        [nnx.Embed, nnx.GroupNorm, nnx.LSTMCell, nnx.OptimizedLSTMCell, nnx.GRUCell, nnx.SimpleCell],
        lambda kind: built(kind, 4, 2),
    ),
    **dict.fromkeys(filter(None, [WeightNorm, SpectralNorm]), lambda kind: built(kind, linear())),
    nnx.MultiHeadAttention: lambda kind: cached_attention(),
    nnx.LoRA: lambda kind: built(kind, 4, 2, 4, base_module=linear()),
    nnx.PReLU: lambda kind: kind(),
    nnx.Dropout: lambda kind: built(kind, 0.5),
    nnx.RNN: lambda kind: kind(cell()),
    nnx.Bidirectional: lambda kind: kind(nnx.RNN(cell()), nnx.RNN(cell())),
    nnx.Sequential: lambda kind: kind(linear(), nnx.relu),
}
EQUINOX = {
    **dict.fromkeys([eqx.nn.LayerNorm, eqx.nn.RMSNorm], lambda kind: kind(4)),
    **dict.fromkeys(
        [eqx.nn.Embedding, eqx.nn.GroupNorm, eqx.nn.GRUCell, eqx.nn.LSTMCell, eqx.nn.MultiheadAttention],
        lambda kind: built(kind, 2, 4),
    ),
    **dict.fromkeys(
        [eqx.nn.Conv2d, eqx.nn.Conv3d, eqx.nn.ConvTranspose2d, eqx.nn.ConvTranspose3d],
        lambda kind: built(kind, 2, 4, 3),
    ),
    **dict.fromkeys([eqx.nn.Conv, eqx.nn.ConvTranspose, eqx.nn.MLP], lambda kind: built(kind, 1, 2, 4, 3)),
    **dict.fromkeys(
        [eqx.nn.WeightNorm, eqx.nn.SpectralNorm],
        lambda kind: built(kind, built(eqx.nn.Linear, 4, 3), "weight"),
    ),
    eqx.nn.BatchNorm: lambda kind: [kind(4, "batch", mode=mode) for mode in ("ema", "batch")],
    eqx.nn.PReLU: lambda kind: kind(),
    eqx.nn.Sequential: lambda kind: kind([built(eqx.nn.Linear, "scalar", "scalar"), eqx.nn.Lambda(jnp.tanh)]),
}
X, SEQUENCE = jnp.ones((2, 4)), jnp.ones((2, 3, 4))
LINEN = {
    **{kind: (kind(), X) for kind in (nn.LayerNorm, nn.RMSNorm, nn.PReLU)},
    **{kind: (kind(2), SEQUENCE) for kind in (nn.MultiHeadAttention, nn.GroupNorm)},
    **{
        kind: (nn.RNN(kind(5)), SEQUENCE)
        for kind in (nn.LSTMCell, nn.OptimizedLSTMCell, nn.GRUCell, nn.MGUCell, nn.SimpleCell)
    },
    nn.MultiHeadDotProductAttention: (nn.MultiHeadDotProductAttention(2, decode=True), SEQUENCE),
    nn.BatchNorm: (nn.BatchNorm(False), X),
    nn.InstanceNorm: (nn.InstanceNorm(), SEQUENCE),
    nn.Embed: (nn.Embed(5, 4), jnp.arange(3)),
    nn.ConvLSTMCell: (nn.RNN(nn.ConvLSTMCell(2, (3,))), jnp.ones((2, 3, 5, 4))),
    nn.Bidirectional: (nn.Bidirectional(nn.RNN(nn.GRUCell(3)), nn.RNN(nn.GRUCell(3))), SEQUENCE),
    nn.WeightNorm: (nn.WeightNorm(nn.Dense(3)), X),
    nn.SpectralNorm: (nn.Sequential([lambda x: nn.SpectralNorm(nn.Dense(3))(x, update_stats=True)]), X),
    nn.Fp8DirectDotGeneralOp: (nn.Dense(3, dot_general_cls=nn.Fp8DirectDotGeneralOp), X),
}
WITHOUT_WEIGHTS = """
    Module RNNCellBase Dropout List Dict Identity Lambda Shared StateIndex StatefulLayer
    RotaryPositionalEmbedding Sequential RNN SelfAttention Fp8DotGeneral Fp8DotGeneralOp
    Fp8Einsum NANOOFp8DotGeneralOp
"""


@pytest.mark.parametrize(("package", "base"), [(nnx, nnx.Module), (nn, nn.Module), (eqx.nn, eqx.Module)])
def test_no_layer_of_a_framework_is_missed(package, base):
    tested = {*NNX, *EQUINOX, *LINEN, *(kind for kind, *_ in LINEAR)}
    layers = {name: kind for name, kind in vars(package).items() if inspect.isclass(kind)}
    missed = {name for name, kind in layers.items() if issubclass(kind, base) and kind not in tested}
    assert {name for name in missed if "Pool" not in name} - set(WITHOUT_WEIGHTS.split()) == set()


def assert_like(ours, theirs, *, is_drawn):
    """Both have one structure, and the same values wherever neither framework nor xinit draws."""
    ours, theirs = (jax.tree.leaves_with_path(eqx.filter(each, eqx.is_array)) for each in (ours, theirs))
    assert [(path, x.shape, x.dtype) for path, x in ours] == [(path, x.shape, x.dtype) for path, x in theirs]
    for (path, x), (_, y) in zip(ours, theirs, strict=True):
        if not is_drawn(jax.tree_util.keystr(path)):
            np.testing.assert_array_equal(x, y, jax.tree_util.keystr(path))


@pytest.mark.parametrize("kind", NNX)
def test_nnx_layers_start_as_their_constructors_do(kind):
    ours = init_module(nnx.eval_shape(lambda: NNX[kind](kind)), xinit.ones, rng=0)
    drawn = ("kernel']", "embedding", "lora_a", "'key'].value", "'u')")
    assert_like(
        nnx.state(ours), nnx.state(NNX[kind](kind)), is_drawn=lambda name: any(map(name.count, drawn))
    )
    assert all((x[...] == 1).all() for path, x in nnx.iter_graph(ours) if path[-1:] == ("kernel",))


@pytest.mark.parametrize("kind", EQUINOX)
def test_equinox_layers_start_as_their_constructors_do(kind):
    ours = init_module(eqx.filter_eval_shape(EQUINOX[kind], kind), rng=0)
    is_constant = kind in (eqx.nn.LayerNorm, eqx.nn.RMSNorm, eqx.nn.GroupNorm, eqx.nn.BatchNorm, eqx.nn.PReLU)
    assert_like(ours, EQUINOX[kind](kind), is_drawn=lambda name: not is_constant or "ema_state" in name)


@pytest.mark.parametrize("kind", LINEN)
def test_linen_layers_start_as_init_does(kind):
    layer, x = LINEN[kind]
    ours = init_module(layer, xinit.ones, inputs=(x,), rng=0)
    drawn = ("'kernel']", "embedding", "/u'", "/sigma", "['if']['bias']")  # the last is an MGU's forget gate
    assert_like(ours, jax.jit(layer.init)(KEY, x), is_drawn=lambda name: any(map(name.count, drawn)))
    assert all((x == 1).all() for path, x in jax.tree.leaves_with_path(ours) if path[-1].key == "kernel")


def test_each_recurrent_gate_is_a_layer():
    def gates(x, count):
        return np.split(np.asarray(x).reshape(-1, x.shape[-1]), count, axis=1)

    for kind, count in (nnx.OptimizedLSTMCell, 4), (nnx.GRUCell, 3):
        layer = init_module(built(kind, 3, 8), xinit.orthogonal, rng=0)
        assert_orthonormal(gates(layer.dense_h.kernel[...], count))
    for kind, count in (eqx.nn.LSTMCell, 4), (eqx.nn.GRUCell, 3):
        assert_orthonormal(gates(init_module(built(kind, 3, 8), xinit.orthogonal, rng=0).weight_hh.T, count))
    layer, x = LINEN[nn.ConvLSTMCell]
    variables = init_module(layer, xinit.orthogonal, inputs=(x,), rng=0)
    assert_orthonormal(gates(variables["params"]["cell"]["hh"]["kernel"], 4))


def test_equinox_wrappers_follow_their_new_weight():
    def make(key):
        layer = eqx.nn.Linear(6, 4, key=key)
        return eqx.nn.WeightNorm(layer), eqx.nn.SpectralNorm(layer, "weight", key=key)

    weight_norm, spectral_norm = init_module(eqx.filter_vmap(make)(jax.random.split(KEY, 3)), rng=0)
    norms = np.linalg.norm(weight_norm.layer.weight, axis=2, keepdims=True)
    np.testing.assert_allclose(weight_norm.g, norms, rtol=1e-6)
    (u, v), weight = spectral_norm.uv_index.init, spectral_norm.layer.weight
    largest = np.linalg.norm(weight, 2, axis=(1, 2))
    np.testing.assert_allclose(np.einsum("bo,boi,bi->b", u, weight, v), largest, rtol=0.02)
