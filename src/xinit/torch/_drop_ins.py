"""The functions of `torch.nn.init` that draw, with their signatures, meanings and exception types."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.init import calculate_gain

import xinit
from xinit._rng.key import Rng
from xinit._spec.arguments import choice


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Rng = None) -> Tensor:
    """Fill with U[a, b)."""
    return _fill(xinit.uniform_, tensor, a, b, rng=generator)


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Rng = None) -> Tensor:
    """Fill with N(mean, std²)."""
    return _fill(xinit.normal_, tensor, mean, std, rng=generator)


def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Rng = None,
) -> Tensor:
    """Fill with N(mean, std²) cut to [a, b]. The bounds are absolute, not multiples of `std`."""
    mean, std, a, b = float(mean), float(std), float(a), float(b)
    if std < 0 or a >= b:
        raise RuntimeError(f"trunc_normal_ needs std > 0 and a < b, got std={std}, a={a} and b={b}")
    lower, upper = (a - mean) / std, (b - mean) / std
    # Rounding must not move a bound outwards.
    while mean + std * lower < a:
        lower = math.nextafter(lower, math.inf)
    while mean + std * upper > b:
        upper = math.nextafter(upper, -math.inf)
    return _fill(xinit.truncated_normal_, tensor, mean, std, sigmas=(lower, upper), rng=generator)


def eye_(tensor: Tensor) -> Tensor:
    """Fill a matrix with the identity."""
    _require_axes(tensor, 2, 2)
    is_distributed = hasattr(tensor, "placements")
    return _fill(xinit.identity_, tensor) if is_distributed else torch.nn.init.eye_(tensor)


def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """Fill a convolution kernel with the Dirac delta, at tap ``size // 2``."""
    _require_axes(tensor, 3, 5)
    if not tensor.is_floating_point() or len(tensor) % groups:
        return torch.nn.init.dirac_(tensor, groups)
    # The tap of an even kernel is the center of one that is larger by one.
    odd = xinit.Shard((*tensor.shape[:2], *(size | 1 for size in tensor.shape[2:])), (0,) * tensor.ndim)
    return _fill(xinit.identity_, tensor, layout=xinit.Layout("oi...", groups), shard=odd)


def xavier_uniform_(tensor: Tensor, gain: float = 1.0, generator: Rng = None) -> Tensor:
    """Fill as `xinit.xavier_uniform` does."""
    _require_axes(tensor, 2)
    return _fill(xinit.xavier_uniform_, tensor, _per_part(tensor, gain), rng=generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Rng = None) -> Tensor:
    """Fill as `xinit.xavier_normal` does."""
    _require_axes(tensor, 2)
    return _fill(xinit.xavier_normal_, tensor, gain, rng=generator)


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Rng = None,
) -> Tensor:
    """Fill as `xinit.kaiming_uniform` does. `a` is the slope of a leaky ReLU."""
    return _kaiming(xinit.kaiming_uniform_, tensor, a, mode, nonlinearity, generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Rng = None,
) -> Tensor:
    """Fill as `xinit.kaiming_normal` does. `a` is the slope of a leaky ReLU."""
    return _kaiming(xinit.kaiming_normal_, tensor, a, mode, nonlinearity, generator)


def orthogonal_(tensor: Tensor, gain: float = 1, generator: Rng = None) -> Tensor:
    """Fill with a semi-orthogonal matrix, whose columns are all axes but the first."""
    _require_axes(tensor, 2)
    return _fill(xinit.orthogonal_, tensor, abs(gain), rng=generator)  # -Q is distributed as Q is


def sparse_(tensor: Tensor, sparsity: float, std: float = 0.01, generator: Rng = None) -> Tensor:
    """Fill a matrix with N(0, std²), and zero the share `sparsity` of each column."""
    _require_axes(tensor, 2, 2)
    return _fill(xinit.sparse_, tensor, sparsity, std, rng=generator)


def _kaiming(
    form: Callable[..., Any], tensor: Tensor, a: float, mode: str, nonlinearity: str, rng: Any
) -> Tensor:
    if 0 in tensor.shape:
        warnings.warn("a tensor with no elements has nothing to initialize", stacklevel=3)
        return tensor
    _require_axes(tensor, 2)
    mode = choice("mode", mode, ("fan_in", "fan_out"))
    gain = calculate_gain(nonlinearity, a)
    gain = _per_part(tensor, gain) if form is xinit.kaiming_uniform_ else gain
    return _fill(form, tensor, gain=gain, mode=mode, rng=rng)


def _per_part(tensor: Tensor, gain: float) -> float:
    """PyTorch gives each part of a complex uniform the whole variance, where xinit gives it half."""
    return gain * math.sqrt(2) if tensor.is_complex() else gain


def _require_axes(tensor: Tensor, least: int, most: float = math.inf) -> None:
    if not least <= tensor.ndim <= most:
        wanted = least if least == most else f"at least {least}" if most == math.inf else f"{least} to {most}"
        raise ValueError(
            f"this initializer needs a tensor with {wanted} dimensions, got shape {tuple(tensor.shape)}"
        )


def _fill(form: Callable[..., Any], tensor: Tensor, *args: Any, **params: Any) -> Tensor:
    """Call `form`, and raise what PyTorch's kernels would for a bad value or dtype."""
    if torch.compiler.is_compiling():
        form = torch.compiler.disable(form)
    try:
        return form(tensor, *args, **params)
    except ValueError as error:
        raise RuntimeError(str(error)) from None
    except TypeError as error:
        if isinstance(tensor, Tensor) and not (tensor.is_floating_point() or tensor.is_complex()):
            raise NotImplementedError(str(error)) from None
        raise
