"""Single arrays. Each section's docstring is its table's caption."""

import math
from functools import partial

import array_api_strict
import jax
import numpy as np
import torch

import xinit
import xinit.jax
import xinit.torch
from benchmarks import peers
from benchmarks.timing import compare, wall_clock, with_ratios

LARGE = (4096, 4096)
PAIR = ("xavier_uniform", "xavier_normal")


def label(shape):
    return "×".join(map(str, shape))


def in_place(name, x, note=""):
    return compare(f"{name} {note or label(x.shape)}", x.size, peers.in_place(name, x))


def headline():
    """In place, float32, in ns per element."""
    for name in (*PAIR, "truncated_normal"):
        yield in_place(name, np.zeros(LARGE, np.float32))


def initializers():
    """Every initializer, in place, float32, in ns per element."""
    shapes = {
        "orthogonal": [(2048, 2048), (4096, 1024), (320, 320), (64, 64)],
        "delta_orthogonal": [(3, 3, 512, 512)],
    }
    shapes["sparse"] = [LARGE, (320, 320), (100_000, 64)]
    for name in peers.NAMESAKES:
        for shape in shapes.get(name, [LARGE]):
            yield in_place(name, np.zeros(shape, np.float32))


def dtypes():
    """Other dtypes, in place, 4096×4096 (orthogonal: 1024×1024), in ns per element."""
    for dtype in "float64", "float16", "bfloat16":
        for name in (*PAIR, "truncated_normal"):
            yield in_place(name, np.zeros(LARGE, dtype), dtype)
    yield in_place("orthogonal", np.zeros((1024, 1024)), "float64")


def sizes():
    """Sizes up to 1 GiB, in place, float32, in ns per element."""
    for shape in (64, 64), (317, 317), (1001, 999), (5181, 5179), (16384, 16384):
        for name in PAIR:
            yield in_place(name, np.zeros(shape, np.float32))


def channels_last(shape, dtype=np.float32):
    return np.moveaxis(np.zeros((shape[0], *shape[2:], shape[1]), dtype), -1, 1)


def formats():
    """Other memory formats, in place, in ns per element."""
    for name in PAIR:
        for shape, dtype in [
            ((317, 317), "float32"),
            (LARGE, "float32"),
            (LARGE, "float64"),
            (LARGE, "bfloat16"),
        ]:
            yield in_place(name, np.zeros(shape, dtype, order="F"), f"{label(shape)} {dtype} transposed")
        for shape in (128, 96, 3, 3), (1024, 1024, 3, 3), (1024, 3, 16, 16):
            yield in_place(name, channels_last(shape), f"{label(shape)} channels-last")
        yield in_place(
            name, np.zeros((3, 3, 512, 512), np.float32).transpose(3, 2, 0, 1), "512×512×3×3 as hwio"
        )


def fresh_shapes():
    """Shapes, dtypes and formats drawn anew on each run, in place, in ns per element."""
    random = np.random.default_rng()
    for _ in range(12):
        size, taps = 10 ** random.uniform(5, 7), random.choice([1, 1, 3, 5])
        inputs = round((size / taps**2) ** random.uniform(0.2, 0.8))
        shape = (math.ceil(size / inputs / taps**2), inputs, taps, taps)
        dtype, make = (
            random.choice(["float32", "float64", "float16", "bfloat16"]),
            random.choice([np.zeros, channels_last]),
        )
        x = make(shape, dtype) if taps > 1 else np.zeros(shape[:2], dtype, order=random.choice(["C", "F"]))
        note = f"{label(x.shape)} {dtype}{'' if x.flags.c_contiguous else ' permuted'}"
        yield in_place(random.choice([*PAIR, "truncated_normal"]), x, note)


def interfaces():
    """Xavier uniform through each interface, float32, in µs per call."""
    for shape in (64, 64), LARGE:
        tensor, rng = torch.nn.Parameter(torch.zeros(shape)), np.random.Generator(np.random.SFC64(0))
        array, strict = (
            np.zeros(shape, np.float32),
            array_api_strict.zeros(shape, dtype=array_api_strict.float32),
        )

        def new_array(rng=rng, shape=shape):
            x = rng.random(shape, np.float32)
            x -= 0.5
            x *= 0.1

        def new_tensor(shape=shape):
            torch.nn.init.xavier_uniform_(torch.empty(shape))

        filling = {
            "NumPy": peers.with_numpy("xavier_uniform", array),
            "PyTorch": partial(torch.nn.init.xavier_uniform_, tensor),
        }
        making = {"NumPy": new_array, "PyTorch": new_tensor}
        cases = {
            "NumPy, in place": (partial(xinit.xavier_uniform_, array, rng=rng), filling),
            "NumPy, new": (partial(xinit.xavier_uniform, shape, rng=rng), making),
            "PyTorch, in place": (partial(xinit.xavier_uniform_, tensor), filling),
            "PyTorch, new": (partial(xinit.xavier_uniform, tensor), making),
            "xinit.torch": (partial(xinit.torch.xavier_uniform_, tensor), filling),
            "portable (array-api-strict)": (partial(xinit.xavier_uniform_, strict, rng=rng), filling),
        }
        for case, (call, others) in cases.items():
            yield compare(f"{case} {label(shape)}", 1000, {"xinit": call, **others})


def small_calls():
    """`xinit.torch` beside `torch.nn.init` on a 64×64 parameter, in µs per call."""
    tensor = torch.nn.Parameter(torch.zeros(64, 64))
    names = (
        "uniform_",
        "normal_",
        "trunc_normal_",
        "kaiming_uniform_",
        "kaiming_normal_",
        "orthogonal_",
        "sparse_",
    )
    for name in names:
        args = (tensor, 0.1) if name == "sparse_" else (tensor,)
        ours, theirs = (partial(getattr(module, name), *args) for module in (xinit.torch, torch.nn.init))
        yield compare(name, 1000, {"xinit": ours, "PyTorch": theirs})


def in_jax():
    """`xinit.jax` beside `jax.nn.initializers`, float32, in ns per element."""
    cases = [
        (name, shape)
        for shape in [(64, 64), (768, 3072), LARGE]
        for name in ("glorot_uniform", "he_normal", "normal")
    ]
    for mode in "eager", "jit", "jit, donated":
        for name, shape in [*cases, ("orthogonal", (2048, 2048))]:
            ours, theirs = getattr(xinit.jax, name)(), getattr(jax.nn.initializers, name)()
            run = partial(
                peers.with_jax, shape=shape, dtype=np.float32, jit=mode != "eager", donate="donated" in mode
            )
            contenders = {
                "xinit": run(ours),
                "JAX": run(theirs),
                "JAX philox": run(theirs, impl="philox4x32"),
            }
            yield compare(f"{name} {label(shape)} {mode}", math.prod(shape), contenders)


def first_jit_calls():
    """The first call of `orthogonal` under jit, compilation included, in seconds."""

    def first_call(initializer, shape, layers):
        function = jax.jit(lambda key: [initializer(each, shape) for each in jax.random.split(key, layers)])
        return wall_clock(lambda: jax.block_until_ready(function(jax.random.key(0))), 1)

    contenders = {"xinit": xinit.jax.orthogonal(), "JAX": jax.nn.initializers.orthogonal()}
    for initializer in contenders.values():
        first_call(initializer, (3, 3), 1)  # JAX's own start-up
    for shape, layers in ((128, 128), 1), ((2048, 2048), 1), ((128, 128), 100):
        times = {name: first_call(initializer, shape, layers) for name, initializer in contenders.items()}
        yield with_ratios({"case": f"{layers} of {label(shape)}", **times})


def rngs():
    """Xavier uniform into a 64×64 NumPy array with each kind of rng, in µs per call."""
    x = np.zeros((64, 64), np.float32)
    kinds = {
        "int": 0,
        "None": None,
        "xinit.Key": xinit.Key(0),
        "Generator": np.random.default_rng(0),
        "RandomState": np.random.RandomState(0),
        "BitGenerator": np.random.PCG64(0),
        "SeedSequence": np.random.SeedSequence(0),
        "torch.Generator": torch.Generator(),
        "JAX typed key": jax.random.key(0),
        "JAX raw key": jax.random.PRNGKey(0),
        "JAX rbg key": jax.random.key(0, impl="rbg"),
    }
    theirs = peers.with_torch("xavier_uniform", x)
    for kind, rng in kinds.items():
        yield compare(kind, 1000, {"xinit": partial(xinit.xavier_uniform_, x, rng=rng), "PyTorch": theirs})
