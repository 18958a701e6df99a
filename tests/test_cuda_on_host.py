"""All that can be checked of the CUDA kernel and of CuPy's launcher without a GPU."""

import itertools
import re
import struct
import threading
from unittest import mock

import cupy
import numpy as np
import pytest
from cuda_emulator import compile_for_host, emulated, on_device
from cupy_backends.cuda import libs
from cupy_backends.cuda.libs import nvrtc
from libraries import DTYPES, REAL, assert_same_bits
from test_equal_bits import random_view

import xinit
from xinit._kernels.cuda.launch import plan_launch
from xinit._kernels.cuda.source import OPTIONS, Variant, kernel_source
from xinit._kernels.cuda.with_driver import compile_kernel
from xinit._spec import dtypes
from xinit._spec.shard import Box
from xinit._stream.distributions import Distribution
from xinit._stream.sampler import RawKey


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("kernels")


@pytest.fixture
def gpu(folder):
    with emulated(folder) as emulator:
        yield emulator


def aligned(size, dtype, skip=0):
    """Return zeros that start `skip` elements after a multiple of 16 bytes, and the zeros around them."""
    base = np.zeros(size + 64, dtype)
    start = (16 - base.ctypes.data % 16) // base.itemsize + skip
    return base[start : start + size], base


def ptx_of(variant, architecture="compute_80"):
    program = nvrtc.createProgram(kernel_source(variant), "fill.cu", [], [])
    nvrtc.compileProgram(program, [*OPTIONS, "-ftz=true", f"-arch={architecture}"])  # CuPy adds -ftz
    ptx = nvrtc.getPTX(program).decode()
    nvrtc.destroyProgram(program)
    return ptx


@pytest.mark.parametrize(("dtype", "has_table"), list(itertools.product(REAL, [False, True])))
def test_nvrtc_compiles_every_variant(dtype, has_table):
    flags = list(itertools.product([False, True], repeat=2))
    variants = [Variant(dtype, has_table, *each, True, 1, 0) for each in flags]
    walks = [(ndim, run_axis) for ndim in range(1, 6) for run_axis in range(ndim)]
    variants += [Variant(dtype, has_table, *flags[n % 4], False, *walk) for n, walk in enumerate(walks)]
    for variant in variants:
        ptx = ptx_of(variant)
        assert "fma." not in ptx
        assert ".local" not in ptx
        assert re.search(r"st\.global\.v(4\..32|2\..64)" if variant.is_dense else r"st\.global\.v", ptx)
        assert ("x2.f32" in ptx) == dtype.endswith("16")
        assert bool(re.search(r"\badd[.\w]*\.f(32|64)", ptx)) != variant.only_scales


@pytest.mark.parametrize("architecture", ["sm_75", "sm_80", "sm_90", "sm_120"])
def test_old_and_new_cards_get_a_binary(architecture):
    for dtype, is_dense in itertools.product(REAL, [False, True]):
        source = kernel_source(Variant(dtype, True, True, False, is_dense, 1, 0))
        assert compile_kernel(source, architecture).startswith(b"\x7fELF")


@pytest.mark.parametrize("dtype", ["bfloat16", "float64"])
@pytest.mark.parametrize("addresses", [None, (2**40 + 3, 2**40 + 4)])
def test_each_argument_lands_in_its_field(folder, dtype, addresses):
    distribution = Distribution(dtypes.DTYPES[dtype], None, 9, 0.5, 1.5, -2.5, 3.5, 0.0)
    box, key = Box((10, 100), (1, 20), (7, 24)), RawKey((5, 6), (2**32 - 7, 8))
    source, _, argument = plan_launch(2**41, (200, 3), distribution, box, key, addresses, 2**42)
    real = "d" if dtype == "float64" else "f"
    expected = {
        "Q": {"out": 2**41, "knots": 2**42},
        "I": {"s0": 2**32 - 7, "s1": 8},
        real: {"step": 0.5, "center": 1.5, "low": -2.5, "high": 3.5},
        "q": {"shift": 9, "count": 42, "start": 120, "length": 24, "run_stride": 3, "axes[0].size": 6},
    }
    expected["q"] |= {"axes[1].size": 7, "axes[1].step": 100, "axes[1].stride": 200}
    expected["Q"] |= {"k0_address": addresses[0], "k1_address": addresses[1]} if addresses else {}
    expected["I"] |= {} if addresses else {"k0": 5, "k1": 6}
    # The host's compiler and NVRTC each refuse this text if a field is not where its value was packed.
    checks = f'static_assert(sizeof(Arguments) == {len(argument)}, "size");'
    for code, fields in expected.items():
        for name, value in fields.items():
            packed = struct.pack(code, value)
            places = [at for at in range(len(argument)) if argument.startswith(packed, at)]
            is_there = " || ".join(f"offsetof(Arguments, {name}) == {at}" for at in places)
            checks += f'static_assert(({is_there}) && sizeof(Arguments().{name}) == {len(packed)}, "{name}");'
    compile_for_host(folder, f"#define offsetof __builtin_offsetof\n{source}{checks}")
    compile_kernel(f"#define offsetof(T, field) __INTADDR__(&((T*)0)->field)\n{source}{checks}", "sm_90")


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("form", [xinit.uniform_, xinit.truncated_normal_])
def test_the_kernel_matches_numpy_for_any_strides_and_shards(gpu, dtype, form):
    random = np.random.default_rng(0)
    for n in range(25):
        base, view = random_view(random, dtype, 9000)
        offset = random.integers(0, 3, view.ndim) * (n % 2)
        offset[0] += 2**35 * (n % 3)
        shard = xinit.Shard(view.shape + offset + random.integers(0, 2, view.ndim) * (n % 2), offset)
        x = on_device(view)
        assert form(x, 3, 4, rng=2**40 + n, shard=shard) is x
        assert_same_bits(view, form(np.empty_like(view), 3, 4, rng=2**40 + n, shard=shard))
        assert np.count_nonzero(base) == view.size


DRAWS = [
    (xinit.uniform_, -0.1, 0.1),
    (xinit.uniform_, 3, 4),
    (xinit.uniform_, 0, 0),  # no value may be -0.0
    (xinit.normal_, 0, 1e-6),  # subnormal in float16
    (xinit.normal_, -1, 3),
]


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_dense_kernel_matches_numpy(gpu, dtype):
    tiny = [] if dtype == "float16" else [(xinit.normal_, 0, 1e-33)]  # its levels are shifted in float32
    for form, *numbers in DRAWS + tiny:
        x, base = aligned(9000, dtype)
        expected = np.array(base)
        form(on_device(x), *numbers, rng=3)
        start = (x.ctypes.data - base.ctypes.data) // x.itemsize
        form(expected[start : start + x.size], *numbers, rng=3)
        assert_same_bits(base, expected)
    assert all(launch.is_dense for launch in gpu.launches)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    ("size", "skip", "offset", "is_dense"),
    [
        (64, 0, 4, True),
        (64, 0, 2**34 - 64, True),
        (64, 0, 5 * 2**34 + 4, True),
        (64, 0, 2**34 - 32, False),  # the block number carries into its high word
        (64, 0, 2, False),
        (64, 1, 0, False),
        (67, 0, 0, False),
    ],
)
def test_the_dense_kernel_takes_only_what_it_can(gpu, dtype, size, skip, offset, is_dense):
    (x, base), shard = aligned(size, dtype, skip), xinit.Shard([2**40], [offset])
    xinit.uniform_(on_device(x), 3, 4, rng=1, shard=shard)
    assert_same_bits(x, xinit.uniform(size, 3, 4, rng=1, shard=shard, dtype=dtype))
    assert np.count_nonzero(base) == size
    assert [launch.is_dense for launch in gpu.launches] == [is_dense]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_old_cards_round_to_16_bits_in_software(gpu, dtype):
    gpu.capability = 75
    for size, std in itertools.product([9000, 9001], [1e-6, 3]):
        x, _ = aligned(size, dtype)
        xinit.normal_(on_device(x), 0, std, rng=1)
        assert_same_bits(x, xinit.normal(size, 0, std, rng=1, dtype=dtype))


def test_groups_and_scalars(gpu):
    for shape, form, layout in [
        ((), xinit.normal_, None),
        ((9, 7), xinit.xavier_normal_, xinit.Layout("io", (4, 3))),
    ]:
        x = np.zeros(shape, np.float32)
        form(on_device(x), layout=layout, rng=1)
        assert_same_bits(x, form(np.empty_like(x), layout=layout, rng=1))


def test_offsets_beyond_31_bits(gpu, tmp_path):
    memory = np.memmap(tmp_path / "sparse", np.float16, "w+", shape=(3, 2**31 + 8))
    xinit.normal_(on_device(memory[:, -9:]), rng=1)
    assert_same_bits(memory[:, -9:], xinit.normal((3, 9), rng=1, dtype="float16"))


@pytest.mark.parametrize("size", [48, 50])
def test_the_kernel_reads_a_generators_key_from_the_device(gpu, size):
    class Generator(cupy.random.Generator):
        integers = mock.Mock(return_value=on_device(np.array([7 << 32 | 5, 9 << 32 | 6])))

    x, _ = aligned(size, "float32")
    xinit.uniform_(on_device(x), rng=Generator(None))
    assert_same_bits(x, xinit.uniform(size, rng=5 << 32 | 6))


def test_the_global_generator_gives_two_words_in_one_launch(gpu):
    state, x = object.__new__(cupy.random.RandomState), np.zeros(48, np.float32)
    state._lock, state._generator, words = threading.Lock(), 1, np.array([5, 6], np.uint32)
    with (
        mock.patch.object(cupy.random, "get_random_state", return_value=state),
        mock.patch.object(cupy, "empty", return_value=on_device(words)),
        mock.patch.dict(vars(libs), curand=(curand := mock.Mock())),
    ):
        xinit.uniform_(on_device(x))
    curand.generate.assert_called_once_with(1, words.ctypes.data, 2)
    assert_same_bits(x, xinit.uniform(48, rng=5 << 32 | 6))


def test_bad_arrays_are_refused_before_any_launch():
    with pytest.raises(ValueError, match="broadcast"):
        xinit.normal_(on_device(np.broadcast_to(np.zeros(4), (4, 4))), rng=0)
    with pytest.raises(ValueError, match="not aligned"):
        xinit.normal_(on_device(np.ndarray(4, np.float32, bytearray(20), offset=1)), rng=0)
