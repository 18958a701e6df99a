"""Every shard is that slice of the whole."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import stream_reference as reference
from distributed import Client, LocalCluster, wait
from libraries import assert_same_bits, run_python

import xinit
from xinit import Layout, Shard

FORMS = {
    "xavier_uniform": xinit.xavier_uniform,
    "kaiming_normal": partial(xinit.kaiming_normal, mode="fan_out"),
    "truncated_normal": xinit.truncated_normal,
    "orthogonal": xinit.orthogonal,
    "delta_orthogonal": xinit.delta_orthogonal,
    "identity": xinit.identity,
    "sparse": partial(xinit.sparse, sparsity=0.4),
    "ones": xinit.ones,
}
WEIGHTS = [
    ((21, 13), "oi"),
    ((3, 9, 7), "bio"),
    ((12, 5, 3, 2), Layout("oihw", groups=3)),
    ((3, 7, 11), Layout("wio", groups=(5, 2, 2, 2))),
    ((10, 3, 3), Layout("iow", in_groups=2)),
    ((9, 3, 4), "ioo"),
]


def random_pieces(count):
    random = np.random.default_rng(0)
    for n in range(count):
        shape, layout = WEIGHTS[n % len(WEIGHTS)]
        ranges = [sorted(random.choice(size + 1, 2, replace=False).tolist()) for size in shape]
        yield Shard(shape, [start for start, _ in ranges]), layout, tuple(slice(*each) for each in ranges)


@pytest.mark.parametrize("name", FORMS)
def test_a_shard_is_that_slice_of_the_whole(library, name):
    for shard, layout, index in random_pieces(6):
        expected = FORMS[name](shard.global_shape, layout=layout, rng=7)[index]
        x = library(FORMS[name], expected.shape, layout=layout, shard=shard)
        np.testing.assert_allclose(x, expected, rtol=0, atol=1e-5 * ("orthogonal" in name))


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize("dtype", ["bfloat16", "float64", "complex64"])
def test_host_shards_have_equal_bits(name, dtype):
    for shard, layout, index in random_pieces(60):
        expected = FORMS[name](shard.global_shape, layout=layout, rng=7, dtype=dtype)[index]
        assert_same_bits(FORMS[name](expected, layout=layout, shard=shard, rng=7), expected)


@pytest.mark.parametrize("start", [2**32, 2**34, 2**50])
def test_indices_beyond_32_bits(library, start):
    width = start - 41
    x = library(xinit.uniform, (2, 90), shard=Shard((4, width + 90), (0, width)))
    words = [reference.word(7, None, row * (width + 90) + width + n) for row in range(2) for n in range(90)]
    assert_same_bits(x.ravel(), reference.uniform(words, 0, 1, "float32"))


def test_the_cost_follows_the_piece():
    shard = Shard((2**30, 64), (2**29, 0))
    x = xinit.orthogonal((64, 64), layout=Layout("oi", groups=2**24), shard=shard, rng=0)
    np.testing.assert_allclose(x @ x.T, np.eye(64), atol=1e-5)
    assert xinit.identity((3, 3), shard=Shard((2**40, 2**20), (2**32, 0))).sum() == 0
    assert xinit.identity((3, 3, 1), layout="oiw", shard=Shard((9, 9, 2**40 + 1), (0, 0, 2**39))).sum() == 3


def test_an_empty_shard_keeps_the_generator_in_step():
    empty, full = np.random.default_rng(0), np.random.default_rng(0)
    xinit.normal((0, 4), shard=Shard((4, 4), (4, 0)), rng=empty)
    xinit.normal((4, 4), shard=Shard((4, 4), (0, 0)), rng=full)
    assert empty.random() == full.random()


@pytest.mark.parametrize("ranks", [1, 2, 3, 4])
def test_dtensors_in_real_processes(ranks, tmp_path):
    def run(rank):
        source = f"import dtensor_checks; dtensor_checks.main({rank}, {ranks}, {str(tmp_path / 'store')!r})"
        return run_python(source, cwd=Path(__file__).parent, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"})

    with ThreadPoolExecutor(ranks) as pool:
        assert all(output.endswith("checked\n") for output in pool.map(run, range(ranks)))


@pytest.mark.parametrize("chunks", [-1, (7, 13), (1, 50), ((0, 30, 10), (49, 1))])
def test_dask_chunks_do_not_matter(chunks):
    like = da.empty((40, 50), chunks=chunks, dtype="float32")
    x = xinit.xavier_normal(like, rng=3)
    assert x.chunks == like.chunks
    assert len(x.dask) == x.npartitions
    assert_same_bits(x.compute(), xinit.xavier_normal((40, 50), rng=3))


def test_dask_is_lazy_and_names_tasks_by_their_values():
    call = "xinit.normal(da.empty((2**20, 2**20), chunks=2**14), rng=3).name"
    like = da.empty((2**20, 2**20), chunks=2**14)
    name = xinit.normal(like, rng=3).name
    assert run_python(f"import xinit, dask.array as da; print({call})").strip() == name
    assert name not in (xinit.normal(like, rng=4).name, xinit.normal(like, std=2, rng=3).name)


def test_dask_recovers_from_a_lost_worker():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(**options, silence_logs=50) as cluster, Client(cluster) as client:
        x = xinit.xavier_normal(da.empty((600, 500), chunks=100, dtype="float32"), rng=3)
        begun = x[:300].persist()
        wait(begun)
        holder = max(client.has_what().items(), key=lambda item: len(item[1]))[0]
        client.run(os._exit, 1, workers=[holder], on_error="ignore")
        result = da.concatenate([begun, x[300:]]).compute()
    assert_same_bits(result, xinit.xavier_normal((600, 500), rng=3))
