"""The GPU, timed with device events."""

import os
from functools import partial

import cupy
import jax
import numpy as np
import torch

import xinit.jax
from benchmarks import peers
from benchmarks.arrays import LARGE, PAIR, label
from benchmarks.timing import compare

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # read when JAX first touches the device


def title():
    return f"{torch.cuda.get_device_name()}, in place, in µs per call."


def device_clock(function, calls):
    # CuPy and PyTorch share the default stream. JAX has its own, so its calls wait for their result.
    start, end = cupy.cuda.Event(), cupy.cuda.Event()
    start.record()
    for _ in range(calls):
        function()
    end.record()
    end.synchronize()
    return cupy.cuda.get_elapsed_time(start, end) / 1e3


def with_cupy(name, x):
    rng = cupy.random.default_rng(0)
    scale = cupy.ElementwiseKernel("T x, T shift", "T y", "y = (x - shift) * (T)0.1", "scale")
    draw = rng.random if peers.family(name) == "uniform" else rng.standard_normal
    wide = x.ravel("K") if x.itemsize > 2 else cupy.empty(x.size, np.float32)

    def fill():
        scale(draw(out=wide, dtype=wide.dtype), 0.5, wide)
        if x.itemsize == 2:
            x[...] = wide.reshape(x.shape)

    return fill if peers.family(name) else None


def rows():
    elementwise = (*PAIR, "truncated_normal")
    cases = [
        (name, shape, "float32", "C") for shape in [(64, 64), LARGE, (16384, 16384)] for name in elementwise
    ]
    cases += [(name, LARGE, dtype, "C") for dtype in ("float64", "float16") for name in PAIR]
    cases += [("xavier_uniform", LARGE, "float32", "F"), ("orthogonal", (2048, 2048), "float32", "C")]
    on_gpu = jax.default_backend() == "gpu"
    for name, shape, dtype, order in cases:
        x = cupy.zeros(shape, dtype, order)
        tensor, (in_torch, in_jax) = torch.from_dlpack(x), peers.NAMESAKES[name]
        ours_in_jax = xinit.jax.initializer(getattr(xinit, name), "oi")
        contenders = {
            "xinit": partial(peers.ours(name), x),
            "xinit, PyTorch": partial(peers.ours(name), tensor),
            "xinit, jit": on_gpu and peers.with_jax(ours_in_jax, shape, dtype),
            "CuPy": with_cupy(name, x),
            "PyTorch": partial(in_torch, tensor),
            "JAX": on_gpu and peers.with_jax(in_jax, shape, dtype),
            "fill": partial(tensor.fill_, 0.5),
        }
        yield compare(f"{name} {label(shape)} {dtype} {order}", 1000, contenders, device_clock)
