"""Threads, processes, caches, signals and memory limits."""

import hashlib
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from libraries import assert_same_bits, run_python

import xinit

DIGEST = """
import hashlib, xinit
def digest(seed):
    return hashlib.sha256(xinit.normal(3_000_001, rng=seed)).hexdigest()
"""


def digest(seed):
    return hashlib.sha256(xinit.normal(3_000_001, rng=seed)).hexdigest()


def test_a_small_job_imports_no_backend_that_it_does_not_use():
    source = """
        import sys, xinit
        xinit.init_tree({"w": xinit.xavier_normal((64, 64))}, {"w": xinit.orthogonal}, rng=0)
        print(*{"numba", "jax", "torch", "cupy", "dask", "keras", "tqdm"} & set(sys.modules))
    """
    assert run_python(source) == "\n"


def test_many_threads_at_once():
    def work(seed):
        return xinit.normal_(np.empty((1100, 1001), np.float32, order="CF"[seed % 2]), rng=seed)

    with ThreadPoolExecutor(8) as pool:
        for seed, x in enumerate(pool.map(work, range(32))):
            assert_same_bits(x, work(seed))


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_child_process_after_the_pool_was_used(method, tmp_path):
    (tmp_path / "job.py").write_text(DIGEST)
    source = f"""
        import multiprocessing, job
        job.digest(0)
        with multiprocessing.get_context("{method}").Pool(1) as pool:
            print(pool.apply(job.digest, [1]))
    """
    assert run_python(source, cwd=tmp_path, env=os.environ | {"XINIT_NUM_THREADS": "3"}).strip() == digest(1)


def test_two_processes_compile_into_one_cold_cache(tmp_path):
    def run(_):
        return run_python(
            DIGEST + "print(digest(1))", env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        ).strip()

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(run, range(2))) == [digest(1)] * 2
    [cached] = tmp_path.rglob("*.nbc")
    written = cached.stat().st_mtime_ns
    assert run(None) == digest(1)
    assert [path.stat().st_mtime_ns for path in tmp_path.rglob("*.nbc")] == [written]


@pytest.fixture
def installed(tmp_path):
    """A copy of the package, which a script run in `tmp_path` imports."""
    ignore = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(Path(xinit.__file__).parent, tmp_path / "xinit", ignore=ignore)


def test_the_cache_follows_the_samplers_source(installed):
    assert run_python(DIGEST + "print(digest(1))", cwd=installed.parent).strip() == digest(1)
    sampler = installed / "_stream/sampler.py"
    sampler.write_text(sampler.read_text().replace("range(10)", "range(9)"))
    assert run_python(DIGEST + "print(digest(1))", cwd=installed.parent).strip() != digest(1)


def test_no_writable_cache(installed):
    blocker = installed / "_kernels/cpu/__pycache__"  # unlike permissions, a file in the way stops root too
    blocker.touch()
    env = os.environ | dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocker))
    assert run_python(DIGEST + "print(digest(1))", cwd=installed.parent, env=env).strip() == digest(1)


def test_another_processor_gives_the_same_bits(tmp_path):
    env = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    assert run_python(DIGEST + "print(digest(1))", env=env).strip() == digest(1)


def test_ctrl_c_stops_every_thread():
    source = """
        import os, signal, threading, time
        import numpy as np, xinit
        xinit.normal(1 << 21, dtype="float16")
        x = np.zeros(1 << 30, np.float16)
        def interrupt():
            while not x[:9].any():
                time.sleep(0.001)
            os.kill(os.getpid(), signal.SIGINT)
        threading.Thread(target=interrupt).start()
        try:
            xinit.normal_(x, 5)
        except KeyboardInterrupt:
            written = np.count_nonzero(x[::4096])
            time.sleep(0.3)
            print(written == np.count_nonzero(x[::4096]), x[-9:].any(), xinit.normal(1 << 21, 99).all())
    """
    assert run_python(source, env=os.environ | {"XINIT_NUM_THREADS": "3"}) == "True False True\n"


def test_an_absurd_shape_fails_clearly_under_a_memory_cap():
    source = """
        import resource, xinit
        resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
        for form in xinit.xavier_uniform, xinit.orthogonal, xinit.identity, xinit.zeros:
            try:
                form((10**7, 10**7))
            except MemoryError as error:
                print(error)
    """
    assert (
        run_python(source, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}).count("(10000000, 10000000)") == 4
    )
