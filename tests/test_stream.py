"""The values for a seed: known answers, docs/stream.md, and the digests that must never change."""

import hashlib
import json
import math
from pathlib import Path

import numpy as np
import pytest
import stream_reference as reference
from libraries import DTYPES, REAL, assert_same_bits
from scipy import stats

import xinit
from xinit._backends.host import HOST
from xinit._kernels.array_ops import ArrayOps
from xinit._plans.sparse import _all_but_lowest
from xinit._stream.sampler import philox

GOLDEN = json.loads(Path(__file__).with_name("golden.json").read_text())
# From Random123 (Salmon et al., 2011): counter, key, output.
KNOWN_ANSWERS = [
    ("0 0 0 0", "0 0", "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
    ("ffffffff " * 4, "ffffffff " * 2, "408f276d 41c83b0e a20bc7c6 6d5451fd"),
    ("243f6a88 85a308d3 13198a2e 03707344", "a4093822 299f31d0", "d16cfe09 94fdcceb 5001e420 24126ea1"),
]


@pytest.mark.parametrize("vector", KNOWN_ANSWERS)
def test_philox_known_answers(vector):
    counter, key, expected = ([int(word, 16) for word in words.split()] for words in vector)
    assert reference.philox(counter, key) == expected
    assert np.concatenate(philox(ArrayOps(np), np.array(counter)[:, None], key)).tolist() == expected


@pytest.mark.parametrize("dtype", REAL)
@pytest.mark.parametrize(("seed", "name"), [(0, None), (2**40 + 5, "encoder.0"), (2**70 + 1, None)])
def test_the_documented_definition_gives_the_values(dtype, seed, name):
    key = xinit.Key(seed) if name is None else xinit.Key(seed).fold(name)
    start = 2**34 - 77
    where = {"rng": key, "dtype": dtype, "shard": xinit.Shard([2**40], [start])}
    words = [reference.word(seed, name, start + n) for n in range(201)]
    assert_same_bits(xinit.uniform(201, -0.3, 0.9, **where), reference.uniform(words, -0.3, 0.9, dtype))
    for sigmas in [(-math.inf, math.inf), (-2, 2), (5.25, 1e6)]:
        assert_same_bits(
            xinit.truncated_normal(201, 0.5, 0.02, sigmas=sigmas, **where),
            reference.normal(words, 0.5, 0.02, sigmas, dtype),
        )


@pytest.mark.parametrize(("dtype", "scale"), [("float32", 3e-35), ("float64", 3e-305)])
def test_the_documented_definition_gives_very_small_values(dtype, scale):
    words, where = [reference.word(3, None, n) for n in range(201)], {"rng": 3, "dtype": dtype}
    assert_same_bits(
        xinit.uniform(201, -scale, 2 * scale, **where), reference.uniform(words, -scale, 2 * scale, dtype)
    )
    assert_same_bits(
        xinit.truncated_normal(201, 0, scale, **where), reference.normal(words, 0, scale, (-2, 2), dtype)
    )


@pytest.mark.parametrize("shape", [(50, 6), (16384, 2), (16385, 2)])
def test_the_documented_definition_gives_the_sparse_mask(shape):
    words = np.reshape([reference.word(3, None, n, twin=True) for n in range(math.prod(shape))], shape)
    for sparsity in 0.3, 0.5, 0.99:
        expected = reference.sparse_zeros(words, math.ceil(sparsity * shape[0]))
        assert ((xinit.sparse(shape, sparsity, rng=3) == 0) == expected).all()


@pytest.mark.parametrize("count", [1, 7000, 19_999, 20_000])
def test_the_documented_definition_breaks_ties_in_a_tall_matrix(count):
    words = np.random.default_rng(0).integers(-8, 8, (20_000, 3), np.int32) * 2**27 + 2**26
    kept = _all_but_lowest(HOST, words[None], count)[0]
    assert (~kept == reference.sparse_zeros(words, count)).all()


@pytest.mark.parametrize(
    ("shape", "dtype"), [((300, 140), "float64"), ((150, 70), "float64"), ((9, 9), "complex128")]
)
def test_the_documented_definition_gives_the_orthogonal_matrix(shape, dtype):
    expected = reference.orthogonal(xinit.normal(shape, rng=3, dtype=dtype))
    np.testing.assert_allclose(xinit.orthogonal(shape, rng=3, dtype=dtype), expected, atol=1e-12)


@pytest.mark.parametrize("name", GOLDEN["digests"])
def test_golden_digests(name):
    params, expected = GOLDEN["digests"][name]
    digest = hashlib.sha256()
    for dtype in DTYPES:
        for rng in (0, xinit.Key(2**64 + 42).fold("layer.1")):
            x = getattr(xinit, name)((37, 19, 3), rng=rng, dtype=dtype, layout="oi...", **params)
            digest.update(x.tobytes())
    assert digest.hexdigest()[:32] == expected


@pytest.mark.parametrize("name", GOLDEN["values"])
def test_golden_values_of_the_orthogonal_family(name):
    x = getattr(xinit, name)((150, 140, 3), rng=0, layout="oi...")
    np.testing.assert_allclose(x[::50, ::70, 1].ravel(), GOLDEN["values"][name], atol=1e-5)


def test_every_random_initializer_is_pinned():
    names = {name[:-1] for name in xinit.__all__ if name.endswith("_")}
    assert names - {"constant", "zeros", "ones", "identity"} == {*GOLDEN["digests"], *GOLDEN["values"]}


@pytest.mark.parametrize(
    "key",
    [xinit.Key, lambda n: xinit.Key(n << 32), lambda n: xinit.Key(n << 64), xinit.Key(0).fold],
    ids=["seeds", "high seeds", "huge seeds", "folds"],
)
def test_neighbouring_keys_are_uncorrelated(key):
    draws = np.stack([xinit.uniform(4096, rng=key(n)) for n in range(100)])
    scores = np.corrcoef(draws)[np.triu_indices(100, 1)] * 64
    assert np.abs(scores).max() < 5
    assert stats.kstest(scores, "norm").pvalue > 1e-3


def test_neighbouring_elements_are_uncorrelated():
    x = xinit.normal(1 << 20, rng=0)
    assert all(abs(np.corrcoef(x[lag:], x[:-lag])[0, 1]) < 4 / 1024 for lag in (1, 2, 3, 4, 128, 1024))
