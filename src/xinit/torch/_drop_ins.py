"""The functions of `torch.nn.init`, with their signatures, meanings and exception types.

Each says which core initializer it stands for, and `drop_in` turns that into a function that fills.
"""

import math
import warnings
from typing import Any, Literal

from torch import Tensor
from torch.nn.init import calculate_gain

import xinit
from xinit._rng.key import Rng
from xinit._spec.arguments import choice
from xinit.torch._calling import Translation, drop_in

Mode = Literal["fan_in", "fan_out"]


@drop_in
def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Rng = None) -> Translation:
    """Fill with U[a, b)."""
    return xinit.uniform_, {"low": a, "high": b, "rng": generator}


@drop_in
def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Rng = None) -> Translation:
    """Fill with N(mean, std²)."""
    return xinit.normal_, {"mean": mean, "std": std, "rng": generator}


@drop_in
def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Rng = None,
) -> Translation:
    """Fill with N(mean, std²) cut to [a, b]. The bounds are absolute, not multiples of `std`."""
    mean, std, a, b = float(mean), float(std), float(a), float(b)
    if std < 0 or a >= b:
        raise RuntimeError(f"trunc_normal_ needs std > 0 and a < b, got std={std}, a={a} and b={b}")
    return xinit.truncated_normal_, {
        "mean": mean,
        "std": std,
        "sigmas": sigmas_of(mean, std, a, b),
        "rng": generator,
    }


@drop_in
def xavier_uniform_(tensor: Tensor, gain: float = 1.0, generator: Rng = None) -> Translation:
    """Fill as `xinit.xavier_uniform` does."""
    _require_axes(tensor, 2)
    return xinit.xavier_uniform_, {"gain": _per_part(tensor, gain), "rng": generator}


@drop_in
def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Rng = None) -> Translation:
    """Fill as `xinit.xavier_normal` does."""
    _require_axes(tensor, 2)
    return xinit.xavier_normal_, {"gain": gain, "rng": generator}


@drop_in
def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: Mode = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Rng = None,
) -> Translation:
    """Fill as `xinit.kaiming_uniform` does. `a` is the slope of a leaky ReLU."""
    return _kaiming(
        xinit.kaiming_uniform_, tensor, _per_part(tensor, calculate_gain(nonlinearity, a)), mode, generator
    )


@drop_in
def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: Mode = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Rng = None,
) -> Translation:
    """Fill as `xinit.kaiming_normal` does. `a` is the slope of a leaky ReLU."""
    return _kaiming(xinit.kaiming_normal_, tensor, calculate_gain(nonlinearity, a), mode, generator)


@drop_in
def orthogonal_(tensor: Tensor, gain: float = 1, generator: Rng = None) -> Translation:
    """Fill with a semi-orthogonal matrix, whose columns are all axes but the first."""
    _require_axes(tensor, 2)
    return xinit.orthogonal_, {"gain": abs(gain), "rng": generator}  # -Q is distributed as Q is


@drop_in
def sparse_(tensor: Tensor, sparsity: float, std: float = 0.01, generator: Rng = None) -> Translation:
    """Fill a matrix with N(0, std²), and zero the share `sparsity` of each column."""
    _require_axes(tensor, 2, 2)
    return xinit.sparse_, {"sparsity": sparsity, "std": std, "rng": generator}


@drop_in
def dirac_(tensor: Tensor, groups: int = 1) -> Translation:
    """Fill a convolution kernel with the Dirac delta, at tap ``size // 2``."""
    _require_axes(tensor, 3, 5)
    if len(tensor) % groups:
        raise ValueError(f"groups={groups} must divide the first dimension of shape {tuple(tensor.shape)}")
    # The tap of an even kernel is the center of one that is larger by one.
    odd = xinit.Shard((*tensor.shape[:2], *(size | 1 for size in tensor.shape[2:])), (0,) * tensor.ndim)
    return xinit.identity_, {"layout": xinit.Layout("oi...", groups), "shard": odd}


@drop_in
def eye_(tensor: Tensor) -> Translation:
    """Fill a matrix with the identity."""
    _require_axes(tensor, 2, 2)
    return xinit.identity_, {}


@drop_in
def constant_(tensor: Tensor, val: float) -> Translation:
    """Fill with `val`."""
    return xinit.constant_, {"value": val}


@drop_in
def zeros_(tensor: Tensor) -> Translation:
    """Fill with zeros."""
    return xinit.zeros_, {}


@drop_in
def ones_(tensor: Tensor) -> Translation:
    """Fill with ones."""
    return xinit.ones_, {}


def sigmas_of(mean: float, std: float, a: float, b: float) -> tuple[float, float]:
    """Return absolute bounds as multiples of `std`. Rounding moves neither outwards."""
    lower, upper = (a - mean) / std, (b - mean) / std
    while mean + std * lower < a:
        lower = math.nextafter(lower, math.inf)
    while mean + std * upper > b:
        upper = math.nextafter(upper, -math.inf)
    return lower, upper


def _kaiming(form: Any, tensor: Tensor, gain: float, mode: str, generator: Rng) -> Translation:
    if 0 in tensor.shape:
        warnings.warn("Initializing zero-element tensors is a no-op", stacklevel=5)
        return xinit.zeros_, {}
    _require_axes(tensor, 2)
    return form, {"gain": gain, "mode": choice("mode", mode, ("fan_in", "fan_out")), "rng": generator}


def _per_part(tensor: Tensor, gain: float) -> float:
    """PyTorch gives each part of a complex uniform the whole variance, where xinit gives it half."""
    return gain * math.sqrt(2) if tensor.is_complex() else gain


def _require_axes(tensor: Tensor, least: int, most: float = math.inf) -> None:
    if least <= tensor.ndim <= most:
        return
    if most == math.inf:
        wanted = f"at least {least}"
    else:
        wanted = str(least) if least == most else f"{least} to {most}"
    raise ValueError(
        f"this initializer needs a tensor with {wanted} dimensions, got shape {tuple(tensor.shape)}"
    )
