"""All that can be checked of the CUDA path without a GPU."""

import itertools
from unittest import mock

import cupy
import numpy as np
import pytest
from cuda_emulator import emulated, on_device
from cupy_backends.cuda.libs import nvrtc
from libraries import DTYPES, REAL, assert_same_bits
from test_equal_bits import random_view

import xinit
from xinit._kernels.cuda import launch as cuda_kernel
from xinit._kernels.cuda.source import kernel_source


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("kernels")


@pytest.fixture
def emulator(folder):
    with emulated(folder):
        yield


@pytest.mark.parametrize(("dtype", "has_table"), list(itertools.product(REAL, [False, True])))
def test_nvrtc_compiles_every_variant(dtype, has_table):
    for ndim in range(1, 6):
        for run_axis in range(ndim):
            program = nvrtc.createProgram(kernel_source(dtype, has_table, ndim, run_axis), "fill.cu", [], [])
            nvrtc.compileProgram(program, [*cuda_kernel.OPTIONS, "-arch=compute_80"])
            ptx = nvrtc.getPTX(program).decode()
            nvrtc.destroyProgram(program)
            assert "fma." not in ptx
            assert ".local" not in ptx
            assert "st.global.v" in ptx


@pytest.mark.usefixtures("emulator")
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("form", [xinit.uniform_, xinit.truncated_normal_])
def test_the_kernel_matches_numpy_for_any_strides_and_shards(dtype, form):
    random = np.random.default_rng(0)
    for n in range(25):
        base, view = random_view(random, dtype, 2000)
        offset = random.integers(0, 3, view.ndim) * (n % 2)
        offset[0] += 2**35 * (n % 3)
        shard = xinit.Shard(view.shape + offset + random.integers(0, 2, view.ndim) * (n % 2), offset)
        x = on_device(view)
        assert form(x, 3, 4, rng=2**40 + n, shard=shard) is x
        assert_same_bits(view, form(np.empty_like(view), 3, 4, rng=2**40 + n, shard=shard))
        assert np.count_nonzero(base) == view.size


@pytest.mark.usefixtures("emulator")
def test_groups_and_scalars():
    for shape, form, layout in [
        ((), xinit.normal_, None),
        ((9, 7), xinit.xavier_normal_, xinit.Layout("io", (4, 3))),
    ]:
        x = np.zeros(shape, np.float32)
        form(on_device(x), layout=layout, rng=1)
        assert_same_bits(x, form(np.empty_like(x), layout=layout, rng=1))


@pytest.mark.usefixtures("emulator")
def test_offsets_beyond_31_bits(tmp_path):
    memory = np.memmap(tmp_path / "sparse", np.float16, "w+", shape=(3, 2**31 + 8))
    xinit.normal_(on_device(memory[:, -9:]), rng=1)
    assert_same_bits(memory[:, -9:], xinit.normal((3, 9), rng=1, dtype="float16"))


@pytest.mark.usefixtures("emulator")
def test_the_kernel_reads_a_generators_key_from_the_device():
    class Generator(cupy.random.Generator):
        integers = mock.Mock()
        integers.return_value.astype = lambda dtype: on_device(np.array([5, 6], dtype))

    x = np.zeros(50, np.float32)
    xinit.uniform_(on_device(x), rng=Generator(None))
    assert_same_bits(x, xinit.uniform(50, rng=5 << 32 | 6))


def test_bad_arrays_are_refused_before_any_launch():
    with pytest.raises(ValueError, match="broadcast"):
        xinit.normal_(on_device(np.broadcast_to(np.zeros(4), (4, 4))), rng=0)
    with pytest.raises(ValueError, match="not aligned"):
        xinit.normal_(on_device(np.ndarray(4, np.float32, bytearray(20), offset=1)), rng=0)
