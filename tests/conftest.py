import os

os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=8"
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
os.environ["KERAS_BACKEND"] = "jax"
os.environ["MPLBACKEND"] = "agg"

import cupy
import jax
import pytest
from libraries import GPU_LIBRARIES, LIBRARIES

from xinit._backends.host import HOST
from xinit._kernels.cpu.loader import Loader

# Only the GPU tests leave the CPU.
jax.config.update("jax_default_device", jax.devices("cpu")[0])
HOST.loader = Loader(patience=0)  # kernels from the first fill


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("no NVIDIA GPU")


def has_gpu():
    try:
        return cupy.cuda.runtime.getDeviceCount() > 0
    except cupy.cuda.runtime.CUDARuntimeError:
        return False


@pytest.fixture(params=[*LIBRARIES, *(pytest.param(name, marks=pytest.mark.gpu) for name in GPU_LIBRARIES)])
def library(request):
    """Runs the test once for each way to run the sampler."""
    return (LIBRARIES | GPU_LIBRARIES)[request.param]
