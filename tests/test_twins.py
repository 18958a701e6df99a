from functools import partial

import jax
import numpy as np
import pytest
import torch
import twins
from flax import nnx
from libraries import assert_same_bits

import xinit
import xinit.jax
import xinit.torch


def pooled(arrays):
    return np.sort(np.concatenate([np.ravel(x) for x in arrays]))


@pytest.mark.parametrize("forward", twins.MODELS)
@pytest.mark.parametrize("framework", twins.FRAMEWORKS)
def test_twins_have_equal_bits_and_outputs(framework, forward):
    rules = {xinit.where(role="bias"): xinit.normal, xinit.where(role="scale"): xinit.uniform}
    expected, expected_output = twins.in_torch(forward, twins.PROJECTIONS[framework], rules=rules, rng=0)
    weights, output = twins.FRAMEWORKS[framework](forward, rules=rules, rng=0)
    assert_same_bits(pooled(weights), pooled(expected))
    np.testing.assert_allclose(output, expected_output, atol=2e-5)


@pytest.mark.parametrize(
    "weights",
    [
        partial(xinit.kaiming_normal, mode="fan_out"),
        partial(xinit.sparse, sparsity=0.5),
        xinit.identity,
        xinit.orthogonal,
        xinit.delta_orthogonal,
    ],
)
@pytest.mark.parametrize(("framework", "forward"), [("keras", twins.cnn), ("nnx", twins.transformer)])
def test_twins_under_other_initializers(framework, forward, weights):
    _, expected = twins.in_torch(forward, twins.PROJECTIONS[framework], weights=weights, rng=0)
    _, output = twins.FRAMEWORKS[framework](forward, weights=weights, rng=0)
    np.testing.assert_allclose(output, expected, rtol=1e-4, atol=1e-5 * abs(expected).max())


def test_a_twin_under_jit_and_with_a_traced_gain():
    original = xinit.torch.init_module(torch.nn.Conv2d(4, 6, (3, 2), groups=2), rng=0)
    expected = original.weight.detach().numpy().transpose(2, 3, 1, 0)
    abstract = nnx.eval_shape(lambda: nnx.Conv(4, 6, (3, 2), feature_group_count=2, rngs=nnx.Rngs(0)))

    def kernel(key, gain=1.0):
        return xinit.jax.init_module(abstract, partial(xinit.xavier_uniform, gain=gain), rng=key).kernel[...]

    assert_same_bits(jax.jit(kernel)(jax.random.key(0)), expected)
    for gain in 2.0, 3.0:
        np.testing.assert_allclose(jax.jit(kernel)(jax.random.key(0), gain), gain * expected, rtol=1e-6)
