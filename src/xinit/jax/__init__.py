"""`jax.nn.initializers` on xinit's sampler, and whole models in Flax and Equinox."""

from jax.nn.initializers import Initializer, ones, zeros  # these draw nothing

from xinit.jax._check import calibrate, check
from xinit.jax._drop_ins import (
    constant,
    delta_orthogonal,
    glorot_normal,
    glorot_uniform,
    he_normal,
    he_uniform,
    initializer,
    kaiming_normal,
    kaiming_uniform,
    lecun_normal,
    lecun_uniform,
    normal,
    orthogonal,
    truncated_normal,
    uniform,
    variance_scaling,
    xavier_normal,
    xavier_uniform,
)
from xinit.jax._module import describe_module, init_module

__all__ = [
    "Initializer",
    "calibrate",
    "check",
    "constant",
    "delta_orthogonal",
    "describe_module",
    "glorot_normal",
    "glorot_uniform",
    "he_normal",
    "he_uniform",
    "init_module",
    "initializer",
    "kaiming_normal",
    "kaiming_uniform",
    "lecun_normal",
    "lecun_uniform",
    "normal",
    "ones",
    "orthogonal",
    "truncated_normal",
    "uniform",
    "variance_scaling",
    "xavier_normal",
    "xavier_uniform",
    "zeros",
]
