"""`xinit.jax` beside `jax.nn.initializers`, and in the libraries that take one."""

import inspect
import pickle

import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from flax import nnx
from libraries import assert_same_bits
from scipy import stats

import xinit
from xinit import jax as init

KEY = jax.random.key(0)
NAMES = [name for name in dir(jax.nn.initializers) if not name.startswith("_")]
PRESETS = [name for name in NAMES if name.startswith(("glorot", "xavier", "he_", "kaiming", "lecun"))]


def parameters(function):
    return [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]


@pytest.mark.parametrize("name", NAMES)
def test_signatures(name):
    assert parameters(getattr(init, name)) == parameters(getattr(jax.nn.initializers, name))


def test_what_they_return():
    assert parameters(init.he_normal()) == parameters(jax.nn.initializers.he_normal())
    assert_same_bits(pickle.loads(pickle.dumps(init.he_normal()))(KEY, (3, 3)), init.he_normal()(KEY, (3, 3)))


@pytest.mark.parametrize(
    ("name", "args"),
    [
        *((name, ()) for name in PRESETS),
        ("glorot_normal", (0, (1, 2))),
        ("he_uniform", (-1, 1, 0)),
        ("variance_scaling", (3.0, "fan_geo_avg", "normal", [0, 1], 2)),
        ("variance_scaling", (1.0, "fan_in", "normal", 0, 0)),
        ("variance_scaling", (1.0, "fan_out", "uniform", (), -1)),
        ("uniform", ()),
        ("uniform", (-2.0,)),
        ("normal", (0.5,)),
        ("truncated_normal", (0.5, None, -1, 3)),
        ("orthogonal", (2.0,)),
        ("orthogonal", (1.0, 0)),
        ("delta_orthogonal", (2.0,)),
    ],
)
def test_distributions(name, args):
    ours, theirs = (
        getattr(module, name)(*args)(KEY, (4, 120, 200)) for module in (init, jax.nn.initializers)
    )
    assert isinstance(ours, jax.Array)
    assert stats.ks_2samp(np.ravel(ours), np.ravel(theirs)).pvalue > 1e-3
    np.testing.assert_allclose(ours.std(axis=(1, 2)), theirs.std(axis=(1, 2)), rtol=0.03)


def test_orthogonal_columns():
    x = init.orthogonal(column_axis=1)(KEY, (4, 5, 3))
    np.testing.assert_allclose(np.einsum("aib,ajb->ij", x, x), np.eye(5), atol=1e-6)


@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize("dtype", [None, jnp.bfloat16, jnp.float_, jnp.complex64])
@pytest.mark.filterwarnings("ignore:Explicitly requested dtype")
def test_dtypes(x64, dtype):
    with jax.enable_x64(x64):
        expected = jax.nn.initializers.he_normal()(KEY, (2, 2), dtype).dtype
        assert (
            init.he_normal()(KEY, (2, 2), dtype).dtype
            == init.he_normal(dtype=dtype)(KEY, (2, 2)).dtype
            == expected
        )


@pytest.mark.parametrize(
    "make", [init.normal, init.orthogonal, lambda s: init.variance_scaling(s, "fan_in", "uniform")]
)
def test_traced_scales(make):
    np.testing.assert_allclose(
        jax.jit(lambda s: make(s)(KEY, (5, 5)))(0.3), make(0.3)(KEY, (5, 5)), atol=1e-6
    )


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("he_normal", (3,)),
        ("orthogonal", (3,)),
        ("delta_orthogonal", (3, 3)),
        ("delta_orthogonal", (3, 4, 2)),
    ],
)
def test_both_refuse(name, shape):
    for module in init, jax.nn.initializers:
        with pytest.raises(ValueError, match=r"shape|fan_in|dimensional"):
            getattr(module, name)()(KEY, shape)


def test_flax_linen():
    model = nn.Sequential(
        [
            nn.Conv(64, 3, kernel_init=init.initializer(xinit.kaiming_normal, gain="gelu")),
            nn.MultiHeadDotProductAttention(4, kernel_init=init.glorot_normal(), bias_init=init.zeros),
        ]
    )
    x = jnp.ones((1, 5, 50))
    variables = model.init(KEY, x)
    jax.tree.map(assert_same_bits, jax.jit(model.init)(KEY, x), variables)
    assert model.apply(variables, x).shape == (1, 5, 64)
    assert variables["params"]["layers_0"]["kernel"].std() == pytest.approx(1.5335 / 150**0.5, rel=0.03)
    assert variables["params"]["layers_1"]["key"]["kernel"].std() == pytest.approx(1 / 8, rel=0.04)


def test_flax_nnx():
    layer = nnx.Linear(100, 200, kernel_init=init.he_uniform(), rngs=nnx.Rngs(0))
    assert nnx.jit(lambda layer: layer(jnp.eye(100)))(layer).std() == pytest.approx(0.02**0.5, rel=0.02)


def test_equinox():
    weight = init.he_normal(in_axis=1, out_axis=0)(KEY, (200, 100))
    layer = eqx.tree_at(lambda layer: layer.weight, eqx.nn.Linear(100, 200, use_bias=False, key=KEY), weight)
    assert jax.vmap(layer)(jnp.eye(100)).std() == pytest.approx(0.02**0.5, rel=0.02)


def test_as_rules_they_read_a_tree_as_jax_does():
    rules = {
        "he": init.he_normal(dtype=jnp.float16),
        "axes": init.lecun_uniform(0, (1, 2)),
        "orthogonal": init.orthogonal(2.0),
        "wrapped": init.initializer(xinit.kaiming_normal, gain="gelu"),
        "normal": init.normal(0.5),
        "constant": init.constant(0.25),
        "zeros": init.zeros,
        "ones": init.ones,
    }
    tree = dict.fromkeys(rules, jax.ShapeDtypeStruct((3, 4, 5), jnp.float32))
    for name, x in xinit.init_tree(tree, rules, rng=0).items():
        assert_same_bits(x, rules[name](xinit.Key(0).fold(name), (3, 4, 5), jnp.float32))
    assert "he_normal" in xinit.describe_tree(tree, rules)


def test_as_rules_they_take_a_layers_layout_unless_axes_are_given():
    for rule, fan_in in (init.lecun_normal(), 400), (init.lecun_normal(in_axis=0, out_axis=1), 100):
        layer = xinit.torch.init_module(torch.nn.Linear(400, 100), rules={"weight": rule}, rng=0)
        assert layer.weight.std().item() == pytest.approx(fan_in**-0.5, rel=0.02)


def test_a_constant_may_be_an_array_of_any_dtype():
    for module in init, jax.nn.initializers:
        assert_same_bits(module.constant(np.arange(2), jnp.int8)(KEY, (2, 2)), np.int8([[0, 1], [0, 1]]))
