"""The examples in the README, the manual, the docstrings and examples/, and the type stub."""

import doctest
import importlib
import os
import pkgutil
import re
import socket
import subprocess
import sys
from pathlib import Path

import jax
import keras
import numpy as np
import pytest
import torch

import xinit

ROOT = Path(__file__).parent.parent
# A block of Python, and perhaps right after it a block with what it prints.
EXAMPLE = re.compile(r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if EXAMPLE.search(page.read_text())
]


def run(*arguments, check=True, **options):
    result = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)
    assert not (check and result.returncode), result.stderr
    return result.stdout


def run_on_two_ranks(source, folder):
    (folder / "recipe.py").write_text(source)
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    launch = (
        f"-m torch.distributed.run --nproc-per-node=2 --master-addr=127.0.0.1 --master-port={port} recipe.py"
    )
    run(*launch.split(), cwd=folder, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}, timeout=300)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, capsys, tmp_path):
    namespace = {}
    for source, printed in EXAMPLE.findall(page.read_text()):
        if "init_process_group" in source:
            run_on_two_ranks(source, tmp_path)
        elif "cupy" not in source:
            exec(source, namespace)
            assert capsys.readouterr().out == printed


@pytest.mark.gpu
def test_examples_that_need_a_gpu():
    sources = [
        source for page in PAGES for source, _ in EXAMPLE.findall(page.read_text()) if "cupy" in source
    ]
    assert sources
    for source in sources:
        exec(source, {"xinit": xinit})


def test_docstrings():
    modules = [
        importlib.import_module(module.name) for module in pkgutil.walk_packages(xinit.__path__, "xinit.")
    ]
    names = {"xinit": xinit, "np": np, "jax": jax, "torch": torch, "keras": keras}
    failed, attempted = np.sum([doctest.testmod(module, globs=names) for module in modules], axis=0)
    assert not failed
    assert attempted > 15


def test_the_network_example():
    rows = [line.split()[-5:] for line in run(ROOT / "examples/network.py").splitlines()[1:]]
    fan_in, fan_out, bound, _, std = np.array(rows, float).T
    assert (fan_in.tolist(), fan_out.tolist()) == ([784, 512, 256, 147], [512, 256, 10, 3136])
    np.testing.assert_allclose(bound, np.sqrt(6 / (fan_in + fan_out)), atol=1e-4)
    np.testing.assert_allclose(std, bound / np.sqrt(3), rtol=0.03)


def last_numbers(script, folder):
    printed = run(ROOT / "examples" / script, folder / "figure.png")
    assert (folder / "figure.png").stat().st_size
    return [float(line.split()[-1]) for line in printed.splitlines()]


def test_signals_follow_the_theory(tmp_path):
    # Linear layers keep 1/3 of the variance, tanh leaves 1/(2 * depth), and ReLU halves it 29 times.
    theory = [3**-15, 60**-0.5, 2**-14.5, 2**0.5]
    np.testing.assert_allclose(np.log2(last_numbers("signals.py", tmp_path)), np.log2(theory), atol=1.2)


def test_xavier_trains_faster_on_digits(tmp_path):
    standard, xavier = last_numbers("digits.py", tmp_path)
    assert xavier < standard / 3


def test_the_stub_is_up_to_date():
    assert run(ROOT / "tools/write_stub.py") == (ROOT / "src/xinit/__init__.pyi").read_text()


def test_mypy_sees_signatures_and_return_types(tmp_path):
    lines = [
        "import numpy as np, xinit",
        "x = np.zeros((2, 2), np.float32)",
        "reveal_type(xinit.kaiming_normal_(x, gain='gelu'))",
        "reveal_type(xinit.xavier_uniform(x, 2.0, rng=0))",
        "reveal_type(xinit.sparse((2, 2), 0.5, rng=0))",
        "xinit.kaiming_normal_(x, 0.2)",
        "xinit.normal_(x, stddev=1)",
    ]
    printed = run("-m", "mypy", "-c", "\n".join(lines), check=False, cwd=tmp_path)
    expected = [
        r":3: .*ndarray.*_32Bit|:3: .*float32",
        r":4: .*ndarray.*_32Bit|:4: .*float32",
        r":5: .*ndarray",
    ]
    for pattern in [
        *expected,
        ":6: error: Too many positional",
        ':7: error: Unexpected keyword argument "stddev"',
    ]:
        assert re.search(pattern, printed), printed
