"""All that can be checked of PyTorch's CUDA path without a GPU: the launcher, the seeds and graph capture."""

import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
import torch
from cuda.bindings.driver import CUDA_VERSION, CUresult
from cuda_emulator import emulated
from libraries import DTYPES, assert_same_bits
from torch_cuda_emulator import CudaGenerator, emulated_torch, on_cuda

import xinit
import xinit.torch


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("kernels")


@pytest.fixture
def gpu(folder):
    with emulated(folder) as emulator:
        yield emulator


@pytest.fixture(autouse=True)
def cuda(gpu):
    with emulated_torch(gpu) as state:
        yield state


def empty(index=0):
    return on_cuda(torch.zeros(8, 8), index)


def seeded(seed):
    return torch.Generator().manual_seed(seed)


def on_cpu(rng, form=xinit.uniform_):
    return form(torch.zeros(8, 8), rng=rng)


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_launcher_matches_the_host(gpu, dtype):
    for view in (lambda x: x), (lambda x: x[1:, ::2].T):
        actual, expected = (torch.zeros(100, 96, dtype=getattr(torch, dtype)) for _ in range(2))
        xinit.xavier_normal_(on_cuda(view(actual)), rng=1)
        xinit.xavier_normal_(view(expected), rng=1)
        assert_same_bits(actual, expected)
    assert [launch.is_dense for launch in gpu.launches] == [True, False]


def test_every_plan_runs_on_a_parameter():
    for form in xinit.uniform_, xinit.zeros_, xinit.identity_, xinit.orthogonal_:
        x = empty().add_(1).requires_grad_()
        version = x._version
        torch.testing.assert_close(form(x, rng=1).as_subclass(torch.Tensor), on_cpu(1, form))
        assert x._version > version


def test_the_launch_is_on_the_tensors_device_and_current_stream_in_any_thread(gpu, cuda):
    cuda.stream = 1234
    with ThreadPoolExecutor() as pool:
        x = pool.submit(xinit.uniform_, empty(1), rng=1).result()
    assert_same_bits(x, on_cpu(1))
    assert [(launch.device, launch.stream) for launch in gpu.launches] == [(1, 1234)]
    assert not any(gpu.contexts.values())


def test_a_failed_launch_names_its_cause_and_restores_the_context(gpu):
    gpu.cuLaunchKernel = lambda *arguments: (CUresult.CUDA_ERROR_ILLEGAL_ADDRESS,)
    with pytest.raises(RuntimeError, match="CUDA_ERROR_ILLEGAL_ADDRESS"):
        xinit.uniform_(empty(), rng=1)
    assert not any(gpu.contexts.values())


def test_a_card_that_nvrtc_does_not_know_runs_its_generations_code(gpu):
    gpu.capability = 99
    assert_same_bits(xinit.uniform_(empty(), rng=1), on_cpu(1))
    assert [capability for _, capability in gpu.sources.values()] == [90]


@pytest.mark.parametrize(
    ("problem", "major"),
    [
        (mock.patch.dict(sys.modules, {"cuda.bindings.driver": None}), CUDA_VERSION // 1000),
        (mock.patch.object(torch.version, "cuda", "99.1"), 99),
    ],
)
def test_without_matching_bindings_the_values_are_the_same_and_a_warning_comes_once(gpu, problem, major):
    expected = on_cpu(seeded(1))
    with problem:
        with pytest.warns(UserWarning, match=f"pip install 'cuda-bindings=={major}"):
            xinit.uniform_(empty(), rng=1)
        assert_same_bits(xinit.uniform_(empty(), rng=CudaGenerator().manual_seed(1)), expected)
    assert not gpu.launches


def test_rocm_takes_array_operations(gpu):
    with mock.patch.object(torch.version, "cuda", None):
        assert_same_bits(xinit.uniform_(empty(), rng=1), on_cpu(1))
    assert not gpu.launches


def test_manual_seed_alone_gives_the_cpus_values(cuda):
    torch.manual_seed(3)
    rng = seeded(3)
    for index in 0, 1, 0:
        assert_same_bits(xinit.torch.uniform_(empty(index)), on_cpu(rng))
    assert cuda.waits == 0


@pytest.mark.parametrize("rank", [1, 2])
def test_a_device_that_is_seeded_apart_follows_its_own_generator_with_no_wait(cuda, rank):
    torch.manual_seed(0)
    torch.cuda.manual_seed(rank)
    rng = seeded(rank)  # the emulated generator draws as the CPU's does
    for _ in range(2):
        assert_same_bits(xinit.torch.uniform_(empty()), on_cpu(rng))
    assert cuda.waits == 0


def test_ranks_get_different_shards_and_keep_equal_cpu_generators():
    shards, replicated = [], []
    for rank in range(3):  # rank 0 has the CPU's seed
        torch.manual_seed(0)
        torch.cuda.manual_seed(rank)
        shards.append(xinit.torch.uniform_(empty()).as_subclass(torch.Tensor))
        replicated.append(torch.rand(4))
    assert len(torch.stack(shards).unique(dim=0)) == 3
    assert len(torch.stack(replicated).unique(dim=0)) == 1


def test_each_device_has_its_own_rule():
    torch.manual_seed(0)
    torch.cuda.manual_seed(5)  # seeds only the current device
    assert_same_bits(xinit.torch.uniform_(empty(1)), on_cpu(seeded(0)))
    assert_same_bits(xinit.torch.uniform_(empty(0)), on_cpu(seeded(5)))


def test_a_model_follows_the_devices_generator():
    torch.manual_seed(0)
    torch.cuda.manual_seed(5)
    rules = {"*": xinit.uniform}
    actual = xinit.init_tree([empty()], rules, rng=None)
    assert_same_bits(actual[0], xinit.init_tree([torch.zeros(8, 8)], rules, rng=seeded(5))[0])


def test_a_key_is_read_back_where_the_kernel_could_miss_its_words(cuda):
    expected = on_cpu(seeded(1))
    for stream, index in (0, 0), (1234, 0), (0, 1):
        cuda.stream, cuda.waits = 0, 0
        key = xinit.Key(CudaGenerator().manual_seed(1))
        cuda.stream = stream
        assert_same_bits(xinit.uniform_(empty(index), rng=key), expected)
        assert bool(cuda.waits) == bool(stream or index)
    assert_same_bits(on_cpu(key), expected)
    assert key == xinit.Key(seeded(1))


def test_a_captured_draw_takes_its_key_from_the_devices_generator(gpu, cuda):
    xinit.torch.normal_(empty())
    torch.manual_seed(3)
    cuda.stream, cuda.is_capturing = 1234, True
    assert_same_bits(xinit.torch.normal_(empty()), on_cpu(seeded(3), xinit.normal_))
    assert gpu.launches[-1].stream == 1234
    assert not torch.equal(cuda.generators[0].get_state(), seeded(3).get_state())


def test_what_a_graph_cannot_capture_is_refused(gpu, cuda):
    key = xinit.Key(CudaGenerator())
    cuda.is_capturing = True
    with pytest.raises(RuntimeError, match="run it once before the capture"):
        xinit.torch.normal_(empty())
    with pytest.raises(RuntimeError, match="pass the generator itself"):
        xinit.uniform_(empty(), rng=key)
    with pytest.raises(RuntimeError, match="initialize outside the graph"):
        xinit.identity_(empty())
    assert not gpu.launches
