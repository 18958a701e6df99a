"""Haar-distributed orthogonal and unitary weights, written on the Array API."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

from xinit._plans import Plan
from xinit._plans.matrices import map_matrices
from xinit._plans.primitives import Builder
from xinit._spec.axes import Axes
from xinit._spec.shard import Box
from xinit._stream.distributions import normal
from xinit._stream.sampler import RawKey

_normal = cache(normal)


@dataclass(frozen=True)
class Orthogonal(Plan):
    axes: Axes
    gain: float

    @property
    def coupled(self) -> list[int]:
        return self.axes.having("ior")

    @property
    def stds(self) -> list[float]:
        taps = self.axes.size_of("r") or 1
        fans = map(self.axes.fans, self.axes.groups)
        return [self.gain / math.sqrt(max(fan_in, fan_out // taps, 1)) for fan_in, fan_out in fans]

    def build(self, builder: Builder, box: Box, key: RawKey) -> Any:
        xp, gaussian = builder.xp, _normal(builder.product_dtype(self.dtype), 0.0, 1.0)
        # A square matrix keeps its axis order, so that "oi" and "io" give the same values.
        outputs_first = self.axes.roles.lstrip("b").startswith("o")

        def orthogonalize(x: Any) -> Any:
            tall = outputs_first if x.shape[1] == x.shape[2] else x.shape[1] > x.shape[2]
            return stewart(builder, x, self.gain) if tall else stewart(builder, x.mT, self.gain).mT

        x = map_matrices(
            xp,
            self.axes,
            box,
            self.coupled,
            lambda cover: builder.draw(gaussian, cover, key),
            orthogonalize,
        )
        return xp.astype(x, builder.native(self.dtype), copy=False)


def stewart(builder: Builder, gaussians: Any, gain: float) -> Any:
    """Turn a stack of tall Gaussian matrices into ones with orthogonal columns of norm `gain`.

    In a QR factorization each Householder reflection comes from a fresh Gaussian vector, so the
    factorization can be skipped (Stewart, 1980). Blocks of reflections act as matrix products.
    """
    xp, (_, rows, columns) = builder.xp, gaussians.shape
    like = {"dtype": gaussians.dtype, "device": builder.device}
    is_complex = xp.isdtype(gaussians.dtype, "complex floating")

    def adjoint(x: Any) -> Any:
        return xp.conj(x).mT if is_complex else x.mT

    q: Any = None  # the product of the later reflections, which touch only a bottom right corner
    block = 64 if columns < 768 else 128  # wider blocks have faster products, and dearer inverses
    for start in reversed(range(0, columns, block)):
        width = min(block, columns - start)
        eye = xp.eye(width, **like)
        head = xp.tril(gaussians[:, start : start + width, start : start + width])
        tail = (
            gaussians[:, start + width :, start : start + width] if start + width < rows else head[:, :0, :]
        )
        tail_gram = adjoint(tail) @ tail
        pivots = xp.linalg.diagonal(head)
        phases = eye * (pivots / xp.abs(pivots))[:, None, :]
        head = head + phases * xp.sqrt(xp.abs(eye * (adjoint(head) @ head + tail_gram)))
        vectors = xp.concat([head, tail], axis=1)

        # The block's reflections multiply to I - V inv(S) V*, for this upper triangle S of V*V.
        gram = adjoint(head) @ head + tail_gram
        inverse = xp.linalg.inv(xp.triu(gram) - eye * gram / 2)
        overlaps = [adjoint(head) @ -phases] + ([] if q is None else [adjoint(tail) @ q])
        product = vectors @ (-inverse @ xp.concat(overlaps, axis=2))
        product = builder.add_at(product, (slice(None), slice(width), slice(width)), -phases)
        if q is not None:
            product = builder.add_at(product, (slice(None), slice(width, None), slice(width, None)), q)
        q = product
    return q if gain == 1 else q * gain
