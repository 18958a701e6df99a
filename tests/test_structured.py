"""Orthogonal, delta-orthogonal, identity and sparse weights."""

import numpy as np
import pytest
import torch
from libraries import DTYPES, LIBRARIES, assert_same_bits
from scipy import stats

import xinit
from xinit import Layout

TOLERANCE = {"float64": 1e-12, "complex128": 1e-12, "float16": 1e-3, "bfloat16": 8e-3}


def assert_orthogonal(matrix, gain=1.0):
    tolerance = TOLERANCE.get(matrix.dtype.name, 1e-5)
    matrix = matrix.astype(complex) / gain
    gram = matrix.conj().T @ matrix if len(matrix) > matrix.shape[1] else matrix @ matrix.conj().T
    np.testing.assert_allclose(gram, np.eye(len(gram)), atol=tolerance)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (140, 140), (300, 70), (130, 257), (790, 70)])
def test_orthogonal_on_every_library(library, shape):
    x = library(xinit.orthogonal, shape, 1.5)
    assert_orthogonal(x, 1.5)
    np.testing.assert_allclose(x, xinit.orthogonal(shape, 1.5, rng=7), atol=1e-5)


def test_orthogonal_in_every_dtype(library):
    for dtype in library.dtypes:
        x = library(xinit.orthogonal, (40, 24), dtype=dtype)
        assert_orthogonal(x)
        expected = xinit.orthogonal((40, 24), rng=7, dtype="complex128" if "complex" in dtype else "float64")
        np.testing.assert_allclose(x.astype(expected.dtype), expected, atol=TOLERANCE.get(dtype, 1e-5))


@pytest.mark.parametrize("size", [768, 1100])
@pytest.mark.parametrize("library", ["numpy", "jit", "torch-portable"])
def test_a_large_orthogonal_matrix_stays_within_the_tolerance(library, size):
    x = LIBRARIES[library](xinit.orthogonal, (size, size))
    assert_orthogonal(x)
    np.testing.assert_allclose(x, xinit.orthogonal((size, size), rng=7, dtype="float64"), atol=1e-5)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("size", [300, 800])
def test_numpys_strictest_error_state(size, dtype):
    for form in xinit.orthogonal, xinit.delta_orthogonal, xinit.identity, xinit.normal:
        with np.errstate(all="raise"):
            x = form((size, 200, 1), 0.01, layout="oiw", rng=0, dtype=dtype)
        assert_same_bits(x, form((size, 200, 1), 0.01, layout="oiw", rng=0, dtype=dtype))


@pytest.mark.parametrize(
    ("shape", "layout", "layers"),
    [
        ((8, 4, 3, 3), "oihw", lambda x: [x.reshape(8, -1)]),
        ((3, 3, 4, 50), "hwio", lambda x: [x.reshape(-1, 50)]),
        ((5, 6, 4), "bio", list),
        ((6, 5, 4), "obi", lambda x: x.swapaxes(0, 1)),
        ((32, 8), Layout("oi", groups=4), lambda x: np.split(x, 4)),
        ((8, 20), Layout("io", groups=(12, 4, 4)), lambda x: np.split(x, [12, 16], axis=1)),
        (
            (8, 3, 2),
            Layout("iow", in_groups=2),
            lambda x: [g.swapaxes(0, 1).reshape(3, -1) for g in np.split(x, 2)],
        ),
    ],
)
def test_each_layer_is_orthogonal(library, shape, layout, layers):
    matrices = layers(library(xinit.orthogonal, shape, layout=layout))
    for matrix in matrices:
        assert_orthogonal(matrix)
    assert len({matrix.tobytes() for matrix in matrices}) == len(matrices)


@pytest.mark.parametrize(
    ("dtype", "group"), [("float64", stats.ortho_group), ("complex128", stats.unitary_group)]
)
def test_orthogonal_is_haar_distributed(dtype, group):
    ours = xinit.orthogonal((4000, 5, 5), layout="boi", rng=0, dtype=dtype)
    theirs = group.rvs(5, 4000, random_state=0)
    statistics = [
        lambda q: q[:, 0, 0],
        lambda q: q[:, 4, 4],
        lambda q: q[:, 4, 0] * q[:, 0, 4],
        lambda q: np.trace(q, axis1=1, axis2=2),
        lambda q: np.trace(q @ q, axis1=1, axis2=2),
        lambda q: np.linalg.det(q).round(6),
    ]
    for statistic in statistics:
        assert stats.ks_2samp(statistic(ours).real, statistic(theirs).real).pvalue > 1e-3


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("kernel", [(3, 3), (1, 5), (4, 2)])
@pytest.mark.parametrize("groups", [1, 2, 6])
def test_through_a_same_padded_convolution(library, kernel, groups):
    x = torch.randn(2, 6, 9, 9, generator=torch.Generator().manual_seed(0))

    def convolve(form, outputs):
        weight = library(form, (outputs, 6 // groups, *kernel), layout=Layout("oihw", groups=groups))
        return torch.nn.functional.conv2d(x, torch.tensor(weight), padding="same", groups=groups)

    torch.testing.assert_close(convolve(xinit.identity, 6), x)
    torch.testing.assert_close(convolve(xinit.delta_orthogonal, 12).norm(dim=1), x.norm(dim=1))


@pytest.mark.parametrize("shape", [(3, 5), (5, 3), (700, 901)])
def test_identity_is_eye_for_a_matrix(library, shape):
    np.testing.assert_array_equal(library(xinit.identity, shape, 2), 2 * np.eye(*shape))


@pytest.mark.parametrize(
    "layout",
    [
        "obi",
        "ibo",
        "ioo",
        "oii",
        Layout("oib", groups=3),
        Layout("iob", in_groups=(5, 1, 6)),
        Layout("ioo", groups=3),
    ],
)
def test_identity_by_index_equals_identity_by_comparison(layout):
    where = {"layout": layout, "shard": xinit.Shard((12, 6, 5), (1, 1, 0))}
    x = xinit.identity((9, 4, 4), **where)
    assert x.any()
    assert_same_bits(x, LIBRARIES["jit"](xinit.identity, (9, 4, 4), **where))


@pytest.mark.parametrize(
    ("sparsity", "zeros"), [(0, 0), (0.07, 7), (np.float32(0.07), 7), (0.071, 8), (0.55, 55), (1, 100)]
)
def test_sparse_has_an_exact_count(library, sparsity, zeros):
    assert ((library(xinit.sparse, (100, 30), sparsity) == 0).sum(axis=0) == zeros).all()


def test_sparse_keeps_its_count_where_draws_round_to_zero():
    x = xinit.sparse((2000, 700), 0.25, 1e-5, layout="io", rng=0, dtype="float16")
    assert ((x == 0).sum(axis=1) == 175).all()


def test_the_sparse_mask_is_uniform_and_independent_of_the_values():
    x = xinit.sparse((50, 20_000), 0.6, 0.5, rng=0)
    assert stats.chisquare((x == 0).sum(axis=1)).pvalue > 1e-3
    assert stats.kstest(x[x != 0], stats.norm(0, 0.5).cdf).pvalue > 1e-3


@pytest.mark.parametrize("rows", [262_144, 1_000_000])
def test_the_sparse_mask_of_a_tall_matrix_is_uniform(rows):
    kept = xinit.sparse((rows, 16), 1 - 100 / rows, rng=0) != 0
    assert (kept.sum(axis=0) == 100).all()
    assert stats.kstest(np.nonzero(kept)[0] / rows, "uniform").pvalue > 1e-3


def test_a_tall_sparse_matrix_on_every_library(library):
    assert_same_bits(library(xinit.sparse, (20_001, 3), 0.9), xinit.sparse((20_001, 3), 0.9, rng=7))


def test_sparse_leaves_the_global_generator_alone():
    state = torch.get_rng_state()
    xinit.sparse_(torch.empty(20, 20), 0.5, rng=torch.Generator())
    assert torch.equal(torch.get_rng_state(), state)
