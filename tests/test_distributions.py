"""Elementwise distributions, against SciPy."""

import math

import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
import torch
from libraries import REAL
from scipy import stats

import xinit

SHAPE = (1000, 400)  # as "oi": fan_in 400, fan_out 1000
INTERVALS = [(-2, 2), (0, math.inf), (5.25, 1e6), (-0.001, 0.001), (-math.inf, -40), (-1, 3), (1000, 1000.5)]


def within(bound):
    return stats.uniform(-bound, 2 * bound)


def assert_follows(x, distribution):
    x = x.astype(float).ravel()
    assert stats.kstest(x, distribution.cdf).pvalue > 1e-3
    assert x.std() == pytest.approx(distribution.std(), rel=0.006)


@pytest.mark.parametrize(
    ("form", "params", "expected"),
    [
        (xinit.xavier_uniform, {}, within(math.sqrt(6 / 1400))),
        (xinit.xavier_uniform, {"gain": "tanh"}, within(5 / 3 * math.sqrt(6 / 1400))),
        (xinit.xavier_normal, {"gain": 2}, stats.norm(0, 2 * math.sqrt(2 / 1400))),
        (xinit.kaiming_uniform, {}, within(math.sqrt(6 / 400))),
        (xinit.kaiming_normal, {"mode": "FAN_OUT"}, stats.norm(0, math.sqrt(2 / 1000))),
        (xinit.lecun_uniform, {}, within(math.sqrt(3 / 400))),
        (xinit.lecun_normal, {}, stats.norm(0, 1 / 20)),
        (xinit.variance_scaling, {"scale": 3, "mode": "fan_geo_avg"}, stats.norm(0, (9 / 400_000) ** 0.25)),
        (
            xinit.variance_scaling,
            {"distribution": "truncated_normal"},
            stats.truncnorm(-2, 2, scale=1 / 20 / stats.truncnorm(-2, 2).std()),
        ),
        (xinit.uniform, {}, stats.uniform()),
        (xinit.uniform, {"low": -7, "high": -3}, stats.uniform(-7, 4)),
        (xinit.normal, {"mean": 3, "std": 0.5}, stats.norm(3, 0.5)),
        (xinit.truncated_normal, {"mean": 1, "std": 2}, stats.truncnorm(-2, 2, 1, 2)),
    ],
)
def test_distribution(form, params, expected):
    assert_follows(form(SHAPE, rng=0, layout="oi", **params), expected)


@pytest.mark.parametrize("sigmas", INTERVALS)
def test_truncated_normal_is_scipys_quantile_of_the_same_word(sigmas):
    x = xinit.truncated_normal(100_000, sigmas=sigmas, rng=0, dtype="float64")
    words = xinit.uniform(100_000, -(2**31), 2**31, rng=0, dtype="float64")
    exact = stats.truncnorm(*sigmas)
    expected = np.where(words < 0, exact.ppf((words + 2**31) / 2**32), exact.isf(np.abs(words) / 2**32))
    assert np.abs(x - expected).max() < 3e-5 * (exact.ppf(0.84) - exact.ppf(0.16))


def test_the_normal_has_unit_variance_and_long_tails():
    x = xinit.normal(1 << 24, rng=0)
    assert x.var(dtype=float) == pytest.approx(1, abs=1.5e-3)
    for sigma in (3, 4):
        expected = x.size * stats.norm.sf(sigma)
        assert abs((x > sigma).sum() - expected) < 4 * math.sqrt(expected)
        assert abs((x < -sigma).sum() - expected) < 4 * math.sqrt(expected)
    assert 5 < np.abs(x).max() < 6.3


@pytest.mark.parametrize("dtype", REAL)
@pytest.mark.parametrize("sigmas", INTERVALS)
def test_truncation_holds_after_rounding(dtype, sigmas):
    x = xinit.truncated_normal(1 << 18, sigmas=sigmas, rng=0, dtype=dtype).astype(float)
    assert sigmas[0] <= x.min() <= x.max() <= sigmas[1]
    assert np.abs(x - np.median(x)).max() < 6.3


@pytest.mark.parametrize("dtype", REAL)
def test_xavier_keeps_its_bound_and_is_unbiased(dtype):
    x = xinit.xavier_uniform((2048, 2048), rng=0, dtype=dtype).astype(float)
    bound = math.sqrt(6 / 4096)
    assert 0.99 * bound < np.abs(x).max() <= bound
    assert abs(x.mean()) < 4 * x.std() / 2048
    assert x.std() == pytest.approx(bound / math.sqrt(3), rel=2e-3)
    assert len(np.unique(x[:200])) > 2000


@pytest.mark.parametrize("dtype", REAL)
def test_uniform_stays_in_its_half_open_interval(dtype):
    random, largest = np.random.default_rng(0), float(ml_dtypes.finfo(dtype).max)
    starts = random.normal(size=40) * 10.0 ** random.integers(-3, 4, 40)
    intervals = [(low, low + abs(low) * 10 ** random.uniform(-1.5, 1)) for low in starts]
    for low, high in [(0, 1), (-1, 0), (100, 101), (-largest, largest), *intervals]:
        x = xinit.uniform(50_000, low, high, rng=1, dtype=dtype).astype(float)
        assert low <= x.min() < x.max() < high


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.parametrize("distribution", ["uniform", "normal", "truncated_normal"])
def test_complex_weights_have_the_target_second_moment(dtype, distribution):
    x = xinit.variance_scaling(SHAPE, 2.0, "fan_in", distribution, layout="oi", rng=0, dtype=dtype)
    assert np.mean(np.abs(x) ** 2) == pytest.approx(2 / 400, rel=0.01)
    assert abs(np.mean(x**2)) < 0.01 * 2 / 400


def test_degenerate_distributions_are_constants(library):
    assert (library(xinit.normal, (5,), 2.5, 0.0) == 2.5).all()
    assert (library(xinit.uniform, (5,), 2.5, 2.5) == 2.5).all()
    assert (library(xinit.xavier_uniform, (2, 3), 0) == 0).all()


def test_constants(library):
    assert (library(xinit.zeros, (2, 3)) == 0).all()
    assert (library(xinit.ones, (2, 3)) == 1).all()
    assert (library(xinit.constant, (2,), -math.inf) == -math.inf).all()
    assert (library(xinit.constant, (2,), 1 - 2j, dtype="complex64") == 1 - 2j).all()
    assert (library(xinit.constant, (2,), 1 + 0j, dtype="complex64") == 1).all()


@pytest.mark.parametrize("dtype", REAL)
def test_large_constants(dtype):
    x = np.zeros((2100, 2100), dtype)
    xinit.constant_(x[1:, ::-1].T, 0.375)
    assert (x[0] == 0).all()
    assert (x[1:] == 0.375).all()


@pytest.mark.parametrize("scalar", [complex, np.complex64, np.array, torch.tensor, jnp.array])
def test_a_complex_constant_from_any_librarys_scalar(scalar):
    assert xinit.constant(1, scalar(1 + 2j), dtype="complex64") == 1 + 2j
