"""The supported dtypes, described without reference to an array library."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np


class DType(NamedTuple):
    """A floating-point format. The figures of a complex one are those of each part."""

    name: str
    precision: int  # significant bits
    max_exponent: int
    part: str  # the dtype of one real number
    working: str  # the dtype in which that number is computed

    @property
    def is_complex(self) -> bool:
        return self.name != self.part

    @property
    def itemsize(self) -> int:
        """The bytes in one real number."""
        return int(self.part[-2:]) // 8

    @property
    def wide(self) -> "DType":
        """This dtype, or float32 in place of a 16-bit one."""
        return self if self.is_complex else DTYPES[self.working]

    @property
    def double(self) -> "DType":
        return DTYPES["complex128" if self.is_complex else "float64"]

    @property
    def max(self) -> float:
        return math.ldexp(2 - 2.0 ** (1 - self.precision), self.max_exponent)

    @property
    def tiny(self) -> float:
        """The smallest magnitude on every backend: XLA and CUDA flush float32 and float64 subnormals."""
        return 2.0**-24 if self.name == "float16" else 2.0 ** (1 - self.max_exponent)

    def round(self, value: float, rounding: Callable[[float], int] = round) -> float:
        """Round to this format: to nearest even, or with `math.floor` or `math.ceil`."""
        if not math.isfinite(value):
            return value
        # The spacing is kept as its exponent, since a process may flush the number itself to zero.
        exponent = math.frexp(value)[1] - self.precision
        if self.name == "float16" or abs(value) < self.tiny:
            exponent = max(exponent, math.frexp(self.tiny)[1] - 1)
        return math.ldexp(rounding(math.ldexp(value, -exponent)), exponent)

    def require_room(self, magnitude: float) -> None:
        """Raise unless values up to `magnitude` fit."""
        if not magnitude <= self.max:
            raise ValueError(
                f"values up to {magnitude:.4g} overflow {self.name}, whose largest is {self.max:.4g}; "
                "use a smaller scale or a wider dtype"
            )


DTYPES = {
    dtype.name: dtype
    for dtype in (
        DType("float16", 11, 15, "float16", "float32"),
        DType("bfloat16", 8, 127, "bfloat16", "float32"),
        DType("float32", 24, 127, "float32", "float32"),
        DType("float64", 53, 1023, "float64", "float64"),
        DType("complex64", 24, 127, "float32", "float32"),
        DType("complex128", 53, 1023, "float64", "float64"),
    )
}
FLOAT32 = DTYPES["float32"]


def dtype_name(dtype: Any) -> str:
    """Name a dtype of any library. Those that NumPy does not know print as `library.name`."""
    with suppress(TypeError):
        return str(np.dtype(dtype).name)
    return str(dtype).rpartition(".")[2].lower()


def is_floating(x: Any) -> bool:
    """Say whether an array has a real or complex floating-point dtype, supported or not."""
    return any(kind in dtype_name(x.dtype) for kind in ("float", "complex"))


def as_dtype(dtype: Any) -> DType:
    """Look up a dtype, a scalar type or a name."""
    kind: type = type(dtype)
    return _as_dtype(kind, dtype)


@cache
def _as_dtype(kind: type, dtype: Any) -> DType:
    # `kind` keeps the cache from comparing dtypes of different libraries, which some warn about.
    name = dtype_name(dtype)
    if name not in DTYPES:
        raise TypeError(f"cannot initialize dtype {name}; use a floating-point dtype: {', '.join(DTYPES)}")
    return DTYPES[name]
