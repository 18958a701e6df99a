"""Threads, processes, signals and memory limits."""

import hashlib
import os
import shutil
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from libraries import assert_same_bits, run_python

import xinit
from xinit._kernels.cpu import threads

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
        xinit.init_tree({"w": xinit.xavier_normal((64, 64))}, {"w": xinit.identity}, rng=0)
        print(*{"llvmlite", "jax", "torch", "cupy", "dask", "keras", "tqdm"} & set(sys.modules))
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


def test_an_import_from_a_zip_that_writes_no_file(tmp_path):
    archive = shutil.make_archive(tmp_path / "packed", "zip", Path(xinit.__file__).parents[1], "xinit")
    source = f"import sys; sys.path.insert(0, {archive!r})\n{DIGEST}print(digest(1), xinit.__file__)"
    result, origin = run_python(source, cwd=tmp_path, env=os.environ | {"HOME": str(tmp_path)}).split()
    assert (result, origin) == (digest(1), f"{archive}/xinit/__init__.py")
    assert os.listdir(tmp_path) == ["packed.zip"]


@pytest.mark.parametrize("delay", [0.01, 0.04, 0.08])
def test_ctrl_c_while_the_kernel_loads(delay):
    source = f"""
        import signal
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        try:
            signal.setitimer(signal.ITIMER_REAL, {delay})
            while True:
                digest(0)
        except KeyboardInterrupt:
            print(digest(1))
    """
    assert run_python(DIGEST + textwrap.dedent(source)).strip() == digest(1)


@pytest.mark.parametrize("module", ["llvmlite", "xinit._kernels.cpu.programs.fill"])
def test_a_fork_while_the_kernel_loads(module):
    source = f"""
        import os, signal, sys, threading, time
        threading.Thread(target=digest, args=[0]).start()
        while {module!r} not in sys.modules:
            time.sleep(0.001)
        if os.fork() == 0:
            signal.alarm(60)
            print(digest(1), flush=True)
            os._exit(0)
        os.wait()
    """
    assert run_python(DIGEST + textwrap.dedent(source)).strip() == digest(1)


def test_a_fill_while_the_interpreter_exits():
    assert run_python(DIGEST + "import atexit; atexit.register(lambda: print(digest(1)))").strip() == digest(
        1
    )


def test_a_helpers_error_reaches_the_caller(monkeypatch):
    monkeypatch.setenv("XINIT_NUM_THREADS", "2")
    caller, helped = threading.get_ident(), threading.Event()

    def work(_):
        if threading.get_ident() == caller:
            helped.wait(60)
        else:
            helped.set()
            raise OSError("from a helper")

    with pytest.raises(OSError, match="from a helper"):
        threads.for_each(range(9), work)


@pytest.mark.parametrize("count", ["2", "8"])
def test_many_interrupts(count):
    source = "from benchmarks.interrupts import late_writes; print(late_writes(300, 'numpy'))"
    env = os.environ | {"XINIT_NUM_THREADS": count}
    assert run_python(source, cwd=Path(__file__).parents[1], env=env) == "0\n"


def test_repeated_interrupts_do_not_end_the_wait_for_a_helper():
    source = """
        import os, signal, threading, time
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts by ignoring it
        from xinit._kernels.cpu import threads
        caller, steps = threading.get_ident(), []
        def work(_):
            while threading.get_ident() == caller:
                time.sleep(0.001)
            for step in range(5):
                signal.pthread_kill(caller, signal.SIGINT)
                time.sleep(0.02)
                steps.append(step)
        try:
            threads.for_each(range(2), work)
        except KeyboardInterrupt:
            print(steps)
    """
    assert run_python(source, env=os.environ | {"XINIT_NUM_THREADS": "2"}) == "[0, 1, 2, 3, 4]\n"


def test_ctrl_c_stops_every_thread():
    source = """
        import os, signal, threading, time
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts by ignoring it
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
