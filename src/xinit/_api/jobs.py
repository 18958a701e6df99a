"""From one call's arguments to its result: check everything, then take a key, then write."""

from collections.abc import Callable
from typing import Any, NamedTuple

from xinit._api.mistakes import refuse_foreign_keywords
from xinit._api.schemes import Weight
from xinit._backends import backend_class, backend_of
from xinit._backends.base import Backend
from xinit._plans import Plan
from xinit._plans.elementwise import Constant
from xinit._rng.key import library_of_rng, raw_key
from xinit._spec.arguments import Shape, sizes
from xinit._spec.dtypes import FLOAT32, DType, as_dtype
from xinit._spec.implied import implied_layout
from xinit._spec.layout import Layout, Roles, as_roles
from xinit._spec.libraries import is_traced, library_of, library_of_namespace
from xinit._spec.shard import Box, Shard
from xinit._stream.sampler import RawKey

Scheme = Callable[..., Plan]

# Arguments of these types cannot change between calls, so a plan made from them can be kept.
_IMMUTABLE = frozenset({int, float, str, type(None), Layout, Roles})
_PLANNED: dict[tuple[Any, ...], tuple[Plan, Box]] = {}
_MOST_PLANS = 4096
_UNUSED_KEY = raw_key(0)


class Job(NamedTuple):
    """A call that has passed every check."""

    backend: Backend
    plan: Plan
    box: Box
    is_shard: bool

    @property
    def draws(self) -> bool:
        # An empty shard of a non-empty weight does draw, to keep every rank's generator in step.
        return self.plan.is_random and 0 not in self.box.whole and self.backend.has_data

    def create(self, rng: Any) -> Any:
        plan = Constant(self.plan.dtype, None, 0.0) if 0 in self.box.shape else self.plan
        return self.backend.create(plan, self.box, self._key(rng))

    def fill(self, x: Any, rng: Any) -> None:
        key = self._key(rng)
        if 0 not in self.box.shape:
            self.backend.fill(x, self.plan, self.box, key)

    def default_rng(self) -> Any:
        if self.is_shard:
            raise ValueError("a shard needs an rng that all its pieces share; pass a seed or an xinit.Key")
        return default_rng(self.backend)

    def _key(self, rng: Any) -> RawKey:
        if not self.draws:
            if rng is not None and library_of(rng) is None:
                raw_key(rng)  # reports a bad rng; this kind has no state to advance
            return _UNUSED_KEY
        key = raw_key(self.default_rng() if rng is None else rng)
        if type(key.words) is tuple:
            return key
        return self.backend.adapter.move_key(key, self.backend.device)


def default_rng(backend: Backend) -> Any:
    """Return what `rng=None` stands for."""
    if backend.spans_processes:
        raise ValueError(
            "a DTensor needs an rng (or generator) that is the same on every rank, "
            "and the global generator need not be; pass a seed or an xinit.Key"
        )
    return backend.adapter.default_rng(backend.device)


def prepare(
    scheme: Scheme,
    backend: Backend,
    shape: Shape,
    dtype: DType,
    args: tuple[Any, ...],
    params: dict[str, Any],
    layout: str | Roles | None,
    shard: Shard | None,
) -> Job:
    layout = implied_layout(shape, backend.default_layout) if layout is None else layout
    call = (scheme, shape, dtype, layout, shard, args, tuple(params.items()) if params else ())
    try:
        plan, box = _PLANNED[call]
        return Job(backend, plan, box, shard is not None)
    except (KeyError, TypeError):  # the call is new, or one of its arguments has no hash
        pass

    refuse_foreign_keywords(scheme, params)
    box = Box.of(tuple(shape), shard)
    weight = Weight(box.whole, dtype, None if layout is None else as_roles(layout))
    values = (*args, *params.values())
    if any(map(is_traced, values)):
        from xinit._api.traced import traced_plan

        plan = traced_plan(scheme, backend, weight, box, *args, **params)
    else:
        plan = scheme(weight, *args, **params)
    if _is_immutable((layout, *values)):
        if len(_PLANNED) >= _MOST_PLANS:
            _PLANNED.clear()
        _PLANNED[call] = plan, box
    return Job(backend, plan, box, shard is not None)


def _is_immutable(value: Any) -> bool:
    return type(value) in _IMMUTABLE or (type(value) is tuple and all(map(_is_immutable, value)))


def destination(x: Any, rng: Any, xp: Any, dtype: Any, device: Any) -> tuple[Backend, Shape, DType]:
    """Work out what a pure call returns, from an array or a shape and the overrides."""
    backend = backend_of(x)
    if backend is None:
        shape = sizes("shape", x)
        dtype = FLOAT32 if dtype is None else as_dtype(dtype)
        kind = backend_class(library_of_rng(rng) if xp is None else library_of_namespace(xp))
        backend = kind.on(kind.adapter.device_of(rng) if device is None else device, xp)
    else:
        shape = backend.shape_of(x)
        dtype = backend.dtype_of(x) if dtype is None else as_dtype(dtype)
        if xp is not None and library_of_namespace(xp) != library_of_namespace(backend.xp):
            backend = backend_class(library_of_namespace(xp)).on(device, xp)
        elif device is not None:
            backend = backend.on(device, backend.xp)
    backend.require_dtype(dtype)
    backend.require_size(shape, dtype)
    return backend, shape, dtype
