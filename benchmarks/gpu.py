"""The GPU, timed by the wall clock with the device drained."""

import os
import time
from functools import partial

import cupy
import jax
import numpy as np
import torch
from torch import nn

import xinit.jax
import xinit.torch
from benchmarks import peers
from benchmarks.arrays import LARGE, PAIR, label
from benchmarks.timing import compare, with_ratios

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # read when JAX first touches the device

HUGE = (16384, 16384)


def title():
    return f"{torch.cuda.get_device_name()}, in place, in µs per call. xinit runs in PyTorch by default."


def rows():
    for section in large_fills, small_calls, orthogonal, models, first_jit_call:
        yield from section()
        torch.cuda.empty_cache()
        cupy.get_default_memory_pool().free_all_blocks()


def drained_clock(function, calls):
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(calls):
        function()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def row(case, contenders):
    return compare(case, 1000, contenders, drained_clock)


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


def in_place(name, shape, dtype="float32", *, transposed=False, with_jax=False):
    tensor = torch.zeros(shape, dtype=getattr(torch, dtype), device="cuda")
    tensor = tensor.T if transposed else tensor
    in_torch, in_jax = peers.NAMESAKES[name]
    contenders = {"xinit": partial(peers.ours(name), tensor), "PyTorch": partial(in_torch, tensor)}
    if dtype != "bfloat16":
        x = cupy.from_dlpack(tensor)
        contenders |= {"xinit, CuPy": partial(peers.ours(name), x), "CuPy": with_cupy(name, x)}
    if with_jax and jax.default_backend() == "gpu":
        contenders["xinit, jit"] = peers.with_jax(ours_in_jax(name), shape, dtype)
        contenders["JAX"] = peers.with_jax(in_jax, shape, dtype)
    contenders["fill"] = partial(tensor.fill_, 0.5)
    return row(f"{name} {label(shape)} {dtype}{' transposed' * transposed}", contenders)


def ours_in_jax(name):
    return xinit.jax.initializer(getattr(xinit, name), "oi")


def large_fills():
    for name in (*PAIR, "truncated_normal"):
        yield in_place(name, LARGE, with_jax=True)
        yield in_place(name, HUGE, with_jax=True)
    for name in PAIR:
        for dtype in "bfloat16", "float16", "float64":
            yield in_place(name, HUGE, dtype)
        yield in_place(name, LARGE, transposed=True)
        yield in_place(name, (4099, 4097))


def small_calls():
    tensor, x = torch.zeros(64, 64, device="cuda"), cupy.zeros((64, 64), "float32")
    anywhere = {"an int": 0, "a Key": xinit.Key(0), "NumPy's generator": np.random.default_rng(0)}

    on_cuda = torch.Generator("cuda")
    for kind, rng in (anywhere | {"a CPU generator": torch.Generator(), "a CUDA generator": on_cuda}).items():
        ours = partial(xinit.torch.xavier_uniform_, tensor, generator=rng)
        theirs = partial(nn.init.xavier_uniform_, tensor, generator=rng if rng is on_cuda else None)
        yield row(f"64×64 in PyTorch, with {kind}", {"xinit": ours, "PyTorch": theirs})
    for kind, device_seed in ("manual_seed", 0), ("cuda.manual_seed", 1):
        torch.manual_seed(0)
        torch.cuda.manual_seed(device_seed)
        ours, theirs = partial(xinit.torch.xavier_uniform_, tensor), partial(nn.init.xavier_uniform_, tensor)
        yield row(f"64×64 in PyTorch, after {kind}", {"xinit": ours, "PyTorch": theirs})

    generator = cupy.random.default_rng(0)
    for kind, rng in (anywhere | {"CuPy's generator": generator, "None": None}).items():
        uniform = generator.uniform if rng is generator else cupy.random.uniform
        ours, theirs = partial(xinit.xavier_uniform_, x, rng=rng), partial(uniform, -0.1, 0.1, x.shape)
        yield row(f"64×64 in CuPy, with {kind}", {"xinit": ours, "CuPy": theirs})


def orthogonal():
    for size in 64, 512, 2048, 4096:
        yield in_place("orthogonal", (size, size))


def models():
    for layers, width, hidden, dtype in (12, 768, 2048, torch.float32), (32, 4096, 11008, torch.bfloat16):
        sizes = [(width, width)] * 4 + [(width, hidden), (width, hidden), (hidden, width)]
        case = f"init_module, {layers} layers of width {width}"
        if layers * sum(a * b for a, b in sizes) * dtype.itemsize > 0.9 * torch.cuda.mem_get_info()[0]:
            yield {"case": f"{case}: too large for this card"}
            continue
        model = nn.ModuleList(nn.Linear(*size, False, "cuda", dtype) for size in sizes * layers)
        ours = partial(xinit.torch.init_module, model, rng=0)
        yield row(case, {"xinit": ours, "PyTorch": partial(torch_loop, model)})


def torch_loop(model):
    for layer in model:
        nn.init.xavier_uniform_(layer.weight)


def first_jit_call():
    def seconds(initializer):
        jax.clear_caches()
        key, start = jax.random.key(0), time.perf_counter()
        jax.jit(initializer, static_argnums=1)(key, (2048, 2048)).block_until_ready()
        return time.perf_counter() - start

    if jax.default_backend() == "gpu":
        times = {
            "xinit": seconds(ours_in_jax("orthogonal")),
            "JAX": seconds(peers.NAMESAKES["orthogonal"][1]),
        }
        yield with_ratios({"case": "orthogonal 2048×2048, first call under jit, in seconds", **times})
