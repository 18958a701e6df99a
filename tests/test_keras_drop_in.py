import inspect
import json

import jax
import keras
import numpy as np
import pytest
from libraries import assert_same_bits
from scipy import stats

import xinit.keras

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")

RANDOM = [
    name
    for name, kind in vars(keras.initializers).items()
    if inspect.isclass(kind) and "seed" in inspect.signature(kind).parameters
]


def pair(name, **params):
    return getattr(xinit.keras, name)(**params), getattr(keras.initializers, name)(**params)


@pytest.mark.parametrize("name", RANDOM)
def test_names_signatures_attributes_and_configs(name):
    ours, theirs = pair(name, seed=3)
    assert inspect.signature(type(ours)) == inspect.signature(type(theirs))
    assert isinstance(ours, type(theirs))
    assert vars(ours) == vars(theirs)
    assert type(ours).__call__.__module__.startswith("xinit")
    saved = json.loads(json.dumps(keras.initializers.serialize(ours)))
    assert (saved["module"], saved["config"]) == ("xinit.keras", theirs.get_config())
    assert_same_bits(keras.initializers.deserialize(saved)((4, 5)), ours((4, 5)))


@pytest.mark.parametrize(
    ("name", "params", "shape"),
    [
        *((name, {}, (3, 3, 20, 100)) for name in RANDOM if name[0].isupper()),
        ("GlorotUniform", {}, (18000,)),
        ("HeNormal", {"input_axes": [0], "output_axes": [2]}, (9, 20, 100)),
        ("VarianceScaling", {"scale": 3, "mode": "fan_out", "distribution": "Normal"}, (180, 100)),
        ("VarianceScaling", {"distribution": "untruncated_normal"}, (180, 100)),
        ("RandomNormal", {"mean": np.arange(100.0), "stddev": np.float32(20)}, (180, 100)),
        ("TruncatedNormal", {"mean": 1, "stddev": -2.0}, (180, 100)),
        ("RandomUniform", {"minval": -np.arange(100.0), "maxval": 3}, (180, 100)),
        ("Orthogonal", {"gain": -2.0}, (180, 100)),
    ],
)
def test_the_distribution_is_that_of_keras(name, params, shape):
    ours, theirs = (np.asarray(each(shape)) for each in pair(name, seed=1, **params))
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    assert stats.ks_2samp(ours.ravel(), theirs.ravel()).pvalue > 1e-3
    assert ours.std() == pytest.approx(theirs.std(), rel=0.025)


def test_an_orthogonal_kernel_has_orthonormal_filters():
    x = np.asarray(xinit.keras.Orthogonal(seed=0)((3, 3, 4, 8))).reshape(36, 8)
    np.testing.assert_allclose(x.T @ x, np.eye(8), atol=1e-5)


@pytest.mark.parametrize("shape", [(), (0, 3)])
def test_scalars_and_empty_weights(shape):
    assert xinit.keras.GlorotUniform()(shape, "bfloat16").shape == shape


@pytest.mark.parametrize("seed", [None, 7, -7])
def test_an_initializer_repeats_its_values_as_in_keras(seed):
    initializer = xinit.keras.HeNormal(seed)
    assert_same_bits(initializer((4, 4)), initializer((4, 4)))
    assert np.array_equal(initializer((4, 4)), initializer.clone()((4, 4))) == (seed is not None)


@pytest.mark.parametrize(
    "make", [xinit.keras.HeNormal, lambda seed: xinit.keras.Initializer("normal", seed=seed)]
)
def test_a_seed_generator_advances_and_is_saved(make):
    initializer = make(keras.random.SeedGenerator(5))
    first, second = initializer((4, 4)), initializer((4, 4))
    assert not np.array_equal(first, second)
    loaded = keras.initializers.deserialize(json.loads(json.dumps(keras.initializers.serialize(initializer))))
    with keras.StatelessScope():
        assert_same_bits(jax.jit(lambda: loaded((4, 4)))(), first)


@pytest.mark.parametrize(
    "params", [{"scale": 0}, {"mode": "fan_geo_avg"}, {"distribution": "cauchy"}, {"seed": 0.5}]
)
def test_bad_arguments_are_refused_as_in_keras(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        xinit.keras.VarianceScaling(**params)


def test_an_orthogonal_vector_is_refused():
    with pytest.raises(ValueError, match="two-dimensional"):
        xinit.keras.Orthogonal()((5,))


def test_attention_passes_its_axes():
    layer = keras.layers.MultiHeadAttention(8, 32, kernel_initializer=xinit.keras.GlorotUniform(0))
    layer.build((None, 3, 128), (None, 3, 128))
    assert layer.query_dense.kernel.numpy().var() == pytest.approx(2 / (128 + 256), rel=0.04)


def test_get_returns_drop_ins_for_names_and_configs():
    assert type(xinit.keras.get("he_normal")) is xinit.keras.HeNormal
    assert xinit.keras.get({"class_name": "RandomNormal", "config": {"stddev": 2}}).stddev == 2
    assert type(xinit.keras.get("zeros")) is keras.initializers.Zeros
    assert xinit.keras.get(None) is None
