"""An MLP, a CNN and a transformer, each written once against the layers of five frameworks."""

import equinox as eqx
import jax
import jax.numpy as jnp
import keras
import numpy as np
import torch
from flax import linen, nnx

import xinit.jax
import xinit.keras
import xinit.torch

# Each model is its layers by name, its forward pass, and one example. Images have their channels last.


def mlp(layers, xp, x):
    return layers["out"](xp.tanh(layers["hidden"](x)))


def cnn(layers, xp, x):
    for name in "stem", "grouped", "depthwise":
        x = xp.tanh(layers[name](x))
    return layers["head"](x.mean((0, 1)))


def transformer(layers, xp, tokens):
    x = layers["embedding"](tokens)
    x = x + layers["attention"](layers["norm"](x))
    return layers["head"](x + layers["down"](xp.tanh(layers["up"](x))))


_rng = np.random.default_rng(0)
MODELS = {
    mlp: ({"hidden": ("dense", 6, 10), "out": ("dense", 10, 10)}, _rng.normal(size=6).astype("float32")),
    cnn: (
        {
            "stem": ("conv", 3, 8, 1),
            "grouped": ("conv", 8, 4, 2),
            "depthwise": ("conv", 4, 8, 4),
            "head": ("dense", 8, 5),
        },
        _rng.normal(size=(9, 9, 3)).astype("float32"),
    ),
    transformer: (
        {
            "embedding": ("embed", 11, 8),
            "norm": ("norm", 8),
            "attention": ("attention", 8, 2),
            "up": ("dense", 8, 16),
            "down": ("dense", 16, 8),
            "head": ("dense", 8, 11),
        },
        _rng.integers(11, size=5),
    ),
}
KERNEL = (3, 2)
PROJECTIONS = {
    "nnx": ("query", "key", "value", "out"),
    "linen": ("query", "key", "value", "out"),
    "equinox": ("query_proj", "key_proj", "value_proj", "output_proj"),
    "keras": ("query", "key", "value", "attention_output"),
}


class TorchAttention(torch.nn.ModuleDict):
    def __init__(self, names, width, heads):
        super().__init__({name: torch.nn.Linear(width, width) for name in names})
        self.heads = heads

    def forward(self, x):
        *projections, out = self.values()
        q, k, v = (each(x).unflatten(1, (self.heads, -1)).transpose(0, 1) for each in projections)
        return out(torch.nn.functional.scaled_dot_product_attention(q, k, v).transpose(0, 1).flatten(1))


class TorchConv(torch.nn.Conv2d):
    def forward(self, x):
        return super().forward(x.permute(2, 0, 1)).permute(1, 2, 0)


def in_torch(forward, projections, **options):
    make = {
        "dense": torch.nn.Linear,
        "conv": lambda inputs, outputs, groups: TorchConv(inputs, outputs, KERNEL, groups=groups),
        "embed": torch.nn.Embedding,
        "norm": torch.nn.LayerNorm,
        "attention": lambda *sizes: TorchAttention(projections, *sizes),
    }
    sizes, x = MODELS[forward]
    model = torch.nn.ModuleDict({name: make[kind](*rest) for name, (kind, *rest) in sizes.items()})
    xinit.torch.init_module(model, **options)
    output = forward(model, torch, torch.as_tensor(x))
    return [each.detach().numpy() for each in model.parameters()], output.detach().numpy()


def in_nnx(forward, **options):
    sizes, x = MODELS[forward]

    class Model(nnx.Module):
        def __init__(self, rngs):
            make = {
                "dense": lambda *sizes: nnx.Linear(*sizes, rngs=rngs),
                "conv": lambda inputs, outputs, groups: nnx.Conv(
                    inputs, outputs, KERNEL, padding="VALID", feature_group_count=groups, rngs=rngs
                ),
                "embed": lambda *sizes: nnx.Embed(*sizes, rngs=rngs),
                "norm": lambda width: nnx.LayerNorm(width, epsilon=1e-5, rngs=rngs),
                "attention": lambda width, heads: nnx.MultiHeadAttention(
                    heads, width, decode=False, rngs=rngs
                ),
            }
            for name, (kind, *rest) in sizes.items():
                setattr(self, name, make[kind](*rest))

    model = xinit.jax.init_module(nnx.eval_shape(lambda: Model(nnx.Rngs(0))), **options)
    output = jax.jit(lambda model: forward(vars(model), jnp, x))(model)
    return jax.tree.leaves(nnx.state(model, nnx.Param)), output


def in_linen(forward, **options):
    sizes, x = MODELS[forward]
    make = {
        "dense": lambda name, _, outputs: linen.Dense(outputs, name=name),
        "conv": lambda name, _, outputs, groups: linen.Conv(
            outputs, KERNEL, padding="VALID", feature_group_count=groups, name=name
        ),
        "embed": lambda name, *sizes: linen.Embed(*sizes, name=name),
        "norm": lambda name, _: linen.LayerNorm(1e-5, name=name),
        "attention": lambda name, _, heads: linen.MultiHeadDotProductAttention(heads, name=name),
    }

    class Model(linen.Module):
        @linen.compact
        def __call__(self, x):
            return forward({name: make[kind](name, *rest) for name, (kind, *rest) in sizes.items()}, jnp, x)

    variables = xinit.jax.init_module(Model(), inputs=(x,), **options)
    return jax.tree.leaves(variables), jax.jit(Model().apply)(variables, x)


def in_equinox(forward, **options):
    sizes, x = MODELS[forward]
    key = jax.random.key(0)
    biases = {f"use_{name}_bias": True for name in ("query", "key", "value", "output")}
    make = {
        "dense": lambda *sizes: eqx.nn.Linear(*sizes, key=key),
        "conv": lambda inputs, outputs, groups: eqx.nn.Conv2d(
            inputs, outputs, KERNEL, groups=groups, key=key
        ),
        "embed": lambda *sizes: eqx.nn.Embedding(*sizes, key=key),
        "norm": eqx.nn.LayerNorm,
        "attention": lambda width, heads: eqx.nn.MultiheadAttention(heads, width, key=key, **biases),
    }

    def run(kind, layer):
        if kind == "conv":
            return lambda x: layer(x.transpose(2, 0, 1)).transpose(1, 2, 0)
        if kind == "attention":
            return lambda x: layer(x, x, x)
        return jax.vmap(layer) if forward is transformer else layer

    abstract = eqx.filter_eval_shape(
        lambda: {name: make[kind](*rest) for name, (kind, *rest) in sizes.items()}
    )
    model = xinit.jax.init_module(abstract, **options)
    output = jax.jit(lambda x: forward({name: run(sizes[name][0], model[name]) for name in sizes}, jnp, x))(x)
    return jax.tree.leaves(eqx.filter(model, eqx.is_array)), output


def in_keras(forward, **options):
    sizes, x = MODELS[forward]
    layers = keras.layers
    make = {
        "dense": lambda _, outputs: layers.Dense(outputs),
        "conv": lambda inputs, outputs, groups: (
            layers.DepthwiseConv2D(KERNEL, depth_multiplier=outputs // inputs)
            if groups == inputs
            else layers.Conv2D(outputs, KERNEL, groups=groups)
        ),
        "embed": layers.Embedding,
        "norm": lambda _: layers.LayerNormalization(epsilon=1e-5),
        "attention": lambda width, heads: layers.MultiHeadAttention(heads, width // heads),
    }

    def run(layer):
        copies = 2 if isinstance(layer, layers.MultiHeadAttention) else 1
        return lambda x: layer(*[x[None]] * copies)[0]

    class Model(keras.Model):
        def __init__(self):
            super().__init__()
            for name, (kind, *rest) in sizes.items():
                setattr(self, name, make[kind](*rest))

        def call(self, x):
            return forward({name: run(getattr(self, name)) for name in sizes}, jnp, x)

    model = Model()
    model(x)
    xinit.keras.init_module(model, **options)
    return [each.value for each in model.weights], model(x)


FRAMEWORKS = {"nnx": in_nnx, "linen": in_linen, "equinox": in_equinox, "keras": in_keras}
