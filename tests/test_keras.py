import json
import os

import keras
import numpy as np
import pytest
from libraries import assert_same_bits, run_python

import xinit
from xinit.keras import Initializer

# Keras 3 still converts its variables with an `__array__` that lacks NumPy 2's `copy`.
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")


def kernel(initializer, **options):
    layer = keras.layers.Dense(300, kernel_initializer=initializer, **options)
    layer.build((None, 200))
    return layer.kernel.numpy()


def test_it_matches_keras_glorot_uniform():
    ours, theirs = kernel(Initializer("Xavier_Uniform")), kernel("glorot_uniform")
    assert ours.var() == pytest.approx(theirs.var(), rel=0.03)
    assert ours.max() == pytest.approx(theirs.max(), rel=1e-3)


def test_seeds():
    initializer = Initializer("normal")
    keras.utils.set_random_seed(1)
    first, again, cloned = kernel(initializer), kernel(initializer), kernel(initializer.clone())
    assert len({x.tobytes() for x in (first, again, cloned)}) == 3
    keras.utils.set_random_seed(1)
    assert_same_bits(kernel(Initializer("normal")), first)
    seeded = kernel(Initializer("normal", seed=5), dtype="bfloat16")
    assert_same_bits(seeded, xinit.normal((200, 300), rng=5, dtype="bfloat16"))


def test_attention_gets_different_kernels_with_their_true_fans():
    layer = keras.layers.MultiHeadAttention(8, 32, kernel_initializer=Initializer("xavier_normal"))
    layer.build((None, 3, 128), (None, 3, 128))
    kernels = [w.numpy() for w in layer.weights if w.name == "kernel"]
    assert len({x.tobytes() for x in kernels}) == 4
    assert [x.var() for x in kernels] == pytest.approx([2 / (128 + 256)] * 4, rel=0.04)


def test_a_model_survives_save_and_load(tmp_path):
    initializers = [
        Initializer(
            "kaiming_normal", gain=np.tanh, layout=xinit.Layout("wio", groups=(1, 3)), seed=np.int64(3)
        ),
        Initializer("truncated_normal", std=np.float32(0.5), sigmas=(0, np.inf), seed=2**70),
    ]
    layers = [keras.layers.Conv1D(4, 3, kernel_initializer=each) for each in initializers]
    keras.Sequential([keras.Input((9, 2)), *layers]).save(tmp_path / "model.keras")
    for before, after in zip(layers, keras.saving.load_model(tmp_path / "model.keras").layers, strict=True):
        assert_same_bits(after.kernel.numpy(), before.kernel.numpy())
        assert_same_bits(after.kernel_initializer(after.kernel.shape), before.kernel.numpy())


def test_a_stored_config_still_opens():
    stored = """{
        "module": "xinit.keras", "class_name": "Initializer", "registered_name": "xinit>Initializer",
        "config": {"name": "xavier_normal", "seed": 3, "input_axes": null, "output_axes": null,
                   "gain": "tanh", "layout": {"axes": "io", "groups": [1, 3], "in_groups": 1}}
    }"""
    initializer = keras.initializers.deserialize(json.loads(stored))
    expected = xinit.xavier_normal((5, 4), "tanh", layout=xinit.Layout("io", (1, 3)), rng=3)
    assert_same_bits(initializer((5, 4)), expected)


def test_bad_arguments_fail_at_once():
    with pytest.raises(ValueError, match="xavier_uniform"):
        Initializer("glorot")
    with pytest.raises(TypeError, match="stddev"):
        Initializer("normal", stddev=1)
    with pytest.raises(TypeError, match="cannot be saved"):
        Initializer("normal", seed=np.random.default_rng(0))


def test_the_pytorch_backend_gives_the_same_weights():
    source = "import xinit.keras; print(xinit.keras.Initializer('xavier_normal', seed=1)((2, 2)).tolist())"
    printed = run_python(source, env=os.environ | {"KERAS_BACKEND": "torch"})
    assert json.loads(printed) == xinit.xavier_normal((2, 2), rng=1).tolist()
