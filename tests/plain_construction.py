"""Compares a model from `build` with the same model constructed plainly."""

import math

import torch
from scipy import stats

SAMPLE = 20_000


def tensors_of(model):
    found = dict(model.named_parameters(remove_duplicate=False))
    found |= model.named_buffers(remove_duplicate=False)
    for prefix, layer in model.named_modules():
        found |= {f"{prefix}.{name}": x for name, x in vars(layer).items() if isinstance(x, torch.Tensor)}
    return found


def differences(model, make):
    """Return what sets `model` apart from `make()`. Two plain constructions show what is random."""
    references = []
    for seed in 1, 2:
        torch.manual_seed(seed)
        references.append(tensors_of(make()))
    ours, (first, second) = tensors_of(model), references
    if list(ours) != list(first):
        return [f"other tensors: {ours.keys() ^ first.keys()}"]
    found = [] if _ties(ours) == _ties(first) else ["other ties"]
    for name, x in ours.items():
        if _traits(x) != _traits(first[name]):
            found.append(f"{name}: {_traits(x)} for {_traits(first[name])}")
        elif not x.is_meta and (problem := _compare(*(_flat(each[name]) for each in (ours, first, second)))):
            found.append(f"{name}: {problem}")
    return found


def _ties(tensors):
    names = {}
    return [names.setdefault(x, name) for name, x in tensors.items()]


def _traits(x):
    return type(x), x.shape, x.dtype, x.device, x.stride(), x.is_leaf and x.requires_grad, sorted(vars(x))


def _flat(x):
    return (torch.view_as_real(x) if x.is_complex() else x).detach().flatten()


def _compare(ours, first, second):
    if torch.equal(first, second):
        return None if torch.equal(ours, first) else "its constants differ"
    for constant in 0, 1:  # as in a padding row
        fixed = first == constant
        if fixed.sum() > 1 and torch.equal(fixed, second == constant) and (ours[fixed] != constant).any():
            return "the constants among its draws differ"
    step = math.ceil(len(ours) / SAMPLE) | 1
    ours, first = ours[::step].double(), first[::step].double()
    if not ours.isfinite().all():
        return "it is not finite"
    if len(ours) > 1 and stats.ks_2samp(ours, first, method="asymp").pvalue < 1e-7:
        return (
            f"mean {ours.mean():.3g} and std {ours.std():.3g}, for {first.mean():.3g} and {first.std():.3g}"
        )
    return None
