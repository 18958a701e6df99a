"""Neural-network weight initializers: one seed, the same weights on every array library."""

import importlib as _importlib

from xinit._api.gain import calculate_gain
from xinit._api.initializers import (
    constant,
    constant_,
    delta_orthogonal,
    delta_orthogonal_,
    identity,
    identity_,
    kaiming_normal,
    kaiming_normal_,
    kaiming_uniform,
    kaiming_uniform_,
    lecun_normal,
    lecun_normal_,
    lecun_uniform,
    lecun_uniform_,
    normal,
    normal_,
    ones,
    ones_,
    orthogonal,
    orthogonal_,
    sparse,
    sparse_,
    truncated_normal,
    truncated_normal_,
    uniform,
    uniform_,
    variance_scaling,
    variance_scaling_,
    xavier_normal,
    xavier_normal_,
    xavier_uniform,
    xavier_uniform_,
    zeros,
    zeros_,
)
from xinit._api.schemes import xavier_bound
from xinit._check.stack import calibrate, check
from xinit._models.parameter import Parameter
from xinit._models.rules import Rules, default, keep, per_parameter, where
from xinit._models.tree import describe_tree, init_tree
from xinit._rng.key import Key
from xinit._spec.axes import fans
from xinit._spec.layout import Layout
from xinit._spec.shard import Shard

__version__ = "0.1.0"

__all__ = [
    "Key",
    "Layout",
    "Parameter",
    "Rules",
    "Shard",
    "calculate_gain",
    "calibrate",
    "check",
    "constant",
    "constant_",
    "default",
    "delta_orthogonal",
    "delta_orthogonal_",
    "describe_tree",
    "fans",
    "identity",
    "identity_",
    "init_tree",
    "kaiming_normal",
    "kaiming_normal_",
    "kaiming_uniform",
    "kaiming_uniform_",
    "keep",
    "lecun_normal",
    "lecun_normal_",
    "lecun_uniform",
    "lecun_uniform_",
    "normal",
    "normal_",
    "ones",
    "ones_",
    "orthogonal",
    "orthogonal_",
    "per_parameter",
    "sparse",
    "sparse_",
    "truncated_normal",
    "truncated_normal_",
    "uniform",
    "uniform_",
    "variance_scaling",
    "variance_scaling_",
    "where",
    "xavier_bound",
    "xavier_normal",
    "xavier_normal_",
    "xavier_uniform",
    "xavier_uniform_",
    "zeros",
    "zeros_",
]


def __getattr__(name: str) -> object:
    """Import `xinit.torch`, `xinit.jax` or `xinit.keras`, and so its framework, on first use."""
    if name in ("torch", "jax", "keras"):
        return _importlib.import_module(f"xinit.{name}")
    raise AttributeError(f"module 'xinit' has no attribute {name!r}")
