"""Multiplies out the reflections that make an orthogonal matrix, in blocks that act as matrix products."""

from collections.abc import Callable
from typing import Any

from xinit._plans.primitives import Builder

Solve = Callable[[Any, Any], Any]  # (stack of upper triangles S, stack of matrices B) -> inv(S) @ B


def stewart(builder: Builder, gaussians: Any, block: int, solve: Solve) -> Any:
    """Turn a stack of tall Gaussian matrices into ones with orthonormal columns, `block` columns at a time.

    In a QR factorization each Householder reflection comes from a fresh Gaussian vector, so the
    factorization can be skipped (Stewart, 1980).
    """
    xp, columns = builder.xp, gaussians.shape[2]
    is_complex = xp.isdtype(gaussians.dtype, "complex floating")

    def adjoint(x: Any) -> Any:
        return xp.conj(x).mT if is_complex else x.mT

    q: Any = None  # the product of the later reflections, which touch only a bottom right corner
    for start in reversed(range(0, columns, block)):
        width = min(block, columns - start)
        eye = xp.eye(width, dtype=gaussians.dtype, device=builder.device)
        corner = (slice(None), slice(width), slice(width))
        panel = gaussians[:, start:, start : start + width]
        vectors = xp.tril(panel[corner])
        if panel.shape[1] > width:
            vectors = xp.concat([vectors, panel[:, width:, :]], axis=1)
        gram = adjoint(vectors) @ vectors
        pivots, squares = (xp.sum(eye * x, axis=1, keepdims=True) for x in (vectors[corner], gram))
        phases = pivots / xp.abs(pivots)
        shifts = phases * xp.sqrt(xp.abs(squares))

        # Once the shifts are on V's diagonal, the block's reflections multiply to I - V inv(S) V*.
        # S is the upper triangle of V*V with its diagonal halved, which comes to this.
        triangle = xp.triu(gram + adjoint(vectors[corner]) * shifts)
        vectors = builder.add_at(vectors, corner, eye * shifts)

        # Apply them to the matrix that has -phases and then q along its diagonal.
        overlaps = adjoint(vectors[corner]) * -phases
        if q is not None:
            overlaps = xp.concat([overlaps, adjoint(vectors[:, width:, :]) @ q], axis=2)
        product = builder.add_at(vectors @ solve(-triangle, overlaps), corner, eye * -phases)
        if q is not None:
            product = builder.add_at(product, (slice(None), slice(width, None), slice(width, None)), q)
        q = product
    return q


def solve_by_products(builder: Builder, triangle: Any, right: Any) -> Any:
    """A `Solve` that needs no `linalg`. It inverts ever larger blocks of the diagonal, two into one."""
    xp, size = builder.xp, triangle.shape[1]
    eye = xp.eye(size, dtype=triangle.dtype, device=builder.device)
    places = xp.arange(size, dtype=xp.int32, device=builder.device)
    differences = places[:, None] ^ places
    inverse = eye / xp.sum(eye * triangle, axis=1, keepdims=True)
    for level in range((size - 1).bit_length()):
        links = builder.keep_where(differences >> level == 1, triangle)
        inverse = inverse - inverse @ links @ inverse
    return inverse @ right
