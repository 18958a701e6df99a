"""What importing xinit loads, and what it leaves for later."""

import subprocess
import sys
from pathlib import Path

from libraries import run_python

import xinit


def test_a_framework_loads_when_its_module_is_first_named():
    printed = run_python("""
        import sys, xinit
        loaded = lambda: sorted({"torch", "jax", "keras", "dask", "cupy"} & set(sys.modules))
        xinit.xavier_uniform((4, 4), "relu", rng=xinit.Key(0).fold("w"))
        print(loaded(), hasattr(xinit, "tensorflow"))
        print(xinit.jax.he_normal.__name__, loaded())
        print(xinit.torch.__name__, xinit.keras.__name__)
    """)
    assert printed.splitlines() == ["[] False", "he_normal ['jax']", "xinit.torch xinit.keras"]


def test_type_checkers_see_the_framework_modules(tmp_path):
    source = "import xinit; xinit.jax.he_normal(); xinit.jax.he_nromal()"
    options = ["--no-site-packages", "--ignore-missing-imports", "--follow-imports=silent"]
    command = [sys.executable, "-m", "mypy", *options, "-c", source]
    environment = {"MYPYPATH": str(Path(xinit.__file__).parent.parent)}
    printed = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=environment).stdout
    [error] = [line for line in printed.splitlines() if "error:" in line]
    assert "he_nromal" in error
