# Generated: python tools/write_stub.py > src/xinit/__init__.pyi
from collections.abc import Sequence
from typing import Any, Protocol, TypeVar, overload

from numpy.typing import NDArray

from xinit import jax as jax, keras as keras, torch as torch
from xinit._api.gain import Gain
from xinit._api.schemes import Family, Mode
from xinit._rng.key import NumPyRng, Rng
from xinit._api.gain import calculate_gain as calculate_gain
from xinit._api.schemes import xavier_bound as xavier_bound
from xinit._check.stack import calibrate as calibrate
from xinit._check.stack import check as check
from xinit._models.parameter import Parameter as Parameter
from xinit._models.rules import Rules as Rules
from xinit._models.rules import default as default
from xinit._models.rules import keep as keep
from xinit._models.rules import per_parameter as per_parameter
from xinit._models.rules import where as where
from xinit._models.tree import describe_tree as describe_tree
from xinit._models.tree import init_tree as init_tree
from xinit._rng.key import Key as Key
from xinit._spec.axes import fans as fans
from xinit._spec.layout import Layout as Layout
from xinit._spec.shard import Shard as Shard

__version__: str

class _Indexable(Protocol):
    @property
    def dtype(self) -> Any: ...
    def __getitem__(self, index: Any, /) -> Any: ...

_Array = TypeVar("_Array", bound=_Indexable)

@overload
def xavier_uniform(x: _Array, gain: Gain = 1.0, *, rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: None = None, dtype: None = None, device: Any = None) -> _Array:
    """Draw from U(-a, a) with ``a = gain * sqrt(6 / (fan_in + fan_out))`` (Glorot and Bengio, 2010)."""
@overload
def xavier_uniform(x: Sequence[int], gain: Gain = 1.0, *, rng: NumPyRng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: None = None, dtype: Any = None, device: Any = None) -> NDArray[Any]: ...
@overload
def xavier_uniform(x: Any, gain: Gain = 1.0, *, rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: Any = None, dtype: Any = None, device: Any = None) -> Any: ...

def xavier_uniform_(x: _Array, gain: Gain = 1.0, *, rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None) -> _Array:
    """Draw from U(-a, a) with ``a = gain * sqrt(6 / (fan_in + fan_out))`` (Glorot and Bengio, 2010)."""

@overload
def xavier_normal(x: _Array, gain: Gain = 1.0, *, rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: None = None, dtype: None = None, device: Any = None) -> _Array:
    """Draw from an uncut normal with ``std = gain * sqrt(2 / (fan_in + fan_out))``."""
@overload
def xavier_normal(x: Sequence[int], gain: Gain = 1.0, *, rng: NumPyRng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: None = None, dtype: Any = None, device: Any = None) -> NDArray[Any]: ...
@overload
def xavier_normal(x: Any, gain: Gain = 1.0, *, rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: Any = None, dtype: Any = None, device: Any = None) -> Any: ...

def xavier_normal_(x: _Array, gain: Gain = 1.0, *, rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None) -> _Array:
    """Draw from an uncut normal with ``std = gain * sqrt(2 / (fan_in + fan_out))``."""

@overload
def kaiming_uniform(x: _Array, *, gain: Gain = 'relu', mode: Mode = 'fan_in', rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: None = None, dtype: None = None, device: Any = None) -> _Array:
    """Draw from U(-a, a) with ``a = gain * sqrt(3 / fan)`` (He et al., 2015)."""
@overload
def kaiming_uniform(x: Sequence[int], *, gain: Gain = 'relu', mode: Mode = 'fan_in', rng: NumPyRng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: None = None, dtype: Any = None, device: Any = None) -> NDArray[Any]: ...
@overload
def kaiming_uniform(x: Any, *, gain: Gain = 'relu', mode: Mode = 'fan_in', rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: Any = None, dtype: Any = None, device: Any = None) -> Any: ...

def kaiming_uniform_(x: _Array, *, gain: Gain = 'relu', mode: Mode = 'fan_in', rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None) -> _Array:
    """Draw from U(-a, a) with ``a = gain * sqrt(3 / fan)`` (He et al., 2015)."""

@overload
def kaiming_normal(x: _Array, *, gain: Gain = 'relu', mode: Mode = 'fan_in', rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: None = None, dtype: None = None, device: Any = None) -> _Array:
    """Draw from an uncut normal with ``std = gain / sqrt(fan)``."""
@overload
def kaiming_normal(x: Sequence[int], *, gain: Gain = 'relu', mode: Mode = 'fan_in', rng: NumPyRng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: None = None, dtype: Any = None, device: Any = None) -> NDArray[Any]: ...
@overload
def kaiming_normal(x: Any, *, gain: Gain = 'relu', mode: Mode = 'fan_in', rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: Any = None, dtype: Any = None, device: Any = None) -> Any: ...

def kaiming_normal_(x: _Array, *, gain: Gain = 'relu', mode: Mode = 'fan_in', rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None) -> _Array:
    """Draw from an uncut normal with ``std = gain / sqrt(fan)``."""

@overload
def lecun_uniform(x: _Array, gain: Gain = 1.0, *, rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: None = None, dtype: None = None, device: Any = None) -> _Array:
    """Draw from U(-a, a) with ``a = gain * sqrt(3 / fan_in)``."""
@overload
def lecun_uniform(x: Sequence[int], gain: Gain = 1.0, *, rng: NumPyRng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: None = None, dtype: Any = None, device: Any = None) -> NDArray[Any]: ...
@overload
def lecun_uniform(x: Any, gain: Gain = 1.0, *, rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: Any = None, dtype: Any = None, device: Any = None) -> Any: ...

def lecun_uniform_(x: _Array, gain: Gain = 1.0, *, rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None) -> _Array:
    """Draw from U(-a, a) with ``a = gain * sqrt(3 / fan_in)``."""

@overload
def lecun_normal(x: _Array, gain: Gain = 1.0, *, rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: None = None, dtype: None = None, device: Any = None) -> _Array:
    """Draw from an uncut normal with ``std = gain / sqrt(fan_in)``."""
@overload
def lecun_normal(x: Sequence[int], gain: Gain = 1.0, *, rng: NumPyRng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: None = None, dtype: Any = None, device: Any = None) -> NDArray[Any]: ...
@overload
def lecun_normal(x: Any, gain: Gain = 1.0, *, rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: Any = None, dtype: Any = None, device: Any = None) -> Any: ...

def lecun_normal_(x: _Array, gain: Gain = 1.0, *, rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None) -> _Array:
    """Draw from an uncut normal with ``std = gain / sqrt(fan_in)``."""

@overload
def variance_scaling(x: _Array, scale: float = 1.0, mode: Mode = 'fan_in', distribution: Family = 'normal', *, rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: None = None, dtype: None = None, device: Any = None) -> _Array:
    """Draw with mean zero and variance ``scale / fan``."""
@overload
def variance_scaling(x: Sequence[int], scale: float = 1.0, mode: Mode = 'fan_in', distribution: Family = 'normal', *, rng: NumPyRng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: None = None, dtype: Any = None, device: Any = None) -> NDArray[Any]: ...
@overload
def variance_scaling(x: Any, scale: float = 1.0, mode: Mode = 'fan_in', distribution: Family = 'normal', *, rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: Any = None, dtype: Any = None, device: Any = None) -> Any: ...

def variance_scaling_(x: _Array, scale: float = 1.0, mode: Mode = 'fan_in', distribution: Family = 'normal', *, rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None) -> _Array:
    """Draw with mean zero and variance ``scale / fan``."""

@overload
def uniform(x: _Array, low: float = 0.0, high: float = 1.0, *, rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: None = None, dtype: None = None, device: Any = None) -> _Array:
    """Draw from [low, high), which holds after rounding and for each part of a complex weight."""
@overload
def uniform(x: Sequence[int], low: float = 0.0, high: float = 1.0, *, rng: NumPyRng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: None = None, dtype: Any = None, device: Any = None) -> NDArray[Any]: ...
@overload
def uniform(x: Any, low: float = 0.0, high: float = 1.0, *, rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: Any = None, dtype: Any = None, device: Any = None) -> Any: ...

def uniform_(x: _Array, low: float = 0.0, high: float = 1.0, *, rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None) -> _Array:
    """Draw from [low, high), which holds after rounding and for each part of a complex weight."""

@overload
def normal(x: _Array, mean: float = 0.0, std: float = 1.0, *, rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: None = None, dtype: None = None, device: Any = None) -> _Array:
    """Draw from a normal. Each part of a complex weight has this mean and half the variance."""
@overload
def normal(x: Sequence[int], mean: float = 0.0, std: float = 1.0, *, rng: NumPyRng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: None = None, dtype: Any = None, device: Any = None) -> NDArray[Any]: ...
@overload
def normal(x: Any, mean: float = 0.0, std: float = 1.0, *, rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: Any = None, dtype: Any = None, device: Any = None) -> Any: ...

def normal_(x: _Array, mean: float = 0.0, std: float = 1.0, *, rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None) -> _Array:
    """Draw from a normal. Each part of a complex weight has this mean and half the variance."""

@overload
def truncated_normal(x: _Array, mean: float = 0.0, std: float = 1.0, *, sigmas: Sequence[float] = (-2.0, 2.0), rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: None = None, dtype: None = None, device: Any = None) -> _Array:
    """Draw from a normal cut to ``mean + std * sigmas``. `std` is that of the normal before the cut."""
@overload
def truncated_normal(x: Sequence[int], mean: float = 0.0, std: float = 1.0, *, sigmas: Sequence[float] = (-2.0, 2.0), rng: NumPyRng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: None = None, dtype: Any = None, device: Any = None) -> NDArray[Any]: ...
@overload
def truncated_normal(x: Any, mean: float = 0.0, std: float = 1.0, *, sigmas: Sequence[float] = (-2.0, 2.0), rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: Any = None, dtype: Any = None, device: Any = None) -> Any: ...

def truncated_normal_(x: _Array, mean: float = 0.0, std: float = 1.0, *, sigmas: Sequence[float] = (-2.0, 2.0), rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None) -> _Array:
    """Draw from a normal cut to ``mean + std * sigmas``. `std` is that of the normal before the cut."""

@overload
def orthogonal(x: _Array, gain: Gain = 1.0, *, rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: None = None, dtype: None = None, device: Any = None) -> _Array:
    """Draw a Haar-random orthogonal matrix for each layer, and multiply by `gain`."""
@overload
def orthogonal(x: Sequence[int], gain: Gain = 1.0, *, rng: NumPyRng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: None = None, dtype: Any = None, device: Any = None) -> NDArray[Any]: ...
@overload
def orthogonal(x: Any, gain: Gain = 1.0, *, rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: Any = None, dtype: Any = None, device: Any = None) -> Any: ...

def orthogonal_(x: _Array, gain: Gain = 1.0, *, rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None) -> _Array:
    """Draw a Haar-random orthogonal matrix for each layer, and multiply by `gain`."""

@overload
def delta_orthogonal(x: _Array, gain: Gain = 1.0, *, rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: None = None, dtype: None = None, device: Any = None) -> _Array:
    """Put an orthogonal matrix at a kernel's center and zeros around it (Xiao et al., 2018)."""
@overload
def delta_orthogonal(x: Sequence[int], gain: Gain = 1.0, *, rng: NumPyRng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: None = None, dtype: Any = None, device: Any = None) -> NDArray[Any]: ...
@overload
def delta_orthogonal(x: Any, gain: Gain = 1.0, *, rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: Any = None, dtype: Any = None, device: Any = None) -> Any: ...

def delta_orthogonal_(x: _Array, gain: Gain = 1.0, *, rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None) -> _Array:
    """Put an orthogonal matrix at a kernel's center and zeros around it (Xiao et al., 2018)."""

@overload
def identity(x: _Array, gain: Gain = 1.0, *, rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: None = None, dtype: None = None, device: Any = None) -> _Array:
    """Pass each input to the output of the same number: an eye matrix, or a Dirac kernel."""
@overload
def identity(x: Sequence[int], gain: Gain = 1.0, *, rng: NumPyRng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: None = None, dtype: Any = None, device: Any = None) -> NDArray[Any]: ...
@overload
def identity(x: Any, gain: Gain = 1.0, *, rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: Any = None, dtype: Any = None, device: Any = None) -> Any: ...

def identity_(x: _Array, gain: Gain = 1.0, *, rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None) -> _Array:
    """Pass each input to the output of the same number: an eye matrix, or a Dirac kernel."""

@overload
def sparse(x: _Array, sparsity: float, std: float = 0.01, *, rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: None = None, dtype: None = None, device: Any = None) -> _Array:
    """Draw from a normal, then zero exactly ``ceil(sparsity * outputs)`` of each input's weights."""
@overload
def sparse(x: Sequence[int], sparsity: float, std: float = 0.01, *, rng: NumPyRng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: None = None, dtype: Any = None, device: Any = None) -> NDArray[Any]: ...
@overload
def sparse(x: Any, sparsity: float, std: float = 0.01, *, rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: Any = None, dtype: Any = None, device: Any = None) -> Any: ...

def sparse_(x: _Array, sparsity: float, std: float = 0.01, *, rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None) -> _Array:
    """Draw from a normal, then zero exactly ``ceil(sparsity * outputs)`` of each input's weights."""

@overload
def constant(x: _Array, value: complex, *, rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: None = None, dtype: None = None, device: Any = None) -> _Array:
    """Set every element to `value`."""
@overload
def constant(x: Sequence[int], value: complex, *, rng: NumPyRng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: None = None, dtype: Any = None, device: Any = None) -> NDArray[Any]: ...
@overload
def constant(x: Any, value: complex, *, rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: Any = None, dtype: Any = None, device: Any = None) -> Any: ...

def constant_(x: _Array, value: complex, *, rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None) -> _Array:
    """Set every element to `value`."""

@overload
def zeros(x: _Array, *, rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: None = None, dtype: None = None, device: Any = None) -> _Array:
    """Set every element to zero."""
@overload
def zeros(x: Sequence[int], *, rng: NumPyRng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: None = None, dtype: Any = None, device: Any = None) -> NDArray[Any]: ...
@overload
def zeros(x: Any, *, rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: Any = None, dtype: Any = None, device: Any = None) -> Any: ...

def zeros_(x: _Array, *, rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None) -> _Array:
    """Set every element to zero."""

@overload
def ones(x: _Array, *, rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: None = None, dtype: None = None, device: Any = None) -> _Array:
    """Set every element to one."""
@overload
def ones(x: Sequence[int], *, rng: NumPyRng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: None = None, dtype: Any = None, device: Any = None) -> NDArray[Any]: ...
@overload
def ones(x: Any, *, rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None, xp: Any = None, dtype: Any = None, device: Any = None) -> Any: ...

def ones_(x: _Array, *, rng: Rng = None, layout: str | Layout | None = None, shard: Shard | None = None) -> _Array:
    """Set every element to one."""
