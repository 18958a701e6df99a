"""Every way to run an initializer, behind one call that returns a NumPy array."""

import contextlib
import subprocess
import sys
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from unittest import mock

import array_api_strict as strict
import cupy
import dask.array as da
import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import torch

from xinit._backends.host import HOST
from xinit._kernels.cpu.loader import Loader

REAL = ["float32", "float64", "float16", "bfloat16"]
DTYPES = [*REAL, "complex64", "complex128"]


@dataclass
class Library:
    run: Callable
    dtypes: tuple = tuple(DTYPES)

    def __call__(self, form, shape, *args, dtype="float32", rng=7, **params):
        result = to_numpy(self.run(lambda x, rng=rng: form(x, *args, rng=rng, **params), shape, dtype, rng))
        assert (result.shape, result.dtype.name) == (tuple(shape), dtype)
        return result


def to_numpy(x):
    if isinstance(x, torch.Tensor):
        x = x.detach().cpu()
        return (
            x.view(torch.int16).numpy().view(ml_dtypes.bfloat16) if x.dtype is torch.bfloat16 else x.numpy()
        )
    return x.get() if isinstance(x, cupy.ndarray) else np.asarray(x)


def assert_same_bits(actual, expected):
    actual, expected = to_numpy(actual), to_numpy(expected)
    assert (actual.shape, actual.dtype.name) == (expected.shape, expected.dtype.name)
    actual, expected = (np.ascontiguousarray(x, x.dtype.name).reshape(-1) for x in (actual, expected))
    np.testing.assert_array_equal(actual.view(np.uint8), expected.view(np.uint8))


def run_python(source, **options):
    """Run a script in a fresh interpreter, and return what it printed."""
    command = [sys.executable, "-c", textwrap.dedent(source)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def on_numpy(init, shape, dtype, rng):
    return init(np.empty(shape, dtype))


def on_numpy_without_kernels(init, shape, dtype, rng):
    with mock.patch.object(HOST, "loader", Loader(patience=2**62)):
        return init(np.empty(shape, dtype))


def on_strict(init, shape, dtype, rng):
    device = strict.Device("device1")
    result = init(strict.empty(shape, dtype=getattr(strict, dtype), device=device))
    assert result.device == device
    return np.from_dlpack(result.to_device(strict.Device("CPU_DEVICE")))


def on_torch(device, portable=False):
    def run(init, shape, dtype, rng):
        switch = mock.patch("xinit._backends.torch.is_plain_memory", return_value=False)
        with switch if portable else contextlib.nullcontext():
            result = init(torch.empty(shape, dtype=getattr(torch, dtype), device=device))
        assert result.device.type == device
        return result

    return run


def on_jax(platform, jit):
    def run(init, shape, dtype, rng):
        with jax.enable_x64(dtype in ("float64", "complex128")), jax.default_device(jax.devices(platform)[0]):
            like = jax.ShapeDtypeStruct(shape, jnp.dtype(dtype))
            result = jax.jit(lambda key: init(like, key))(jax.random.key(rng)) if jit else init(like)
        assert result.device.platform == platform
        return result

    return run


def on_dask(init, shape, dtype, rng):
    result = init(da.empty(shape, dtype=dtype, chunks=[max(2 * size // 3, 1) for size in shape]))
    assert isinstance(result, da.Array)
    return result.compute()


def on_cupy(init, shape, dtype, rng):
    result = init(cupy.empty(shape, dtype))
    assert isinstance(result, cupy.ndarray)
    return result


LIBRARIES = {
    "numpy": Library(on_numpy),
    "numpy-portable": Library(on_numpy_without_kernels),
    "strict": Library(on_strict, ("float32", "float64", "complex64", "complex128")),
    "torch": Library(on_torch("cpu")),
    "torch-portable": Library(on_torch("cpu", portable=True)),
    "jax": Library(on_jax("cpu", jit=False)),
    "jit": Library(on_jax("cpu", jit=True)),
    "dask": Library(on_dask),
}
GPU_LIBRARIES = {
    "cupy": Library(on_cupy),
    "torch-cuda": Library(on_torch("cuda")),
    "torch-cuda-portable": Library(on_torch("cuda", portable=True)),
    "jax-gpu": Library(on_jax("gpu", jit=False)),
    "jit-gpu": Library(on_jax("gpu", jit=True)),
}
