import math

import array_api_strict
import jax
import numpy as np
import pytest
import torch
from libraries import run_python
from scipy import stats

import xinit

F = torch.nn.functional


@pytest.mark.parametrize(
    "name", ["linear", "conv2d", "conv_transpose3d", "sigmoid", "tanh", "relu", "leaky_relu", "selu"]
)
@pytest.mark.parametrize("param", [None, 0.2])
def test_pytorchs_names_keep_pytorchs_values(name, param):
    assert xinit.calculate_gain(name.upper(), param) == torch.nn.init.calculate_gain(name, param)


@pytest.mark.parametrize(
    ("name", "expected"), [("gelu", 1.5335), ("silu", 1.6765), ("swish", 1.6765), ("mish", 1.4868)]
)
def test_published_gains(name, expected):
    assert xinit.calculate_gain(name) == pytest.approx(expected, abs=6e-5)


@pytest.mark.parametrize(
    ("arguments", "function"),
    [
        (["elu"], F.elu),
        (["elu", 0.5], lambda z: F.elu(z, 0.5)),
        ([F.softplus], F.softplus),
        ([torch.nn.Hardswish()], F.hardswish),
        ([jax.nn.soft_sign], F.softsign),
        ([math.sin], torch.sin),
        ([lambda z: max(z, 0) ** 2], lambda z: z.relu() ** 2),
    ],
)
def test_other_gains_restore_the_second_moment(arguments, function):
    moment = stats.norm.expect(
        lambda z: function(torch.tensor(z, dtype=torch.float64)).item() ** 2, lb=-9, ub=9
    )
    assert xinit.calculate_gain(*arguments) == pytest.approx(moment**-0.5, rel=1e-5)


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (np.tanh, "tanh"),
        (torch.nn.ReLU(inplace=True), "relu"),
        (torch.sigmoid, "sigmoid"),
        (jax.nn.gelu, "gelu"),
        (jax.nn.selu, "selu"),
        (F.silu, "silu"),
        (F.leaky_relu, "leaky_relu"),
        (array_api_strict.tanh, "tanh"),
    ],
)
def test_a_named_activation_gets_its_names_gain(function, name):
    assert xinit.calculate_gain(function) == xinit.calculate_gain(name)


def test_a_callable_gain_works_under_jit():
    x = jax.jit(lambda key: xinit.xavier_normal((4, 4), jax.nn.gelu, rng=key))(jax.random.key(0))
    assert (x == xinit.xavier_normal((4, 4), "gelu", rng=0)).all()


def test_a_changed_activation_is_measured_again():
    activation = torch.nn.LeakyReLU(0.0)
    before = xinit.lecun_normal((4, 4), activation, rng=0)
    activation.negative_slope = 1.0
    np.testing.assert_allclose(
        before, math.sqrt(2) * xinit.lecun_normal((4, 4), activation, rng=0), rtol=1e-6
    )


def test_libraries_measure_the_same_gain():
    for beta in np.linspace(0.1, 2, 20).tolist():
        curves = [lambda z, xp=xp, beta=beta: xp.log1p(xp.exp(beta * z)) for xp in (np, torch, jax.numpy)]
        assert len(set(map(xinit.calculate_gain, curves))) == 1


def test_an_activation_with_float32_parameters():
    assert xinit.calculate_gain(torch.nn.PReLU()) == pytest.approx(xinit.calculate_gain("leaky_relu", 0.25))


@pytest.mark.parametrize("function", [jax.nn.softmax, torch.nn.LogSoftmax(-1), torch.nn.RReLU()])
def test_functions_that_are_not_elementwise_or_not_fixed(function):
    with pytest.raises(TypeError, match="elementwise"):
        xinit.calculate_gain(function)


def test_a_jax_that_is_too_old_breaks_only_its_own_arrays():
    printed = run_python("""
        import jax, numpy as np, torch, xinit
        jax.__version__, jax.__version_info__ = "0.4.30", (0, 4, 30)
        print(xinit.calculate_gain(np.tanh), xinit.calculate_gain(torch.tanh))
        print(xinit.init_tree({"w": np.empty(2)}, {"w": xinit.normal}, rng=xinit.Key(0))["w"].shape)
        try:
            xinit.normal(2, rng=jax.random.key(0))
        except ImportError as error:
            print(error)
    """).splitlines()
    assert printed[:2] == [f"{5 / 3} {5 / 3}", "(2,)"]
    assert "needs JAX 0.8" in printed[2]
