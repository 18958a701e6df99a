"""`torch.nn.init` on xinit's sampler, and whole PyTorch models.

Each function has the signature, meaning and exception types of its namesake.
`generator` also takes every other kind of ``rng``.
"""

from torch.nn.init import calculate_gain

# Many layers call these two through `torch.nn.init`.
from xinit._upstream.torch import _calculate_correct_fan as _calculate_correct_fan
from xinit._upstream.torch import _calculate_fan_in_and_fan_out as _calculate_fan_in_and_fan_out
from xinit.torch._build import build, defer, materialize
from xinit.torch._check import calibrate, check
from xinit.torch._drop_ins import (
    constant_,
    dirac_,
    eye_,
    kaiming_normal_,
    kaiming_uniform_,
    normal_,
    ones_,
    orthogonal_,
    sparse_,
    trunc_normal_,
    uniform_,
    xavier_normal_,
    xavier_uniform_,
    zeros_,
)
from xinit.torch._module import describe_module, init_module

__all__ = [
    "build",
    "calculate_gain",
    "calibrate",
    "check",
    "constant_",
    "defer",
    "describe_module",
    "dirac_",
    "eye_",
    "init_module",
    "kaiming_normal_",
    "kaiming_uniform_",
    "materialize",
    "normal_",
    "ones_",
    "orthogonal_",
    "sparse_",
    "trunc_normal_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]
