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


def first_call(framework, mode, contender):
    tokens, key = jnp.zeros((1, 8), int), jax.random.key(0)
    function = {
        ("NNX", "JAX"): lambda key: NnxGpt(nnx.Rngs(key)),
        ("NNX", "xinit"): lambda key: xinit.jax.init_module(
            nnx.eval_shape(lambda: NnxGpt(nnx.Rngs(0))), rng=key
        ),
        ("linen", "JAX"): lambda key: LinenGpt().init(key, tokens),
        ("linen", "xinit"): lambda key: xinit.jax.init_module(LinenGpt(), inputs=(tokens,), rng=key),
    }[framework, contender]
    start = time.perf_counter()
    jax.block_until_ready((jax.jit(function) if mode == "jit" else function)(key))
    return (time.perf_counter() - start) * 1e3


def flax_gpt2():
    """GPT-2-small in Flax, float32, first call in a new process, in ms. "JAX" is Flax's own."""
    for framework in "NNX", "linen":
        for mode in "eager", "jit":
            command = [sys.executable, "-m", "benchmarks.flax_models", framework, mode]
            times = {name: float(subprocess.check_output([*command, name])) for name in ("xinit", "JAX")}
            yield with_ratios({"case": f"{framework}, {mode}", **times})


if __name__ == "__main__":
    print(first_call(*sys.argv[1:]))
