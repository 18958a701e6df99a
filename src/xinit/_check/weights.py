"""Finds faults in the stored arrays themselves: garbage, and repeated random numbers."""

import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from array_api_compat import array_namespace
from numpy.typing import NDArray

from xinit._check.calls import Weight
from xinit._check.problem import Kind, Problem
from xinit._check.statistics import widened

HUGE = 1e12
NEARLY_ZERO = 1e-4  # as heads and branches may start
HEAD = 32  # how many of a weight's first values are compared
CORRELATION = 0.95  # independent heads reach this once in 10**16 pairs


class Contents(NamedTuple):
    weight: Weight
    low: float
    high: float
    heads: NDArray[np.float64]  # the first values as stored, and those of the first output

    @property
    def peak(self) -> float:
        return max(-self.low, self.high)


def read(weight: Weight) -> Contents:
    xp = array_namespace(weight.values)
    x = widened(weight.values)
    flat = xp.reshape(x, (-1,))
    heads = np.zeros((2, HEAD))
    if not weight.is_buffer and flat.shape[0] >= HEAD:
        heads[0] = _on_host(flat[:HEAD])
        # A kernel with its outputs last may have been drawn in PyTorch's axis order.
        if math.prod(x.shape[:-1]) >= HEAD:
            heads[1] = _on_host(xp.reshape(xp.moveaxis(x[..., :HEAD, 0], -1, 0), (-1,))[:HEAD])
    return Contents(weight, float(xp.min(flat)), float(xp.max(flat)), heads)


def garbage_problems(contents: list[Contents]) -> Iterator[Problem]:
    faults = [(found.weight.name, *fault) for found in contents if (fault := _garbage(found))]
    if faults:
        name, kind, what = faults[0]
        others = f" {len(faults) - 1} more arrays look wrong too." if faults[1:] else ""
        advice = "Initialize it: memory from empty() or to_empty() holds whatever was there before."
        yield Problem(kind, name, f"it holds {what}.{others} {advice}")


def duplicate_problems(contents: list[Contents]) -> Iterator[Problem]:
    heads = _random_directions(np.array([found.heads for found in contents]).reshape(-1, 2, HEAD))
    trainable = np.array([found.weight.trainable for found in contents])
    pairs = []
    for n in np.flatnonzero(heads.any(axis=(1, 2))):
        is_repeat = (np.einsum("wdv,dv->wd", heads[:n], heads[n]) > CORRELATION).any(axis=1)
        # A frozen copy of a trainable weight is deliberate, as in a target network.
        if (earlier := np.flatnonzero(is_repeat & (trainable[:n] == trainable[n]))).size:
            pairs.append((contents[n].weight.name, contents[earlier[0]].weight.name))
    if pairs:
        name, original = pairs[0]
        others = f", and {len(pairs) - 1} more weights repeat earlier ones" if pairs[1:] else ""
        advice = "Give each weight its own key, as in rng=key.fold(name), and initialize copied layers anew."
        yield Problem("duplicate", name, f"it repeats the numbers of {original}{others}. {advice}")


def symmetry_problems(contents: list[Contents], layers: set[str]) -> Iterator[Problem]:
    """Find a constant matrix, of a plain stack or in one of these layers."""
    for weight, low, high, _ in contents:
        is_matrix = sum(size > 1 for size in weight.values.shape) > 1
        is_in_layer = re.sub(r"\.(weight|kernel)$", "", weight.name) in layers
        is_constant = low == high and abs(low) > NEARLY_ZERO
        if is_constant and is_matrix and is_in_layer and weight.trainable and not weight.is_buffer:
            message = f"every value is {low:.3g}, so its units repeat each other. Draw it at random."
            yield Problem("duplicate", weight.name, message)
            return


def _garbage(found: Contents) -> tuple[Kind, str] | None:
    weight, low, high, _ = found
    is_mask = weight.is_buffer and low < 0 and high in (0, 1, low)
    extreme = 0 if is_mask else found.peak
    # A running minimum or maximum starts as a single infinity.
    if math.isnan(high) or (extreme == math.inf and math.prod(weight.values.shape) > 1):
        return "non-finite", "NaN or infinite values"
    if HUGE < extreme < math.inf:
        return "exploding", f"values as large as {extreme:.3g}"
    if 0 < found.peak < 1e-37:
        return "vanishing", f"no value larger than {found.peak:.3g}"
    if weight.is_buffer and low < 0 and re.search(r"(\b|_)var(iance)?$", weight.name):
        return "non-finite", "negative variances"
    return None


def _random_directions(heads: NDArray[np.float64]) -> NDArray[np.float64]:
    """Center each head and scale it to length 1. Zero those that follow a pattern, which may well repeat."""
    heads = np.where(np.abs(heads) < HUGE, heads, 0)
    turns = np.count_nonzero(np.diff(np.diff(heads) > 0), axis=-1)  # 20 ± 2.3 for random values
    distinct = np.count_nonzero(np.diff(np.sort(heads)), axis=-1)
    is_random = (abs(turns - 20) < 9) & (distinct > 0.7 * HEAD)
    centered = heads - heads.mean(axis=-1, keepdims=True)
    length = np.linalg.norm(centered, axis=-1, keepdims=True)
    return np.where(is_random[..., None], centered / np.maximum(length, 1e-300), 0)


def _on_host(x: Any) -> list[float]:
    return x.tolist() if hasattr(x, "tolist") else [float(x[n]) for n in range(x.shape[0])]
