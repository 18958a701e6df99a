"""Recognizes two well-known chains of operations as the single draw that each of them is.

Replayed as written they would be right, but slow, and could not run on a shard.
"""

import math
from typing import Any

from xinit._api import schemes
from xinit.torch._drop_ins import sigmas_of
from xinit.torch._record.history import Call, Fill, Note, draw_note


def shortened(note: Note) -> Note:
    """Return one draw in place of `note` if it ends such a chain, or else `note`."""
    if isinstance(note, Call) and note.name in ("clamp_", "mul_") and not note.kwargs:
        return _truncated_normal(note) or _orthogonal(note) or note
    return note


def _truncated_normal(clamp: Call) -> Fill | None:
    """timm's `trunc_normal_` sends a uniform through the inverse error function."""
    chain = _chain(clamp, "uniform_", "erfinv_", "mul_", "add_", "clamp_")
    if chain is None or any(note.written != clamp.written for note in chain):
        return None
    uniform, _, multiply, add, _ = chain
    numbers = (*multiply.args[1:], *add.args[1:], *clamp.args[1:])
    if add.kwargs or len(numbers) != 4 or not all(isinstance(number, int | float) for number in numbers):
        return None
    factor, mean, low, high = numbers
    if factor <= 0 or low >= high:
        return None
    ends = [math.erf((bound - mean) / factor) for bound in (low, high)]
    if math.dist(ends, (*uniform.args, *(0, 1)[len(uniform.args) :])) > 1e-12:
        return None
    std = float(f"{factor / math.sqrt(2):.15g}")  # the number that the author wrote
    sigmas = sigmas_of(mean, std, low, high)
    return draw_note(
        "truncated_normal", schemes.truncated_normal, clamp.written[0], mean=mean, std=std, sigmas=sigmas
    )


def _orthogonal(multiply: Call) -> Fill | None:
    """PyTorch's `orthogonal_` factors a Gaussian matrix, and multiplies Q by the signs of R's diagonal."""
    signs = multiply.needs[-1] if len(multiply.needs) == 2 else multiply
    chain = _chain(signs, "normal_", "linalg_qr", "diagonal_copy", "sign")
    if chain is None:
        return None
    gaussian, qr, diagonal, _ = chain
    q, r = qr.results
    is_standard = gaussian.args in ((), (0,), (0, 1)) and q.shape == qr.args[0].shape and len(q.shape) == 2
    if (
        not is_standard
        or multiply.args != (q, *signs.written)
        or diagonal.args != (r,)
        or multiply.needs[0] is not qr
    ):
        return None
    if gaussian.written[0].shape != q.shape:  # a wide matrix is factored as its transpose
        q = q._replace(shape=q.shape[::-1], stride=q.stride[::-1])
    return draw_note("orthogonal", schemes.orthogonal, q)


def _chain(last: Note, *names: str) -> list[Any] | None:
    """Return the notes that lead to `last`, if each needs only the one before it and the first is a draw."""
    chain = [last]
    while len(chain) < len(names) and len(chain[0].needs) == 1:
        chain.insert(0, chain[0].needs[0])
    is_fresh_draw = isinstance(chain[0], Fill) and chain[0].key is None
    return chain if is_fresh_draw and tuple(note.name for note in chain) == names else None
