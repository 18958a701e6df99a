"""A draw depends on the key and the element's index, and on nothing else."""

import os

import array_api_strict as strict
import numpy as np
import pytest
import torch
from libraries import DTYPES, REAL, assert_same_bits, run_python, to_numpy

import xinit
from xinit._spec.dtypes import as_dtype
from xinit._stream.distributions import uniform

GROUPED = xinit.Layout("oi...", groups=(4, 7, 7, 1))
CASES = {
    "xavier_uniform": (xinit.xavier_uniform, (37, 53), {}),
    "grouped normal": (xinit.kaiming_normal, (19, 5, 3), {"layout": GROUPED, "mode": "fan_out"}),
    "shifted uniform": (xinit.uniform, (1001,), {"low": 0.1, "high": 7.3}),
    "shifted cut normal": (xinit.truncated_normal, (1001,), {"mean": -1.7, "std": 0.3, "sigmas": (-1, 3)}),
    "sparse": (xinit.sparse, (19, 7, 3), {"sparsity": 0.3, "layout": GROUPED}),
    "identity": (xinit.identity, (19, 5, 4), {"gain": 0.3, "layout": GROUPED}),
    "constant": (xinit.constant, (3, 2), {"value": 0.1}),
}


@pytest.mark.parametrize("case", CASES)
def test_libraries_agree(library, case):
    form, shape, params = CASES[case]
    for dtype in library.dtypes:
        assert_same_bits(
            library(form, shape, dtype=dtype, **params), form(shape, rng=7, dtype=dtype, **params)
        )


@pytest.mark.parametrize("shape", [(), (1,), (0, 3), (3, 1, 1), (70001,), (257, 259)])
def test_libraries_agree_on_odd_shapes(library, shape):
    assert_same_bits(library(xinit.normal, shape), xinit.normal(shape, rng=7))


@pytest.mark.parametrize(("dtype", "std"), [("float32", 1e-36), ("float32", 1e37), ("float16", 1e-6)])
def test_libraries_agree_at_the_ends_of_the_range(library, dtype, std):
    dtype = dtype if dtype in library.dtypes else "float32"
    x = library(xinit.normal, (20000,), std=std, dtype=dtype)
    assert_same_bits(x, xinit.normal(20000, std=std, rng=7, dtype=dtype))
    assert x.astype(float).std() / std == pytest.approx(1, rel=0.03)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("std", [1e-5, 0.02, 1000])
def test_half_precision_is_the_float32_draw_rounded_once(dtype, std):
    wide = xinit.normal(1 << 18, std=std, rng=1)
    assert_same_bits(xinit.normal(1 << 18, std=std, rng=1, dtype=dtype), wide.astype(dtype))


@pytest.mark.parametrize("form", [xinit.xavier_uniform, xinit.xavier_normal])
def test_float64_agrees_with_float32(form):
    np.testing.assert_allclose(form((99, 99), rng=1, dtype="float64"), form((99, 99), rng=1), rtol=2e-7)


@pytest.mark.parametrize(
    "form", [xinit.normal_, xinit.orthogonal_, lambda x, rng: xinit.sparse_(x, 0.5, rng=rng)]
)
def test_the_thread_count_does_not_matter(monkeypatch, form):
    results = []
    for threads in "1", "2", "5":
        monkeypatch.setenv("XINIT_NUM_THREADS", threads)
        results.append(form(np.empty((9001, 257), np.float32), rng=1))
    assert_same_bits(results[1], results[0])
    assert_same_bits(results[2], results[0])


@pytest.mark.parametrize(
    ("dtype", "low"), [*((dtype, -1e-4) for dtype in REAL), ("float32", -1e-36), ("float64", -1e-300)]
)
def test_flushing_subnormals_does_not_matter(dtype, low):
    torch.set_flush_denormal(True)
    try:
        flushed = uniform(as_dtype(dtype), low, 0.0)
        x = xinit.uniform(1 << 16, low, 0, dtype=dtype, rng=0)
    finally:
        torch.set_flush_denormal(False)
    assert flushed == uniform(as_dtype(dtype), low, 0.0)
    assert flushed.high < 0
    assert x.astype(float).max() < 0


def test_jit_on_a_single_device():
    source = """
        import jax, xinit
        x = jax.jit(lambda key: xinit.normal((99, 101), rng=key))(jax.random.key(7))
        print(jax.device_count(), x.tobytes() == xinit.normal((99, 101), rng=7).tobytes())
    """
    assert run_python(source, env=os.environ | {"XLA_FLAGS": "", "JAX_PLATFORMS": "cpu"}) == "1 True\n"


def random_view(random, dtype, largest):
    """Return a zeroed array, and a view of it with permuted, stepped and reversed axes."""
    ndim = random.integers(1, 5)
    base = np.zeros(random.integers(1, largest ** (1 / ndim) * 1.5, ndim), dtype)
    steps = random.choice([1, 1, 1, 1, 2, -1, -3], ndim)
    return base, base[tuple(slice(None, None, step) for step in steps)].transpose(random.permutation(ndim))


@pytest.mark.parametrize("dtype", DTYPES)
def test_strides_do_not_matter(dtype):
    random = np.random.default_rng(0)
    for largest in [300] * 60 + [30_000] * 40 + [2_000_000] * 6:
        base, view = random_view(random, dtype, largest)
        assert xinit.uniform_(view, 1, 2, rng=5) is view
        assert_same_bits(view, xinit.uniform(view.shape, 1, 2, rng=5, dtype=dtype))
        assert np.count_nonzero(base) == view.size


@pytest.mark.parametrize("dtype", REAL)
@pytest.mark.parametrize("form", [xinit.xavier_normal_, xinit.orthogonal_, xinit.identity_])
@pytest.mark.parametrize("shape", [(70, 33, 3, 3), (64, 3, 7, 7), (300, 200, 1, 1)])
def test_channels_last_does_not_matter(dtype, form, shape):
    x = torch.empty(shape, dtype=getattr(torch, dtype), memory_format=torch.channels_last)
    form(x, rng=2)
    assert x.is_contiguous(memory_format=torch.channels_last)
    assert_same_bits(x, form(np.empty(shape, dtype), rng=2, layout="oihw"))


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("form", [xinit.xavier_normal_, xinit.orthogonal_, xinit.identity_, xinit.ones_])
def test_unusual_numpy_arrays(form, tmp_path):
    shape = (45, 31)
    arrays = [
        np.empty(shape, ">f4"),
        np.empty(shape, ">f4", order="F"),
        np.ndarray(shape, np.float32, bytearray(8000), offset=1),
        np.zeros(shape, [("tag", "u1"), ("weight", "f4")])["weight"],
        np.matrix(np.zeros(shape, np.float32)),
        np.ma.zeros(shape, np.float32),
        np.memmap(tmp_path / "weights", np.float32, "w+", shape=shape),
    ]
    for x in arrays:
        assert form(x, rng=4) is x
        assert_same_bits(x, form(np.empty(shape, np.float32), rng=4))


def test_lazily_conjugated_tensors():
    x = xinit.normal_(torch.empty(9, 5, dtype=torch.complex64).conj(), rng=1)
    assert_same_bits(to_numpy(x.resolve_conj()), xinit.normal((9, 5), rng=1, dtype="complex64"))


@pytest.mark.parametrize("case", CASES)
def test_a_namespace_whose_slices_are_copies(monkeypatch, case):
    kind = type(strict.zeros(1))
    view = kind.__getitem__
    monkeypatch.setattr(kind, "__getitem__", lambda x, index: strict.asarray(view(x, index), copy=True))
    form, shape, params = CASES[case]
    x = form(shape, xp=strict, device=strict.Device("device1"), rng=7, **params)
    assert_same_bits(x.to_device(strict.Device("CPU_DEVICE")), form(shape, rng=7, **params))
