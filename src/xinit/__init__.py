"""Neural-network weight initializers: one seed, the same weights on every array library."""

from xinit import _schemes
from xinit._forms import SCHEMES as _SCHEMES
from xinit._forms import both_forms as _both_forms
from xinit._gain import calculate_gain
from xinit._key import Key
from xinit._layout import Layout, fans
from xinit._rules import keep
from xinit._schemes import xavier_bound
from xinit._shard import Shard
from xinit._tree import describe_tree, init_tree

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
