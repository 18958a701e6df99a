"""A weight seen as a stack of (outputs, inputs) matrices, one for each layer that it holds."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from xinit._layout import Axes
from xinit._shard import Box

if TYPE_CHECKING:
    from xinit._backends.portable import Backend


def map_matrices(
    backend: Backend,
    axes: Axes,
    box: Box,
    coupled: list[int],
    source: Callable[[Box], Any],
    transform: Callable[[Any], Any],
) -> Any:
    """Return `box` of the weight whose matrices are those of `source`, transformed.

    `transform` sees the whole of each `coupled` axis, and only the groups that `box` touches.
    """
    xp, grouped = backend.xp, axes.grouped
    # Splitting the grouped axis into (count, size) makes the groups one more stack axis.
    roles = axes.roles[:grouped] + "b" + axes.roles[grouped:]
    stack, outputs, inputs = (
        [n for n, role in enumerate(roles) if role in side] for side in ("b", "o", "ir")
    )
    order = (*stack, *outputs, *inputs)

    results = []
    for start, stop, size in axes.groups:
        part = cover = box.cut(grouped, start, stop)
        if not part.size:
            continue
        for axis in coupled:
            cover = cover.along(axis, 0, axes.shape[axis])
        count = 1
        if grouped in coupled:
            first = part.offset[grouped] - (part.offset[grouped] - start) % size
            count = math.ceil((part.offset[grouped] + part.shape[grouped] - first) / size)
            cover = cover.along(grouped, first, first + count * size)
        split = (*cover.shape[:grouped], count, cover.shape[grouped] // count, *cover.shape[grouped + 1 :])

        x = xp.permute_dims(xp.reshape(source(cover), split), order)
        sides = (math.prod(split[axis] for axis in side) for side in (outputs, inputs))
        x = xp.reshape(transform(xp.reshape(x, (-1, *sides))), x.shape)
        x = xp.reshape(xp.permute_dims(x, tuple(map(order.index, range(len(order))))), cover.shape)
        results.append(x[part.index_in(cover)])
    return results[0] if len(results) == 1 else xp.concat(results, axis=grouped)
