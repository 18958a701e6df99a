"""Mistakes that people make in starting a model, each made on purpose in a list of named arrays."""

import math
from typing import NamedTuple

import torch

import xinit


class Tensors(NamedTuple):
    """Views of a model's tensors. The matrices have PyTorch's axis order."""

    matrices: list
    scales: list
    buffers: list


def torch_tensors(model):
    layers = list(model.modules())
    linear = [x for x in layers if isinstance(x, torch.nn.Linear | torch.nn.Conv2d)]
    norms = [x for x in layers if "Norm" in type(x).__name__ and getattr(x, "weight", None) is not None]
    return Tensors(
        [x.weight.data for x in linear],
        # A scale that starts at zero is deliberate, or is added to one.
        [x.weight.data for x in norms if x.weight.any()],
        [x for x in model.buffers() if x.is_floating_point() and x.numel() > 1],
    )


def keras_tensors(model):
    """Keras must run on PyTorch."""

    def named(*names):
        return [x.value.data for x in model.weights if x.name in names]

    kernels = [x.movedim((-1, -2), (0, 1)) for x in named("kernel")]
    return Tensors(kernels, named("gamma"), named("moving_variance"))


def one_seed(tensors):
    for x in tensors.matrices:
        x.copy_(xinit.normal(x.shape, std=x.std().item(), rng=42, xp=torch))
    return tensors.matrices


def faint_norms(tensors):
    for x in tensors.scales:
        x.normal_(std=0.02)
    return tensors.scales


def garbage(tensors):
    for x in tensors.buffers[-1:]:
        x.copy_(torch.randint(-(2**31), 2**31, x.shape, dtype=torch.int32).view(torch.float32))
    return tensors.buffers


def unit_variance(tensors):
    for x in tensors.matrices:
        x.normal_()
    return tensors.matrices


def wrong_axis(tensors):
    """Kaiming's scale for a kernel whose axes are taken to be in the other framework's order."""
    kernels = [x for x in tensors.matrices if x.ndim == 4]
    for x in kernels:
        x.normal_(std=math.sqrt(2 / math.prod(x.shape[:-1])))
    return kernels


# Each returns the tensors that it applies to, and should cause a problem of one of these kinds.
FAULTS = {
    "one seed": (one_seed, {"duplicate"}),
    "norm scales N(0, 0.02)": (faint_norms, {"vanishing"}),
    "garbage buffer": (garbage, {"non-finite", "exploding"}),
    "weights N(0, 1)": (unit_variance, {"non-finite", "exploding", "dead"}),
    "wrong axis": (wrong_axis, {"vanishing", "exploding", "dead"}),
}
