"""What only a GPU can show. The `library` fixture adds the GPU to many other tests."""

import cupy
import numpy as np
import pytest
import torch
from libraries import assert_same_bits

import xinit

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
