"""The check that an array's elements can be written one by one."""

from collections.abc import Sequence


def require_distinct_elements(shape: Sequence[int], strides: Sequence[int], itemsize: int) -> int:
    """Return how much memory a strided array spans. Raise if two of its elements may share any."""
    reach = itemsize
    for stride, size in sorted(zip(map(abs, strides), shape, strict=True)):
        if size > 1 and stride < reach and 0 not in shape:
            raise ValueError(
                "the array is broadcast or overlapping, so its elements share memory; "
                "fill a copy, or use the form without the underscore"
            )
        reach += (size - 1) * stride
    return reach
