"""Measures a layer's fans by running it, with no knowledge of its axes."""

from functools import partial

import jax
import numpy as np
import pytest

import xinit

BY_FAN = [partial(xinit.kaiming_normal, gain=1, mode=mode) for mode in ("fan_in", "fan_out")]


def assert_keeps_variance(linear_map, shape, weights):
    """Weights scaled by fan_in keep the variance of a signal, and by fan_out that of a gradient."""
    rng = np.random.default_rng(0)

    def both_ways(x, noise):
        y, backward = jax.vjp(linear_map, x)
        return y if weights is BY_FAN[0] else backward(noise[: y.size].reshape(y.shape))[0]

    result = jax.jit(both_ways)(rng.normal(size=shape).astype("f"), rng.standard_normal(10**5, "f"))
    assert np.var(result) == pytest.approx(1, rel=0.2)


def assert_orthonormal(matrices):
    for x in np.asarray(matrices):
        x = x if x.shape[0] >= x.shape[1] else x.T
        np.testing.assert_allclose(x.T @ x, np.eye(x.shape[1]), atol=1e-5)
