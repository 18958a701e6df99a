"""Both public forms of every scheme."""

from xinit._api import schemes
from xinit._api.forms import both_forms

xavier_uniform, xavier_uniform_ = both_forms(schemes.xavier_uniform)
xavier_normal, xavier_normal_ = both_forms(schemes.xavier_normal)
kaiming_uniform, kaiming_uniform_ = both_forms(schemes.kaiming_uniform)
kaiming_normal, kaiming_normal_ = both_forms(schemes.kaiming_normal)
lecun_uniform, lecun_uniform_ = both_forms(schemes.lecun_uniform)
lecun_normal, lecun_normal_ = both_forms(schemes.lecun_normal)
variance_scaling, variance_scaling_ = both_forms(schemes.variance_scaling)
uniform, uniform_ = both_forms(schemes.uniform)
normal, normal_ = both_forms(schemes.normal)
truncated_normal, truncated_normal_ = both_forms(schemes.truncated_normal)
orthogonal, orthogonal_ = both_forms(schemes.orthogonal)
delta_orthogonal, delta_orthogonal_ = both_forms(schemes.delta_orthogonal)
identity, identity_ = both_forms(schemes.identity)
sparse, sparse_ = both_forms(schemes.sparse)
constant, constant_ = both_forms(schemes.constant)
zeros, zeros_ = both_forms(schemes.zeros)
ones, ones_ = both_forms(schemes.ones)
