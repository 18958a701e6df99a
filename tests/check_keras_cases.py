"""Assertions about `xinit.keras.check` and `calibrate`. A process has one backend, so each runs these."""

import keras
import numpy as np
import pytest
from keras import layers

import xinit
from xinit.keras import calibrate, check

X = xinit.normal((16, 32), rng=1)


def mlp(weights):
    activations = ["tanh"] * (len(weights) - 1) + [None]
    dense = [layers.Dense(32, f, use_bias=False, name=f"dense{n}") for n, f in enumerate(activations)]
    model = keras.Sequential([keras.Input((32,)), *dense])
    model.set_weights(weights)
    return model


def figures(report):
    return [std for layer in report.layers for std in (layer.output_std, layer.gradient_std)]


def values(variables):
    return [
        np.array(keras.ops.stop_gradient(x.value).tolist() if keras.backend.backend() == "torch" else x)
        for x in variables
    ]


def figures_match_the_plain_stack():
    weights = [xinit.xavier_normal((32, 32), 0.05, rng=n) for n in range(5)]
    model, stack = mlp(weights), {"batch": X, "activation": "tanh", "layout": "io"}
    report = check(model, X)
    assert figures(report) == pytest.approx(figures(xinit.check(weights, **stack)), rel=5e-3)
    assert [(problem.kind, problem.name) for problem in report.problems] == [("vanishing", "dense1")]
    assert calibrate(model, X) is model
    np.testing.assert_allclose(values(model.weights), xinit.calibrate(weights, **stack), rtol=1e-3)


def the_model_is_left_as_it_was():
    keras.utils.set_random_seed(0)
    tokens = keras.Input((4,), dtype="int32")
    x = layers.LSTM(8, return_sequences=True)(layers.Embedding(9, 8)(tokens))
    x = layers.BatchNormalization(name="norm")(layers.Dropout(0.5)(x))
    x = x + layers.MultiHeadAttention(2, 4, name="attention")(x, x)
    frozen = layers.Dense(8, "relu", trainable=False)
    model = keras.Model(tokens, {"y": frozen(x)})
    batch = np.arange(8).reshape(2, 4)
    before, attributes = values(model.variables), vars(frozen).copy()

    report = check(model, batch)
    stds = {layer.name: layer.output_std for layer in report.layers}
    assert stds["norm"] > 2 * check(model, batch, training=False).layers[3].output_std
    assert "attention.query" in stds
    assert all(layer.gradient_std for layer in report.layers)
    assert not report.problems
    with pytest.raises(ValueError, match=r"(?i)shape"):
        check(model, batch[:, :3])
    np.testing.assert_equal(values(model.variables), before)
    assert (frozen.activation, "call" in vars(frozen)) == (keras.activations.relu, "call" in attributes)

    calibrate(model, batch)
    after = zip(model.variables, values(model.variables), before, strict=True)
    changed = [x.path for x, new, old in after if not np.array_equal(new, old)]
    assert changed == [f"attention/{name}/kernel" for name in ("query", "key", "value", "attention_output")]


def an_unbuilt_model_is_refused():
    with pytest.raises(ValueError, match="not built"):
        check(keras.Sequential([layers.Dense(4)]), X)


def run_all():
    figures_match_the_plain_stack()
    the_model_is_left_as_it_was()
    an_unbuilt_model_is_refused()
