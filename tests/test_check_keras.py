"""`xinit.keras.check` and `xinit.keras.calibrate`, on each backend."""

import os
from pathlib import Path

import check_keras_cases
import pytest
from libraries import run_python


def test_on_jax():
    check_keras_cases.run_all()


@pytest.mark.parametrize("backend", ["torch", "tensorflow"])
def test_on_another_backend(backend):
    source = "import check_keras_cases; check_keras_cases.run_all()"
    run_python(source, cwd=Path(__file__).parent, env=os.environ | {"KERAS_BACKEND": backend})
