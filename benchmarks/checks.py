"""What `check` catches, how often it cries wolf, and what it and `calibrate` cost.

Usage: python -m benchmarks.checks [cost] [jax] [depth] [stacks] [transformers] [torchvision] [timm] [keras]
"""

import os
import sys
from collections import Counter
from functools import partial

import torch
from torch import nn

import xinit
import xinit.torch
from benchmarks import check_zoo
from benchmarks.check_faults import FAULTS, keras_tensors, torch_tensors
from benchmarks.timing import best_time, print_table


def mlp(depth, width):
    return nn.Sequential(*(x for _ in range(depth) for x in (nn.Linear(width, width), nn.GELU())))


def cost():
    """`check` beside a plain forward and backward pass, in ms."""
    block = nn.TransformerEncoderLayer(512, 8, dropout=0, batch_first=True)
    stages = ((nn.Conv2d(64, 64, 3, padding=1), nn.BatchNorm2d(64), nn.ReLU()) for _ in range(8))
    cases = {
        "MLP 30×64, batch 32": (mlp(30, 64), (32, 64)),
        "MLP 30×256, batch 128": (mlp(30, 256), (128, 256)),
        "MLP 12×1024, batch 256": (mlp(12, 1024), (256, 1024)),
        "CNN 8×64, 8 images of 32×32": (nn.Sequential(*sum(stages, ())), (8, 64, 32, 32)),
        "transformer 4×512, 256 tokens": (nn.TransformerEncoder(block, 4), (2, 128, 512)),
    }
    for case, (model, shape) in cases.items():
        x = torch.randn(shape)
        xinit.torch.init_module(model, xinit.kaiming_normal, rng=0)

        def plain(model=model, x=x):
            model.zero_grad()
            model(x).square().sum().backward()

        yield _ratio(f"PyTorch, {case}", partial(xinit.torch.check, model, x), plain)


def cost_in_jax():
    """The same in NNX, in ms, after the first call. `check` runs eagerly, as does the plain pass."""
    import jax
    from flax import nnx

    import xinit.jax

    gradient = nnx.grad(lambda model, x: (model(x) ** 2).sum())
    for depth, width, batch in [(30, 256, 128), (12, 1024, 256)]:
        rngs = nnx.Rngs(0)
        model = nnx.Sequential(
            *(x for _ in range(depth) for x in (nnx.Linear(width, width, rngs=rngs), nnx.tanh))
        )
        x = rngs.normal((batch, width))

        def wait_for(step, model=model, x=x):
            jax.block_until_ready(step(model, x))

        case = f"NNX, MLP {depth}×{width}, batch {batch}"
        row = _ratio(case, partial(xinit.jax.check, model, x), partial(wait_for, gradient))
        yield row | {"plain under jit": best_time(partial(wait_for, jax.jit(gradient))) * 1e3}


def _ratio(case, check, plain):
    checked, unchecked = best_time(check) * 1e3, best_time(plain) * 1e3
    return {"case": case, "check": checked, "plain": unchecked, "ratio": checked / unchecked}


def depth():
    """`calibrate` on MLPs of 256 units with a batch of 128, in ms."""
    for layers in (25, 50, 100, 200):
        model, x = mlp(layers, 256), torch.randn(128, 256)

        def from_a_bad_start(model=model, x=x):
            for layer in model[::2]:
                layer.weight.data *= 2
            xinit.torch.calibrate(model, x)

        time = best_time(from_a_bad_start) * 1e3
        yield {"layers": layers, "calibrate": time, "per layer": time / layers}


def stacks():
    """How many of 20 seeds have a problem, at 30 layers and a multiple of the right gain."""
    for activation, gain in [("tanh", 1), ("tanh", 5 / 3), ("relu", 2**0.5)]:
        for width in (32, 128):
            row = {"activation": activation, "gain": gain, "width": width}
            for factor in (1, 0.5, 2):
                draw = partial(xinit.xavier_normal, (width, width), gain * factor)
                starts = ([draw(rng=xinit.Key(seed).fold(n)) for n in range(30)] for seed in range(100, 120))
                reports = (xinit.check(start, activation=activation, layout="oi") for start in starts)
                row[f"×{factor}"] = sum(bool(report.problems) for report in reports)
            yield row


def accuracy(models, tensors_of, check):
    """Yield a row with the false alarms on sound models, and one with the hits for each fault."""
    tried, flagged, wrong = Counter(), Counter(), {case: [] for case in ["none", *FAULTS]}
    for name, model, inputs in models():
        first, *_ = inputs.values()
        run = partial(check, model, first, **dict([*inputs.items()][1:]))
        tried["none"] += 1
        if problems := run().problems:
            flagged["none"] += 1
            wrong["none"].append(f"{name} ({problems[0].kind} at {problems[0].name})")
        tensors = tensors_of(model)
        saved = [(x, x.clone()) for group in tensors for x in group]
        for case, (fault, kinds) in FAULTS.items():
            if fault(tensors):
                tried[case] += 1
                is_hit = any(problem.kind in kinds for problem in set(run().problems) - set(problems))
                flagged[case] += is_hit
                wrong[case] += [] if is_hit else [name]
            for x, values in saved:
                x.copy_(values)
    for case, count in tried.items():
        yield {"fault": case, "flagged": f"{flagged[case]} of {count}", "wrong for": ", ".join(wrong[case])}


def keras_accuracy():
    os.environ["KERAS_BACKEND"] = "torch"
    import keras

    import xinit.keras

    keras.utils.set_random_seed(0)
    return accuracy(check_zoo.keras_models, keras_tensors, xinit.keras.check)


SECTIONS = {"cost": cost, "jax": cost_in_jax, "depth": depth, "stacks": stacks, "keras": keras_accuracy}
for library in ("transformers", "torchvision", "timm"):
    SECTIONS[library] = partial(
        accuracy, getattr(check_zoo, f"{library}_models"), torch_tensors, xinit.torch.check
    )

if __name__ == "__main__":
    for name in sys.argv[1:] or SECTIONS:
        torch.manual_seed(0)
        section = SECTIONS[name]
        print_table(section.__doc__ if section in (cost, cost_in_jax, depth, stacks) else name, section())
