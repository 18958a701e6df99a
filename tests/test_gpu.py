"""What only a GPU can show. The `library` fixture adds the GPU to many other tests."""

from concurrent.futures import ThreadPoolExecutor

import cupy
import jax
import numpy as np
import pytest
import torch
from libraries import DTYPES, assert_same_bits, run_python, to_numpy

import xinit
import xinit.torch

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("kind", ["default_rng", "RandomState"])
def test_cupys_generators(kind):
    make = getattr(cupy.random, kind)
    rng = make(1)
    first, second = (xinit.normal(99, rng=rng) for _ in range(2))
    assert isinstance(first, cupy.ndarray)
    assert (first != second).all()
    assert_same_bits(first, xinit.normal_(np.empty(99, np.float32), rng=make(1)))


def test_none_follows_cupys_global_seed():
    results = []
    for _ in range(2):
        cupy.random.seed(1)
        results.append(xinit.normal_(cupy.empty(99)))
    assert_same_bits(*results)


def test_strided_views():
    base = cupy.zeros((300, 70, 9), "float16")
    view = base[::-2, 1:].transpose(2, 0, 1)
    assert_same_bits(
        xinit.uniform_(view, 1, 2, rng=0), xinit.uniform(view.shape, 1, 2, rng=0, dtype="float16")
    )
    assert cupy.count_nonzero(base) == view.size


def test_more_than_two_billion_elements():
    x = xinit.uniform_(cupy.empty(2**31 + 1001, "float16"), rng=0)
    assert_same_bits(
        x[-2000:], xinit.uniform(2000, rng=0, dtype="float16", shard=xinit.Shard(x.shape, [2**31 - 999]))
    )


def test_one_launch_on_the_current_stream_with_no_temporary():
    x, pool = cupy.zeros((512, 512), "float32"), cupy.get_default_memory_pool()
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        xinit.xavier_normal_(x, rng=1)
        before = pool.total_bytes()
        stream.begin_capture()  # fails on a host sync or on a launch on the default stream
        xinit.xavier_normal_(x, rng=0)
        stream.end_capture().launch(stream)
        stream.synchronize()
    assert pool.total_bytes() == before
    assert_same_bits(x, xinit.xavier_normal((512, 512), rng=0))


def test_pytorchs_current_stream_and_generator():
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.empty(4096, 4096, device="cuda")
        total = xinit.uniform_(x.zero_(), rng=torch.Generator("cuda").manual_seed(0)).mean().item()
    assert total == pytest.approx(0.5, abs=1e-3)


def test_trees():
    rules = {"*": xinit.xavier_uniform}
    expected = xinit.init_tree([np.empty((9, 5))], rules, rng=0)
    assert_same_bits(xinit.init_tree([cupy.empty((9, 5))], rules, rng=0)[0], expected[0])


def on_cuda(*shape, dtype=torch.float32):
    return torch.zeros(shape, dtype=dtype, device="cuda")


def test_cupys_generators_give_the_documented_words():
    for make, words in [
        (cupy.random.RandomState, lambda rng: rng.randint(0, 2**32, 2, np.uint32)),
        (cupy.random.default_rng, lambda rng: rng.integers(2**40, size=2)),
    ]:
        ours, theirs = make(1), make(1)
        for _ in range(2):
            high, low = (word % 2**32 for word in words(theirs).tolist())
            assert_same_bits(xinit.normal(96, rng=ours), xinit.normal(96, rng=high << 32 | low))


def test_a_cuda_generator_gives_the_documented_words():
    ours, theirs = (torch.Generator("cuda").manual_seed(1) for _ in range(2))
    for x in on_cuda(96), on_cuda(99), torch.zeros(96):
        high, low = torch.randint(2**32, (2,), generator=theirs, device="cuda").tolist()
        assert_same_bits(xinit.normal_(x, rng=ours), xinit.normal(x.shape, rng=high << 32 | low))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("form", "numbers"),
    [
        (xinit.uniform_, (-0.1, 0.1)),
        (xinit.uniform_, (3, 4)),
        (xinit.normal_, (0, 1e-6)),
        (xinit.normal_, (1, 2)),
    ],
)
def test_large_fills_in_which_threads_loop(dtype, form, numbers):
    for size in 40_000_000, 5_000_001:
        expected = form(np.empty(size, dtype), *numbers, rng=1)
        assert_same_bits(form(on_cuda(size, dtype=getattr(torch, dtype)), *numbers, rng=1), expected)
        assert_same_bits(form(cupy.empty(size, dtype), *numbers, rng=1), expected)


def test_pytorch_launches_the_kernel_without_cupy():
    script = """
        import sys
        sys.modules["cupy"] = None
        import torch, xinit
        x = torch.empty(4096, 4096, device="cuda")
        torch.cuda.reset_peak_memory_stats()
        xinit.uniform_(x, rng=0)
        print(torch.cuda.max_memory_allocated() == x.nbytes)  # array operations need temporaries
        print(torch.equal(x.cpu(), xinit.uniform_(torch.empty(4096, 4096), rng=0)))
    """
    assert run_python(script).split() == ["True", "True"]


def test_a_fresh_thread_on_every_device():
    for index in range(torch.cuda.device_count()):
        with ThreadPoolExecutor() as pool:
            x = pool.submit(xinit.normal_, torch.zeros(96, device=f"cuda:{index}"), rng=1).result()
        assert_same_bits(x, xinit.normal(96, rng=1))


def test_manual_seed_alone_gives_the_cpus_values():
    results = []
    for x in on_cuda(96), torch.zeros(96):
        torch.manual_seed(3)
        results.append(xinit.torch.normal_(x))
    assert_same_bits(*results)


def test_cuda_manual_seed_separates_ranks_and_repeats():
    def draw(rank):
        torch.cuda.manual_seed(rank)
        return xinit.torch.normal_(on_cuda(96))

    ranks = []
    for rank in range(3):
        torch.manual_seed(0)
        ranks.append(draw(rank))
    assert len(torch.stack(ranks).unique(dim=0)) == 3
    assert_same_bits(draw(5), draw(5))


@pytest.mark.filterwarnings("ignore:Synchronization debug mode is a prototype")
def test_no_kind_of_rng_waits_for_the_gpu():
    x = xinit.torch.normal_(on_cuda(96))  # copies the table
    torch.manual_seed(0)
    torch.cuda.manual_seed(1)
    torch.cuda.set_sync_debug_mode("error")
    try:
        for rng in None, 1, xinit.Key(1), torch.Generator(), torch.Generator("cuda"):
            xinit.torch.normal_(x, generator=rng)
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_each_replay_of_a_graph_draws_anew_unless_it_has_a_seed():
    fresh, seeded, graph = on_cuda(4096), on_cuda(4096), torch.cuda.CUDAGraph()
    xinit.torch.normal_(fresh)
    with torch.cuda.graph(graph):
        xinit.torch.normal_(fresh)
        xinit.normal_(seeded, rng=1)

    def replay():
        graph.replay()
        return fresh.clone()

    torch.manual_seed(0)
    first, second = replay(), replay()
    torch.manual_seed(0)
    assert_same_bits(replay(), first)
    assert not torch.equal(first, second)
    assert second.std().item() == pytest.approx(1, abs=0.05)
    assert_same_bits(seeded, xinit.normal(4096, rng=1))


def test_a_graph_refuses_a_first_use_clearly():
    x = on_cuda(96)
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        x.zero_()
        with pytest.raises(RuntimeError, match="run it once before the capture"):
            xinit.truncated_normal_(x, sigmas=(-1.234, 2.345), rng=0)


@pytest.mark.parametrize("size", [512, 2048])
def test_large_orthogonal(size):
    shape, expected = (size, size), xinit.orthogonal((size, size), rng=0)
    with jax.default_device(jax.devices("gpu")[0]):
        under_jit = jax.jit(lambda key: xinit.orthogonal(shape, rng=key))(jax.random.key(0))
    for x in xinit.orthogonal_(on_cuda(*shape), rng=0), xinit.orthogonal(shape, rng=0, xp=cupy), under_jit:
        np.testing.assert_allclose(to_numpy(x), expected, rtol=0, atol=1e-5)


def test_init_module_gives_the_cpus_bits():
    def model(device):
        layers = torch.nn.Embedding(99, 64, 0), torch.nn.Linear(64, 33), torch.nn.LayerNorm(33)
        return xinit.torch.init_module(torch.nn.Sequential(*layers).to(device, torch.bfloat16), rng=0)

    for actual, expected in zip(model("cuda").parameters(), model("cpu").parameters(), strict=True):
        assert_same_bits(actual, expected)
