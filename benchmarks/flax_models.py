"""GPT-2-small in Flax. Each figure is the first call in a new process, so it includes all compiling."""

import subprocess
import sys
import time

import jax
import jax.numpy as jnp
from flax import linen as nn
from flax import nnx

import xinit.jax
from benchmarks.timing import with_ratios

VOCABULARY, POSITIONS, WIDTH, HEADS, DEPTH = 50257, 1024, 768, 12, 12


class NnxBlock(nnx.Module):
    def __init__(self, rngs):
        self.norm1, self.norm2 = nnx.LayerNorm(WIDTH, rngs=rngs), nnx.LayerNorm(WIDTH, rngs=rngs)
        self.attention = nnx.MultiHeadAttention(HEADS, WIDTH, decode=False, rngs=rngs)
        self.up, self.down = nnx.Linear(WIDTH, 4 * WIDTH, rngs=rngs), nnx.Linear(4 * WIDTH, WIDTH, rngs=rngs)

    def __call__(self, x):
        x += self.attention(self.norm1(x))
        return x + self.down(nnx.gelu(self.up(self.norm2(x))))


class NnxGpt(nnx.Module):
    def __init__(self, rngs):
        self.tokens = nnx.Embed(VOCABULARY, WIDTH, rngs=rngs)
        self.positions = nnx.Embed(POSITIONS, WIDTH, rngs=rngs)
        self.blocks = nnx.Sequential(*(NnxBlock(rngs) for _ in range(DEPTH)))
        self.norm = nnx.LayerNorm(WIDTH, rngs=rngs)

    def __call__(self, tokens):
        x = self.tokens(tokens) + self.positions(jnp.arange(tokens.shape[-1]))
        return self.tokens.attend(self.norm(self.blocks(x)))


class LinenGpt(nn.Module):
    @nn.compact
    def __call__(self, tokens):
        embed = nn.Embed(VOCABULARY, WIDTH)
        x = embed(tokens) + nn.Embed(POSITIONS, WIDTH)(jnp.arange(tokens.shape[-1]))
        for _ in range(DEPTH):
            x += nn.MultiHeadDotProductAttention(HEADS)(nn.LayerNorm()(x))
            x += nn.Dense(WIDTH)(nn.gelu(nn.Dense(4 * WIDTH)(nn.LayerNorm()(x))))
        return embed.attend(nn.LayerNorm()(x))


def abstract_nnx():
    return nnx.eval_shape(lambda: NnxGpt(nnx.Rngs(0)))


def first_call(framework, mode, contender):
    tokens, key = jnp.zeros((1, 8), int), jax.random.key(0)
    function = {
        ("NNX", "JAX"): lambda key: NnxGpt(nnx.Rngs(key)),
        ("NNX", "xinit"): lambda key: xinit.jax.init_module(abstract_nnx(), rng=key),
        ("NNX", "eval_shape"): lambda key: abstract_nnx(),
        ("linen", "JAX"): lambda key: LinenGpt().init(key, tokens),
        ("linen", "xinit"): lambda key: xinit.jax.init_module(LinenGpt(), inputs=(tokens,), rng=key),
    }[framework, contender]
    start = time.perf_counter()
    jax.block_until_ready((jax.jit(function) if mode == "jit" else function)(key))
    return (time.perf_counter() - start) * 1e3


def flax_gpt2(modes=("eager", "jit")):
    """GPT-2-small in Flax, float32, in ms: the first call, best of 3 processes. "JAX" is Flax by itself.

    xinit's time for NNX includes Flax's `eval_shape`, which also has a column of its own.
    """

    def best(*case):
        command = [sys.executable, "-m", "benchmarks.flax_models", *case]
        return min(float(subprocess.check_output(command)) for _ in range(3))

    for mode in modes:
        for framework in "NNX", "linen":
            names = ["xinit", "JAX", *(["eval_shape"] if (framework, mode) == ("NNX", "eager") else [])]
            yield with_ratios(
                {"case": f"{framework}, {mode}", **{name: best(framework, mode, name) for name in names}}
            )


if __name__ == "__main__":
    print(first_call(*sys.argv[1:]))
