"""Compares a model from `build` with the same model constructed plainly."""

import math

import torch
from scipy import stats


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
    same = first == second
    if same.any():  # as in a padding row, or by chance
        for constant in 0, 1:
            fixed = first == constant
            if fixed.sum() > 1 and torch.equal(fixed, second == constant) and (ours[fixed] != constant).any():
                return "the constants among its draws differ"
    ours, first = _sample(ours, 200_000), _sample(first, 200_000)
    if not ours.isfinite().all():
        return "it is not finite"
    if len(ours) < 20:
        return None  # too few to tell
    error_of_squares = math.sqrt((ours.square().var() + first.square().var()) / len(ours))
    has_other_scale = abs(ours.square().mean() - first.square().mean()) > 6 * error_of_squares
    if (
        has_other_scale
        or stats.ks_2samp(_sample(ours, 2000), _sample(first, 2000), method="asymp").pvalue < 1e-8
    ):
        return (
            f"mean {ours.mean():.3g} and std {ours.std():.3g}, for {first.mean():.3g} and {first.std():.3g}"
        )
    return None


def _sample(x, most):
    return x[:: math.ceil(len(x) / most) | 1].double()
