"""Neural-network weight initializers: one seed, the same weights on every array library."""

from xinit._api import schemes as _schemes
from xinit._api.forms import SCHEMES as _SCHEMES
from xinit._api.forms import both_forms as _both_forms
from xinit._api.gain import calculate_gain
from xinit._api.schemes import xavier_bound
from xinit._models.rules import keep
from xinit._models.tree import describe_tree, init_tree
from xinit._rng.key import Key
from xinit._spec.axes import fans
from xinit._spec.layout import Layout
from xinit._spec.shard import Shard

__version__ = "0.1.0"

xavier_uniform, xavier_uniform_ = _both_forms(_schemes.xavier_uniform)
xavier_normal, xavier_normal_ = _both_forms(_schemes.xavier_normal)
kaiming_uniform, kaiming_uniform_ = _both_forms(_schemes.kaiming_uniform)
kaiming_normal, kaiming_normal_ = _both_forms(_schemes.kaiming_normal)
lecun_uniform, lecun_uniform_ = _both_forms(_schemes.lecun_uniform)
lecun_normal, lecun_normal_ = _both_forms(_schemes.lecun_normal)
variance_scaling, variance_scaling_ = _both_forms(_schemes.variance_scaling)
uniform, uniform_ = _both_forms(_schemes.uniform)
normal, normal_ = _both_forms(_schemes.normal)
truncated_normal, truncated_normal_ = _both_forms(_schemes.truncated_normal)
orthogonal, orthogonal_ = _both_forms(_schemes.orthogonal)
delta_orthogonal, delta_orthogonal_ = _both_forms(_schemes.delta_orthogonal)
identity, identity_ = _both_forms(_schemes.identity)
sparse, sparse_ = _both_forms(_schemes.sparse)
constant, constant_ = _both_forms(_schemes.constant)
zeros, zeros_ = _both_forms(_schemes.zeros)
ones, ones_ = _both_forms(_schemes.ones)

__all__ = [
    "Key",
    "Layout",
    "Shard",
    "calculate_gain",
    "describe_tree",
    "fans",
    "init_tree",
    "keep",
    "xavier_bound",
]
__all__ += [form.__name__ for form in _SCHEMES]
