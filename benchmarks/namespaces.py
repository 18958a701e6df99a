"""Array API libraries that have no backend of their own."""

from functools import partial

import array_api_strict as strict
import mlx.core as mx
import numpy as np

import xinit
from benchmarks.timing import compare


def namespaces():
    """`xinit.normal` beside the float32 normal of NumPy's `Generator`, in ns per element.

    "fill" is the library's own `ones_like`.
    """
    generator = np.random.default_rng(0)
    for shape in (1000, 1000), (4096, 4096):
        size, label = shape[0] * shape[1], "×".join(map(str, shape))
        numpy_new = partial(generator.standard_normal, shape, np.float32)
        numpy_in_place = partial(generator.standard_normal, dtype=np.float32, out=np.zeros(shape, np.float32))
        for name, xp in ("array-api-strict", strict), ("MLX", mx):
            x = xp.zeros(shape, dtype=xp.float32)
            new, in_place = (partial(finished, form, x, rng=0) for form in (xinit.normal, xinit.normal_))
            ones = partial(finished, xp.ones_like, x)
            yield compare(f"{name}, new, {label}", size, {"xinit": new, "NumPy": numpy_new, "fill": ones})
            yield compare(f"{name}, in place, {label}", size, {"xinit": in_place, "NumPy": numpy_in_place})


def finished(function, x, **options):
    result = function(x, **options)
    if isinstance(result, mx.array):  # which is lazy
        mx.eval(result)
