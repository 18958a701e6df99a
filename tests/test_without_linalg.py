"""Orthogonal matrices, computed in a namespace that lacks the optional `linalg` extension."""

import warnings

import array_api_strict as strict
import numpy as np
import pytest

import xinit
from xinit._backends.standard import StandardWriter

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "onnxruntime is not installed")
    import ndonnx


@pytest.mark.parametrize(("xp", "dtype"), [(strict, "float32"), (strict, "complex128"), (ndonnx, "float32")])
def test_orthogonal_needs_no_linalg_extension(xp, dtype):
    gaussians, expected = (
        form((2, 150, 70), layout="boi", rng=7, dtype=dtype) for form in (xinit.normal, xinit.orthogonal)
    )
    with strict.ArrayAPIStrictFlags(enabled_extensions=()):
        x = StandardWriter(xp).orthonormalize(xp.asarray(gaussians))
    np.testing.assert_allclose(x.unwrap_numpy() if xp is ndonnx else np.from_dlpack(x), expected, atol=1e-5)
