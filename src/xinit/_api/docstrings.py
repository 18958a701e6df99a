"""What `help` says of an initializer: its scheme's docstring, and then every argument."""

import inspect
from collections.abc import Callable
from typing import Any

_ARGUMENTS = {
    "gain": 'A factor on the standard deviation: a number, an activation\'s name such as ``"relu"``,\n'
    "or the activation itself. See `calculate_gain`.",
    "scale": "The variance times the fan.",
    "mode": "The fan to divide by: ``fan_in``, ``fan_out``, their mean ``fan_avg``, or their\n"
    "geometric mean ``fan_geo_avg``.",
    "distribution": "``uniform``, ``normal``, or ``truncated_normal``, which is cut at 2σ and widened\n"
    "to keep the variance.",
    "low": "The lower bound, which is included.",
    "high": "The upper bound, which is excluded.",
    "mean": "The mean of the normal, before any cut.",
    "std": "The standard deviation of the normal, before any cut.",
    "sigmas": "The two ends of the cut, in standard deviations from the mean. Either may be infinite.",
    "sparsity": "The share of zeros, from 0 to 1.",
    "value": "The number to store.",
    "rng": "A seed (an int or a list of ints), an `xinit.Key`, a JAX key, or a NumPy, CuPy or PyTorch\n"
    "generator. A seed or a key gives the same values on every call. None uses PyTorch's or CuPy's\n"
    "global generator for their arrays, is an error for JAX, and otherwise takes fresh entropy.",
    "layout": 'What each axis means, as an `xinit.Layout` or its letters: ``"oi"`` for (outputs, inputs),\n'
    '``"hwio"`` for a Flax convolution. A PyTorch tensor is ``"oi..."`` by default. Other arrays\n'
    "need one only if the scale depends on it.",
    "shard": "An `xinit.Shard`, if `x` is a piece of a larger weight.",
    "xp": "The result's library, such as ``torch`` or ``jax.numpy``. By default that of `x`, or for a\n"
    "shape that of `rng`.",
    "dtype": "The result's dtype, or its name. By default that of `x`, or for a shape float32.",
    "device": "The result's device, or for JAX its sharding. By default that of `x`.",
}
_TEMPLATE = "A shape, or an array or ``jax.ShapeDtypeStruct`` to take after. Its values are never read."


def docstring(scheme: Callable[..., Any], signature: inspect.Signature, *, in_place: bool) -> str:
    texts = _ARGUMENTS | {"x": "The array to fill." if in_place else _TEMPLATE}
    lines = [str(inspect.getdoc(scheme)), ""]
    lines += ["Fills `x` in place and returns it." if in_place else "Returns a new array.", ""]
    lines += ["Parameters", "----------"]
    for name in signature.parameters:
        lines += [name, *(f"    {line}" for line in texts[name].splitlines())]
    return "\n".join(lines)
