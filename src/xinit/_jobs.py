"""From one call's arguments to its result: check everything, then take a key, then write."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from xinit._arguments import Shape, sizes
from xinit._backends import backend_class, backend_of, library_of, library_of_namespace
from xinit._backends.portable import Backend
from xinit._dtypes import FLOAT32, DType, as_dtype
from xinit._key import library_of_rng, raw_key
from xinit._layout import Layout, as_layout
from xinit._plans import Plan
from xinit._plans.elementwise import Constant
from xinit._sampler import RawKey
from xinit._schemes import Weight
from xinit._shard import Box, Shard

Scheme = Callable[..., Plan]

# Arguments of these types cannot change between calls, so a plan made from them can be kept.
_IMMUTABLE = frozenset({int, float, str, type(None), Layout, Shard})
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
        return self.plan.random and 0 not in self.box.whole and self.backend.has_data

    def create(self, rng: Any) -> Any:
        plan = Constant(self.plan.dtype, None, 0.0) if 0 in self.box.shape else self.plan
        return self.backend.create(plan, self.box, self._key(rng))

    def write(self, x: Any, rng: Any) -> None:
        key = self._key(rng)
        if 0 not in self.box.shape:
            self.backend.write(x, self.plan, self.box, key)

    def default_rng(self) -> Any:
        if self.is_shard:
            raise ValueError("a shard needs an rng that all its pieces share; pass a seed or an xinit.Key")
        return self.backend.default_rng()

    def _key(self, rng: Any) -> RawKey:
        if not self.draws:
            if rng is not None and library_of(rng) is None:
                raw_key(rng)  # reports a bad rng; this kind has no state to advance
            return _UNUSED_KEY
        return self.backend.accept(raw_key(self.default_rng() if rng is None else rng))


def prepare(
    scheme: Scheme,
    backend: Backend,
    shape: Shape,
    dtype: DType,
    args: tuple[Any, ...],
    params: dict[str, Any],
    layout: str | Layout | None,
    shard: Shard | None,
) -> Job:
    layout = backend.default_layout if layout is None else layout
    values = (layout, shard, *args, *params.values())
    make = _cached_plan if _IMMUTABLE.issuperset(map(type, values)) or all(map(_is_plain, values)) else _plan
    plan, box = make(scheme, shape, dtype, layout, shard, *args, **params)
    return Job(backend, plan, box, shard is not None)


def _is_plain(value: Any) -> bool:
    return type(value) in _IMMUTABLE or (type(value) is tuple and all(map(_is_plain, value)))


def _plan(
    scheme: Scheme, shape: Shape, dtype: DType, layout: Any, shard: Any, /, *args: Any, **params: Any
) -> tuple[Plan, Box]:
    box = Box.of(tuple(shape), shard)
    weight = Weight(box.whole, dtype, None if layout is None else as_layout(layout))
    return scheme(weight, *args, **params), box


_cached_plan = lru_cache(maxsize=4096)(_plan)


def destination(x: Any, rng: Any, xp: Any, dtype: Any, device: Any) -> tuple[Backend, Shape, DType]:
    """Work out what a pure call returns, from an array or a shape and the overrides."""
    backend = backend_of(x)
    shape = sizes("shape", x) if backend is None else backend.shape_of(x)
    dtype = as_dtype(dtype) if dtype is not None else FLOAT32 if backend is None else backend.dtype_of(x)
    library = library_of_rng(rng) if xp is None else library_of_namespace(xp)
    if backend is None:
        kind = backend_class(library)
        backend = kind.on(kind.device_of_rng(rng) if device is None else device, xp)
    elif xp is not None and library != library_of_namespace(backend.xp):
        backend = backend_class(library).on(device, xp)
    elif device is not None:
        backend = backend.on(device, backend.xp)
    backend.require_dtype(dtype)
    return backend, shape, dtype
