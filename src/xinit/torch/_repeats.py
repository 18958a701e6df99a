"""The short way through a drop-in that has been called like this before, on an ordinary tensor."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_compiling

from xinit._api.forms import SCHEMES
from xinit._api.jobs import Job, prepare
from xinit._backends.torch import Torch
from xinit._rng.key import raw_key
from xinit._rng.seeds import seeded
from xinit._rng.torch import ADAPTER
from xinit._spec.implied import implied_layout
from xinit._upstream.torch import is_being_traced

_ORDINARY = (Tensor, torch.nn.Parameter)
_IMMUTABLE = frozenset({int, float, str})
_MOST_JOBS = 4096


def reusing_jobs(fill: Callable[..., Tensor], translate: Callable[..., Any]) -> Callable[..., Tensor]:
    """Return `fill`, less the translating and planning of a call that it has seen."""
    jobs: dict[tuple[Any, ...], Job] = {}

    @wraps(fill)
    def repeat(tensor: Any, *args: Any, **kwargs: Any) -> Tensor:
        if is_compiling() or type(tensor) not in _ORDINARY:
            return fill(tensor, *args, **kwargs)
        rng = kwargs.pop("generator", None)
        backend, shape = Torch.of(tensor), tensor.shape
        layout = implied_layout(shape, backend.default_layout)
        call = (backend, shape, tensor.dtype, layout, args, *kwargs.items())
        try:
            _, plan, box, _ = jobs[call]
            backend.require_writable(tensor)
            key = seeded(ADAPTER.default_rng(backend.device)) if rng is None else raw_key(rng)
            if type(key.words) is not tuple:
                key = ADAPTER.move_key(key, backend.device)
            backend.fill(tensor, plan, box, key)
            return tensor
        except (KeyError, TypeError, ValueError):  # the call is new, or `fill` has an error to word
            pass

        fill(tensor, *args, **kwargs, **({} if rng is None else {"generator": rng}))
        is_repeatable = _IMMUTABLE.issuperset(map(type, (*args, *kwargs.values())))
        if is_repeatable and backend.is_plain and not is_being_traced() and tensor.numel():
            form, params = translate(tensor, *args, **kwargs)
            if params.pop("rng") is None:  # or a seed was among `args`
                if len(jobs) >= _MOST_JOBS:
                    jobs.clear()
                dtype = backend.dtype_of(tensor)
                jobs[call] = prepare(SCHEMES[form], backend, shape, dtype, (), params, None, None)
        return tensor

    return repeat
