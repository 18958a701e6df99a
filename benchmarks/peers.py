"""Each library's best idiom for each initializer. A function returns None where there is none."""

import math
from functools import partial

import jax
import ml_dtypes  # noqa: F401 (teaches NumPy bfloat16)
import numpy as np
import randompack
import torch

import xinit

# xinit's name -> PyTorch's function, and JAX's
NAMESAKES = {
    "xavier_uniform": (torch.nn.init.xavier_uniform_, jax.nn.initializers.glorot_uniform()),
    "xavier_normal": (
        torch.nn.init.xavier_normal_,
        jax.nn.initializers.variance_scaling(1, "fan_avg", "normal"),
    ),
    "kaiming_uniform": (torch.nn.init.kaiming_uniform_, jax.nn.initializers.he_uniform()),
    "kaiming_normal": (
        torch.nn.init.kaiming_normal_,
        jax.nn.initializers.variance_scaling(2, "fan_in", "normal"),
    ),
    "lecun_uniform": (partial(torch.nn.init.kaiming_uniform_, a=1), jax.nn.initializers.lecun_uniform()),
    "lecun_normal": (
        partial(torch.nn.init.kaiming_normal_, a=1),
        jax.nn.initializers.variance_scaling(1, "fan_in", "normal"),
    ),
    "variance_scaling": (
        partial(torch.nn.init.kaiming_normal_, a=1),
        jax.nn.initializers.variance_scaling(1, "fan_in", "normal"),
    ),
    "uniform": (torch.nn.init.uniform_, jax.nn.initializers.uniform(1)),
    "normal": (torch.nn.init.normal_, jax.nn.initializers.normal(1)),
    "truncated_normal": (torch.nn.init.trunc_normal_, jax.nn.initializers.truncated_normal(1)),
    "orthogonal": (torch.nn.init.orthogonal_, jax.nn.initializers.orthogonal(column_axis=0)),
    "delta_orthogonal": (None, jax.nn.initializers.delta_orthogonal()),
    "sparse": (partial(torch.nn.init.sparse_, sparsity=0.1), None),
    "identity": (torch.nn.init.eye_, None),
    "constant": (partial(torch.nn.init.constant_, val=0.5), jax.nn.initializers.constant(0.5)),
    "zeros": (torch.nn.init.zeros_, jax.nn.initializers.zeros),
    "ones": (torch.nn.init.ones_, jax.nn.initializers.ones),
}
PARAMS = {"sparse": {"sparsity": 0.1}, "constant": {"value": 0.5}, "delta_orthogonal": {"layout": "...io"}}


def ours(name):
    return partial(getattr(xinit, name + "_"), **{"rng": 0, "layout": "oi..."} | PARAMS.get(name, {}))


def family(name):
    if name in ("variance_scaling", "truncated_normal"):
        return "normal" if name == "variance_scaling" else None
    return next((kind for kind in ("uniform", "normal") if name.endswith(kind)), None)


def in_memory_order(x):
    """A peer need not care which value lands where, so it may fill a dense array in memory order."""
    return x.transpose(np.argsort(x.strides)[::-1])


def with_numpy(name, x):
    rng, x = np.random.Generator(np.random.SFC64(0)), in_memory_order(x)
    wide = x if x.itemsize > 2 else np.empty(x.shape, np.float32)

    def fill():
        if family(name) == "uniform":
            rng.random(out=wide, dtype=wide.dtype)
            np.subtract(wide, 0.5, out=wide)
        else:
            rng.standard_normal(out=wide, dtype=wide.dtype)
        np.multiply(wide, 0.1, out=x, casting="unsafe")

    return fill if family(name) else None


def with_randompack(name, x):
    if x.itemsize == 2 or not family(name):
        return None
    rng, x = randompack.Rng(), in_memory_order(x)
    return (
        partial(rng.unif, out=x, a=-0.1, b=0.1)
        if family(name) == "uniform"
        else partial(rng.normal, out=x, sigma=0.1)
    )


def as_tensor(x):
    if x.dtype.name == "bfloat16":
        return torch.from_numpy(x.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(x)


def with_torch(name, x):
    function = NAMESAKES[name][0]
    if name == "orthogonal" and (x.itemsize == 2 or not x.flags.c_contiguous):
        return None  # it refuses these
    return function and partial(function, as_tensor(x))


def with_jax(function, shape, dtype, impl=None, jit=True, donate=True):
    """Under jit, donating the previous result lets JAX too reuse its memory."""
    if function is None:
        return None
    key, x64 = jax.random.key(0, impl=impl), np.dtype(dtype).itemsize == 8
    compiled = jax.jit(
        lambda key, _: function(key, shape, dtype), donate_argnums=(1,) if donate else (), keep_unused=donate
    )
    with jax.enable_x64(x64):
        state = [jax.numpy.zeros(shape, dtype)]

    def call():
        with jax.enable_x64(x64):
            state[0] = (compiled(key, state[0]) if jit else function(key, shape, dtype)).block_until_ready()

    return call


def in_place(name, x):
    """Return every contender that fills the NumPy array `x`."""
    theirs = None if name == "orthogonal" and x.itemsize == 2 else NAMESAKES[name][1]
    draws = name not in ("constant", "zeros", "ones")
    return {
        "xinit": partial(ours(name), x),
        "NumPy": with_numpy(name, x),
        "PyTorch": with_torch(name, x),
        "JAX": with_jax(theirs, x.shape, x.dtype),
        "JAX philox": draws and with_jax(theirs, x.shape, x.dtype, "philox4x32"),
        "randompack": with_randompack(name, x),
        "fill": partial(as_tensor(x).fill_, math.pi),  # PyTorch's, which uses every core
    }
