"""`check` and `calibrate` on plain stacks, and the report."""

import sys
from functools import partial

import array_api_strict as strict
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from libraries import run_python
from matplotlib import pyplot
from torch.nn import functional

import xinit
from xinit._check.record import random_signs

BATCH = xinit.normal((64, 128), rng=1)
check = partial(xinit.check, layout="oi")


def stack(initializer, depth=30, width=128, **params):
    key = xinit.Key(0)
    return [initializer((width, width), layout="oi", rng=key.fold(n), **params) for n in range(depth)]


def kinds(report):
    return [problem.kind for problem in report.problems]


@pytest.mark.parametrize(
    "name", ["relu", "leaky_relu", "tanh", "sigmoid", "elu", "selu", "gelu", "silu", "mish"]
)
def test_figures_match_autograd(name):
    weights = stack(xinit.kaiming_normal, depth=4)
    x, outputs = torch.tensor(BATCH, requires_grad=True), []
    for weight in weights:
        outputs.append(x @ torch.tensor(weight).T)
        x = getattr(functional, name)(outputs[-1])
    gradients = torch.autograd.grad(outputs[-1], outputs, torch.tensor(random_signs([x])[0]).float())

    layers = check(weights, BATCH, activation=name).layers
    assert [layer.name for layer in layers] == ["0", "1", "2", "3"]
    for layer, output, gradient in zip(layers, outputs, gradients, strict=True):
        assert layer.output_std == pytest.approx(output.std().item(), rel=2e-3)
        assert layer.gradient_std == pytest.approx(gradient.std().item(), rel=5e-3)


@pytest.mark.parametrize(
    "convert", [jnp.asarray, torch.tensor, strict.asarray, lambda w: w.astype("float16")]
)
def test_every_library_gives_the_same_report(convert):
    weights = stack(xinit.xavier_uniform, depth=4)
    expected = check(weights, activation="tanh").layers
    converted = [convert(weight) for weight in weights]
    for layer, truth in zip(check(converted, activation="Tanh").layers, expected, strict=True):
        assert layer.output_std == pytest.approx(truth.output_std, rel=1e-3)
        assert layer.gradient_std == pytest.approx(truth.gradient_std, rel=1e-3)
    scaled = xinit.calibrate(converted, activation="tanh", layout="oi")
    assert (type(scaled[0]), scaled[0].dtype) == (type(converted[0]), converted[0].dtype)


@pytest.mark.gpu
def test_cupy():
    import cupy

    weights = [cupy.asarray(weight) for weight in stack(xinit.xavier_uniform)]
    assert kinds(check(weights, activation="relu")) == ["vanishing"]
    assert not check(xinit.calibrate(weights, activation="relu", layout="oi"), activation="relu").problems


@pytest.mark.parametrize(
    ("activation", "gain", "expected"),
    [
        ("tanh", 1, []),
        ("tanh", 5 / 3, []),
        ("relu", 2**0.5, []),
        ("tanh", 0.5, ["vanishing"]),
        ("tanh", 2, ["exploding"]),
        ("tanh", 8, ["dead", "exploding"]),
        ("relu", 2**-0.5, ["vanishing"]),
        ("relu", 2**1.5, ["exploding"]),
        ("relu", 100, ["exploding", "non-finite"]),
        ("sigmoid", 1, ["vanishing"]),
    ],
)
def test_gains(activation, gain, expected):
    assert kinds(check(stack(xinit.xavier_normal, gain=gain), activation=activation)) == expected


@pytest.mark.parametrize(("factor", "kind"), [(1e4, "exploding"), (1e-4, "vanishing"), (0, "dead")])
def test_the_first_layer_at_fault_is_named(factor, kind):
    weights = stack(xinit.kaiming_normal)
    weights[17] *= factor
    report = check(weights, activation="relu")
    assert [(problem.kind, problem.name) for problem in report.problems] == [(kind, "17")]
    assert "\n17  " in str(report)


@pytest.mark.parametrize("factor", [1e-30, 1e30])
def test_figures_keep_their_digits_at_extreme_scales(factor):
    report = check([np.eye(128, dtype="float32")], BATCH * factor)
    assert report.layers[0].output_std == pytest.approx(BATCH.std() * factor, rel=1e-4, abs=0)


def test_one_seed_is_found_at_another_shape_and_scale():
    weights = [xinit.kaiming_normal(shape, layout="oi", rng=42) for shape in [(256, 64), (32, 256)]]
    (problem,) = check(dict(zip(["up", "down"], weights, strict=True)), activation="relu").problems
    assert (problem.kind, problem.name) == ("duplicate", "down")
    assert "numbers of up" in problem.message


def test_ties_and_patterns_are_no_duplicates():
    tied = xinit.orthogonal((64, 64), layout="oi", rng=0)
    assert not check([tied, tied, np.eye(64), np.eye(64)]).problems


@pytest.mark.parametrize("activation", ["gelu", "silu"])
def test_calibrate_repairs_fifty_layers(activation):
    weights = stack(xinit.kaiming_normal, depth=50, gain=activation)
    before = weights[-1].copy()
    scaled = xinit.calibrate(weights, BATCH, activation=activation, layout="oi")
    x = torch.tensor(BATCH)
    for weight in scaled:
        z = x @ torch.tensor(weight).T
        assert z.var() == pytest.approx(1, abs=0.1)
        x = getattr(functional, activation)(z)
    np.testing.assert_array_equal(weights[-1], before)


def test_calibrate_keeps_names_ties_and_zeros():
    tied, zero = 5 * np.eye(128), np.zeros((128, 4))
    scaled = xinit.calibrate({"a": tied, "b": tied, "head": zero}, BATCH, layout="io")
    assert scaled["a"] is scaled["b"]
    np.testing.assert_allclose(scaled["a"], np.eye(128) / BATCH.std(), rtol=1e-4)
    assert not scaled["head"].any()


@pytest.mark.parametrize(
    ("weights", "options", "error", "message"),
    [
        ([], {}, TypeError, "non-empty list"),
        ([np.ones(3)], {}, TypeError, "weight 0 is not a matrix"),
        ([np.ones((3, 3))], {"layout": None}, ValueError, "pass layout="),
        ([np.ones((4, 3))] * 2, {}, ValueError, "matrix 1 takes 3 features but gets 4"),
        ([np.ones((3, 3))], {"activation": "swoosh"}, ValueError, "unknown activation"),
    ],
)
def test_bad_input(weights, options, error, message):
    with pytest.raises(error, match=message):
        check(weights, **options)


def test_the_table_folds_and_the_plot_shows_every_layer():
    report = check(stack(xinit.xavier_uniform), activation="tanh")
    lines = str(report).splitlines()
    assert [line.split()[0] for line in lines[1:8]] == ["0", "1", "2", "(24", "27", "28", "29"]
    assert lines[-1] == "No problems found."
    figure = report.plot()
    signal, gradient = (axes.lines[0].get_ydata().tolist() for axes in figure.axes)
    assert signal == [layer.output_std for layer in report.layers]
    assert gradient == [layer.gradient_std for layer in report.layers]
    pyplot.close(figure)


def test_plot_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"xinit\[plot\]"):
        check([np.eye(4)]).plot()


def test_optional_libraries_stay_unloaded():
    source = "import sys, xinit.jax; print({'flax', 'equinox', 'matplotlib', 'torch'} & set(sys.modules))"
    assert run_python(source) == "set()\n"
