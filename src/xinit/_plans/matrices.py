"""A weight seen as a stack of (outputs, inputs) matrices, one for each layer that it holds."""

import math
from collections.abc import Callable
from typing import Any

from xinit._spec.axes import Axes, Groups
from xinit._spec.shard import Box


def map_matrices(
    xp: Any,
    axes: Axes,
    box: Box,
    coupled: list[int],
    source: Callable[[Box], Any],
    transform: Callable[[Any], Any],
) -> Any:
    """Return `box` of the weight whose matrices are those of `source`, transformed.

    `transform` sees the whole of each `coupled` axis, and only the groups that `box` touches.
    """
    results = []
    for groups in axes.groups:
        part = box.cut(axes.grouped, groups.start, groups.stop)
        if part.size:
            cover, count = _cover(axes, groups, part, coupled)
            x = _transform_matrices(xp, axes, source(cover), count, transform)
            results.append(x[part.index_in(cover)])
    return results[0] if len(results) == 1 else xp.concat(results, axis=axes.grouped)


def _cover(axes: Axes, groups: Groups, part: Box, coupled: list[int]) -> tuple[Box, int]:
    """Widen `part` to all that it depends on. Also return into how many groups to split the result."""
    cover = part
    for axis in coupled:
        cover = cover.along(axis, 0, axes.shape[axis])
    if axes.grouped not in coupled:
        return cover, 1
    start = part.offset[axes.grouped]
    stop = start + part.shape[axes.grouped]
    start -= (start - groups.start) % groups.size
    count = math.ceil((stop - start) / groups.size)
    return cover.along(axes.grouped, start, start + count * groups.size), count


def _transform_matrices(xp: Any, axes: Axes, x: Any, count: int, transform: Callable[[Any], Any]) -> Any:
    shape, grouped = x.shape, axes.grouped
    # Splitting the grouped axis into (count, size) makes the groups one more stack axis.
    split = axes._replace(
        shape=(*shape[:grouped], count, shape[grouped] // count, *shape[grouped + 1 :]),
        roles=axes.roles[:grouped] + "b" + axes.roles[grouped:],
    )
    order = (*split.having("b"), *split.having("o"), *split.having("ir"))
    undo_order = tuple(order.index(axis) for axis in range(len(order)))

    x = xp.permute_dims(xp.reshape(x, split.shape), order)
    matrices = xp.reshape(x, (-1, split.size_of("o"), split.size_of("ir")))
    x = xp.reshape(transform(matrices), x.shape)
    return xp.reshape(xp.permute_dims(x, undo_order), shape)
