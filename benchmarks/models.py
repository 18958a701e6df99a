"""Whole models, and one rank's share of one."""

import math
import time
from functools import partial

import jax
import numpy as np
import torch
from torch import nn

import xinit
import xinit.torch
from benchmarks.timing import best_time, compare, with_ratios


def gpt2_small():
    def block():
        linears = [nn.Linear(*sizes) for sizes in [(768, 2304), (768, 768), (768, 3072), (3072, 768)]]
        return nn.ModuleList([*linears, nn.LayerNorm(768), nn.LayerNorm(768)])

    blocks = (block() for _ in range(12))
    return nn.ModuleList([nn.Embedding(50257, 768), nn.Embedding(1024, 768), *blocks, nn.LayerNorm(768)])


def torch_loop(model):
    for layer in model.modules():
        if isinstance(layer, nn.Linear):
            nn.init.xavier_uniform_(layer.weight)
            nn.init.zeros_(layer.bias)
        elif isinstance(layer, nn.Embedding | nn.LayerNorm):
            layer.reset_parameters()


def gpt2():
    """GPT-2-small's 124 million parameters, float32, in ms. JAX starts with empty caches."""
    model = gpt2_small()
    contenders = {
        "xinit": partial(xinit.torch.init_module, model, rng=0),
        "PyTorch": partial(torch_loop, model),
    }
    yield compare("init_module", 1e6, contenders)

    tree = {name: jax.ShapeDtypeStruct(x.shape, np.float32) for name, x in model.named_parameters()}
    rules = {
        "*.bias": xinit.zeros,
        "[01].weight": xinit.normal,
        "*.[0-3].weight": xinit.xavier_uniform,
        "*": xinit.ones,
    }
    init = jax.nn.initializers
    namesakes = {
        name: init.zeros if "bias" in name else init.ones if x.ndim == 1 else init.glorot_uniform()
        for name, x in tree.items()
    } | dict.fromkeys(["0.weight", "1.weight"], init.normal(1))

    def ours(key):
        return xinit.init_tree(tree, rules, rng=key)

    def theirs(key):
        return {
            name: namesakes[name](jax.random.fold_in(key, n), tree[name].shape) for n, name in enumerate(tree)
        }

    def cold(function):
        jax.clear_caches()
        key, start = jax.random.key(0), time.perf_counter()
        jax.block_until_ready(function(key))
        return (time.perf_counter() - start) * 1e3

    for case, wrap in [
        ("init_tree, eager", lambda function: function),
        ("init_tree, jit with compiling", jax.jit),
    ]:
        times = {
            name: min(cold(wrap(each)) for _ in range(2)) for name, each in [("xinit", ours), ("JAX", theirs)]
        }
        yield with_ratios({"case": case, **times})


def llama_shards():
    """1/64 of Llama-3-70B in bfloat16, beside a whole 28672×8192 array, in ns per element."""
    block = [
        (8192, 8192),
        (1024, 8192),
        (1024, 8192),
        (8192, 8192),
        (28672, 8192),
        (28672, 8192),
        (8192, 28672),
    ]
    shapes = [(128256, 8192)] * 2 + block * 80
    key, whole = xinit.Key(0), torch.zeros(28672, 8192, dtype=torch.bfloat16)
    for form in xinit.xavier_uniform_, xinit.xavier_normal_:
        baseline = best_time(partial(form, whole, rng=key)) * 1e9 / whole.numel()
        for axis, case in enumerate(["rows", "columns"]):
            pieces = []
            for shape in shapes:
                size = [n // 64 if at == axis else n for at, n in enumerate(shape)]
                offset = [37 * n * (at == axis) for at, n in enumerate(size)]
                pieces.append((torch.zeros(size, dtype=torch.bfloat16), xinit.Shard(shape, offset)))

            def fill(form=form, pieces=pieces):
                for n, (x, shard) in enumerate(pieces):
                    form(x, rng=key.fold(n), shard=shard)

            each = best_time(fill) * 1e9 / (sum(map(math.prod, shapes)) / 64)
            yield {
                "case": f"{form.__name__} by {case}",
                "shard": each,
                "whole": baseline,
                "ratio": each / baseline,
            }
