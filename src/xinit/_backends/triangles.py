"""How each library multiplies out reflections: its triangular solve, and the block that suits it."""

import math
from functools import partial
from typing import Any

import numpy as np

from xinit._kernels.reflections import Solve, solve_by_products
from xinit._plans.primitives import Builder
from xinit._spec.libraries import library_of_namespace

# On an accelerator one block is fastest, since each operation has a launch or a tuning to pay for.
# The limit bounds the temporaries and the surplus arithmetic.
ACCELERATOR_BLOCK = 4096


def block_and_solve(builder: Builder, columns: int) -> tuple[int, Solve]:
    match library_of_namespace(builder.xp):
        case "numpy":  # wider blocks have faster products, and dearer inverses
            return 64 if columns < 768 else 128, _solve_numpy
        case "torch":
            return ACCELERATOR_BLOCK, _solve_torch
        case "cupy":
            return ACCELERATOR_BLOCK, _solve_cupy
        case "jax":
            return _jax_block(columns), _solve_jax
        case _:
            return 64, partial(solve_by_products, builder)


def _solve_numpy(triangle: Any, right: Any) -> Any:
    return np.linalg.inv(triangle) @ right


def _solve_torch(triangle: Any, right: Any) -> Any:
    import torch

    return torch.linalg.solve_triangular(triangle, right, upper=True)


def _solve_cupy(triangle: Any, right: Any) -> Any:
    from cupyx.scipy.linalg import solve_triangular

    if len(triangle) == 1:  # cuBLAS's batched solve is meant for small matrices
        return solve_triangular(triangle[0], right[0])[None]
    return solve_triangular(triangle, right)


def _solve_jax(triangle: Any, right: Any) -> Any:
    import jax

    return jax.lax.linalg.triangular_solve(triangle, right, left_side=True, lower=False)


def _jax_block(columns: int) -> int:
    import jax

    if jax.default_backend() != "cpu":
        return ACCELERATOR_BLOCK
    # Each further block saves arithmetic and takes longer to compile.
    blocks = 1 if columns < 1000 else 2 if columns < 4000 else 4
    return math.ceil(columns / blocks)
