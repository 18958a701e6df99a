"""What a call returns, and what it refuses."""

import inspect
import math

import array_api_strict as strict
import dask.array as da
import jax
import jax.numpy as jnp
import keras
import numpy as np
import pytest
import torch
from flax import nnx
from libraries import assert_same_bits

import xinit
from xinit import Layout, Shard

NAMES = [name[:-1] for name in xinit.__all__ if name.endswith("_")]
REQUIRED = {"sparse": [0.5], "constant": [3]}


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("zeros", [np.zeros, torch.zeros, strict.zeros])
def test_the_two_forms_agree(name, zeros):
    x, args = zeros((6, 4)), REQUIRED.get(name, [])
    new = getattr(xinit, name)(x, *args, rng=1, layout="oi", shard=None)
    assert type(new) is type(x)
    assert not np.asarray(x).any()
    assert getattr(xinit, name + "_")(x, *args, rng=1, layout="oi", shard=None) is x
    assert_same_bits(x, new)


@pytest.mark.parametrize("name", NAMES)
def test_empty_arrays_and_meta_tensors_are_returned_as_they_are(name):
    rng, args = np.random.default_rng(0), REQUIRED.get(name, [])
    for x in (
        np.empty((0, 4)),
        np.empty((0, 0, 3)),
        torch.empty(4, 0),
        torch.empty(2**20, 2**20, device="meta"),
    ):
        assert getattr(xinit, name + "_")(x, *args, rng=rng) is x
        assert getattr(xinit, name)(x, *args, rng=rng).shape == x.shape
    assert rng.random() == np.random.default_rng(0).random()


def test_overrides():
    expected = xinit.normal((2, 3), rng=0, dtype="float16")
    for dtype in "Float16", np.float16, np.dtype("f2"), torch.float16, jnp.float16:
        for xp, kind in (np, np.ndarray), (torch, torch.Tensor), (jnp, jax.Array), (da, da.Array):
            x = xinit.normal(np.empty((2, 3), int), rng=0, xp=xp, dtype=dtype)
            assert isinstance(x, kind)
            assert_same_bits(x, expected)
    assert xinit.normal(torch.empty(2), device="meta").is_meta
    device = jax.devices("cpu")[3]
    assert xinit.normal([2], rng=jax.random.key(0), device=device).device == device
    assert xinit.normal(jnp.empty(2, device=device), rng=0).device == device
    assert xinit.normal(2, xp=strict, device=strict.Device("device1")).device == strict.Device("device1")


def test_signatures_are_the_real_ones():
    assert list(inspect.signature(xinit.xavier_uniform_).parameters) == [
        "x",
        "gain",
        "rng",
        "layout",
        "shard",
    ]
    with pytest.raises(TypeError, match="kaiming_normal"):
        xinit.kaiming_normal((2, 2), 0.2)


@pytest.mark.parametrize(
    ("form", "params", "message"),
    [
        (xinit.xavier_uniform_, {"layout": "oihw"}, "names 4 axes"),
        (xinit.xavier_uniform_, {"layout": "ii"}, "not valid"),
        (xinit.xavier_uniform_, {"layout": 3}, "must be a string"),
        (xinit.kaiming_uniform_, {}, "ambiguous"),
        (xinit.xavier_uniform_, {"gain": math.nan}, "gain"),
        (xinit.xavier_uniform_, {"gain": -1}, "negative"),
        (xinit.xavier_uniform_, {"gain": "rellu"}, "unknown activation.*relu"),
        (xinit.xavier_uniform_, {"gain": torch.nn.ReLU}, "an instance, not a class"),
        (xinit.xavier_uniform_, {"gain": np.zeros_like}, "no gain"),
        (xinit.xavier_uniform_, {"gain": 1e6}, "overflow float16"),
        (xinit.xavier_uniform_, {"layout": Layout("oi", groups=4)}, "does not divide"),
        (xinit.orthogonal_, {"layout": Layout("oi", groups=(2, 2))}, "add up"),
        (xinit.variance_scaling_, {"mode": "fan"}, "unknown mode"),
        (xinit.variance_scaling_, {"distribution": "cauchy"}, "unknown distribution"),
        (xinit.variance_scaling_, {"scale": -1}, "negative"),
        (xinit.uniform_, {"low": 2, "high": 1}, "must not exceed"),
        (xinit.uniform_, {"high": math.inf}, "finite"),
        (xinit.uniform_, {"low": 1.0001, "high": 1.0002}, "no float16 number"),
        (xinit.normal_, {"std": -1}, "negative"),
        (xinit.normal_, {"std": "1"}, "real number"),
        (xinit.normal_, {"std": 2e4}, "overflow"),
        (xinit.normal_, {"std": 1e-10}, "underflows"),
        (xinit.truncated_normal_, {"sigmas": (1, 1)}, "empty interval"),
        (xinit.truncated_normal_, {"sigmas": 2}, "pair"),
        (xinit.truncated_normal_, {"sigmas": (1e200, math.inf)}, "too far out"),
        (xinit.sparse_, {"sparsity": 1.5}, r"\[0, 1\]"),
        (xinit.constant_, {"value": 1e6}, "overflow"),
        (xinit.constant_, {"value": 1j}, "real number"),
        (xinit.orthogonal_, {"gain": 1e-9}, "underflows float16"),
        (xinit.delta_orthogonal_, {"gain": 1e-9}, "underflows float16"),
        (xinit.identity_, {"gain": 1e-9}, "underflows float16"),
        (xinit.kaiming_normal_, {"nonlinearity": "relu"}, "takes no nonlinearity=.*gain="),
        (xinit.normal_, {"generator": torch.Generator()}, "takes no generator=.*rng="),
        (xinit.normal_, {"shard": Shard((8, 4), (3, 0))}, "does not fit"),
        (xinit.normal_, {"shard": Shard((24,), (0,))}, "does not fit"),
        (xinit.normal_, {"shard": ((6, 4), (0, 0))}, "xinit.Shard"),
    ],
)
def test_bad_parameters_change_nothing(form, params, message):
    x, rng = np.zeros((6, 4), np.float16), np.random.default_rng(0)
    with pytest.raises((TypeError, ValueError), match=message):
        form(x, rng=rng, **params)
    assert not x.any()
    assert rng.random() == np.random.default_rng(0).random()


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.zeros(4), "too few axes"),
        (np.zeros((4, 4), int), "floating-point"),
        (torch.zeros(4, 4, dtype=torch.int32), "floating-point"),
        (strict.zeros((4, 4), dtype=strict.int8), "floating-point"),
        (np.frombuffer(bytes(128)).reshape(4, 4), "read-only"),
        (np.broadcast_to(np.zeros(4), (4, 4)), "broadcast"),
        (np.lib.stride_tricks.sliding_window_view(np.zeros(9), 3, writeable=True), "overlapping"),
        (torch.zeros(4).expand(4, 4), "broadcast"),
        (torch.zeros(4, 4).to_sparse(), "dense"),
        (jnp.zeros((4, 4)), "without the underscore"),
        (da.zeros((4, 4)), "without the underscore"),
        ((4, 4), "for a shape use xavier_uniform"),
    ],
)
def test_bad_arrays_do_not_advance_the_generator(x, message):
    rng = np.random.default_rng(0)
    with pytest.raises((TypeError, ValueError), match=message):
        xinit.xavier_uniform_(x, rng=rng)
    assert rng.random() == np.random.default_rng(0).random()


@pytest.mark.parametrize(
    "rng", [-1, 1.5, "42", True, [1, -2], ["1"], np.zeros(2), torch.zeros(2), jnp.zeros(2)]
)
def test_bad_rngs(rng):
    x = np.zeros(4)
    with pytest.raises((TypeError, ValueError), match="rng"):
        xinit.normal_(x, rng=rng)
    assert not x.any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: xinit.normal((2, -1)), "negative"),
        (lambda: xinit.normal((2, 1.5)), "integers"),
        (lambda: xinit.normal((2**40, 2**40)), "too large"),
        (lambda: xinit.normal((2**30, 2**30), xp=da), "too large.*chunks"),
        (lambda: xinit.normal(2**60, xp=da), "too large.*chunks"),
        (lambda: xinit.xavier_uniform(784, 256), r"one argument; write xinit.xavier_uniform\(\(784, 256\)\)"),
        (lambda: xinit.zeros(3, np.int64(4)), r"write xinit.zeros\(\(3, 4\)\)"),
        (lambda: xinit.normal(2, rng=np.random), r"module numpy.random.*default_rng"),
        (lambda: xinit.normal(2, device="cuda"), "no device"),
        (lambda: xinit.normal(2, xp="torch"), "array namespace"),
        (lambda: xinit.normal(2, xp=strict, dtype="float16"), "has no float16"),
        (lambda: xinit.normal(2, rng=jax.random.key(0), dtype="float64"), "jax_enable_x64"),
        (lambda: xinit.normal(2, rng=jax.random.split(jax.random.key(0))), "vmap"),
        (lambda: Layout("oi", groups=0), "positive"),
        (lambda: Layout("oi", groups=2, in_groups=2), "ambiguous"),
        (lambda: Shard((4, 4), (0,)), "one offset for each axis"),
        (lambda: Shard((4, 4), (0, -1)), "negative"),
    ],
)
def test_other_bad_input(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@pytest.mark.parametrize("form", [xinit.normal, xinit.normal_])
def test_the_remedy_for_a_frameworks_variable_works(form):
    for x in nnx.Param(jnp.zeros((3, 2))), keras.Variable(np.zeros((3, 2), np.float32)):
        with pytest.raises(TypeError, match="variable, not an array") as error:
            form(x, rng=0)
        exec(str(error.value).split("`")[1], {"xinit": xinit, "x": x, "key": 0, "seed": 0})
        assert_same_bits(x[...], xinit.normal((3, 2), rng=0))


def test_a_gain_of_zero_or_one_that_just_fits_is_no_underflow():
    assert not xinit.orthogonal((4, 4), 0, rng=0, dtype="float16").any()
    assert xinit.identity((4, 4), 2**-24, dtype="float16").trace() == 2**-22


def test_a_bad_thread_count_is_reported_before_anything_is_written(monkeypatch):
    monkeypatch.setenv("XINIT_NUM_THREADS", "0")
    x = np.zeros(1 << 21, np.float32)
    with pytest.raises(ValueError, match="XINIT_NUM_THREADS"):
        xinit.normal_(x)
    assert not x.any()
