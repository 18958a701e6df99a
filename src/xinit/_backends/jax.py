"""The backend for JAX: host kernels when eager on the CPU, and traced operations otherwise."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec
from numpy.typing import NDArray

from xinit._backends import jax_sharding
from xinit._backends.base import Backend
from xinit._backends.host import HOST
from xinit._backends.jax_rescaled import Rescaled
from xinit._backends.standard import StandardBuilder
from xinit._kernels import jax_ops
from xinit._plans import Plan
from xinit._rng.jax import ADAPTER
from xinit._spec.dtypes import DType
from xinit._spec.shard import Box
from xinit._stream.distributions import Distribution
from xinit._stream.sampler import RawKey
from xinit._upstream.jax import get_mesh, is_eager, single_device_sharding


class Jax(Backend):
    xp = jnp
    adapter = ADAPTER

    def __init__(self, sharding: Any) -> None:
        self.sharding = sharding  # None leaves the placement to JAX

    @classmethod
    def of(cls, x: Any) -> Backend:
        if isinstance(x, jax.core.Tracer):
            sharding = jax.typeof(x).sharding  # only explicit axes show in a traced array
            return cls(sharding if any(sharding.spec) else None)
        return cls(x.sharding if getattr(x, "committed", True) else None)

    @classmethod
    def on(cls, device: Any, xp: Any = None) -> Backend:
        if isinstance(device, str):
            device = jax.local_devices(backend=device.lower())[0]
        if isinstance(device, jax.Device):
            device = single_device_sharding(device)
        if isinstance(device, PartitionSpec):
            device = NamedSharding(jax.sharding.get_abstract_mesh(), device)
        if not isinstance(device, jax.sharding.Sharding | None):
            raise TypeError(f"device must be a JAX device, platform name or sharding, got device={device!r}")
        return cls(device)

    @staticmethod
    def evaluate(function: Callable[..., Any], points: NDArray[Any]) -> Any:
        with jax.ensure_compile_time_eval(), jax.enable_x64(True):
            return np.asarray(function(jnp.asarray(points)))

    def holds_values(self, x: Any) -> bool:
        return not isinstance(x, jax.ShapeDtypeStruct)

    def require_dtype(self, dtype: DType) -> None:
        if dtype.part == "float64" and not jax.config.jax_enable_x64:
            raise TypeError(
                f"JAX has no {dtype.name} while jax_enable_x64 is off; turn it on, or use 32 bits"
            )

    def create(self, plan: Plan, box: Box, key: RawKey) -> Any:
        if isinstance(plan, Rescaled):
            return plan.rescale(self.create(plan.unit, box, key))
        sharding, eager = self.sharding, is_eager()
        if eager and isinstance(getattr(sharding, "mesh", None), jax.sharding.AbstractMesh):
            sharding = sharding.update(mesh=get_mesh())
        if not (eager and _is_on_cpu(sharding)):
            words = np.array(key.words, np.uint32) if type(key.words) is tuple else key.words
            key = RawKey(words, np.array(key.stream, np.uint32))
            return jax_sharding.compute(_Build(plan, box), key, sharding, is_eager=eager)
        if sharding is None:
            return jax.device_put(_on_host(plan, box, key), may_alias=True)
        fill = cache(lambda piece: _on_host(plan, piece, key))  # replicas share one fill

        def shard(index: tuple[slice, ...]) -> Any:
            return fill(box.piece([part.indices(n)[:2] for part, n in zip(index, box.shape, strict=True)]))

        return jax.make_array_from_callback(box.shape, sharding, shard, dtype=HOST.native(plan.dtype))


class JaxBuilder(StandardBuilder):
    def draw(self, distribution: Distribution, box: Box, key: RawKey) -> Any:
        return jax_ops.sample(distribution, box, key).astype(self.native(distribution.dtype))

    def add_at(self, x: Any, index: tuple[slice, ...], values: Any) -> Any:
        return x.at[index].add(values)


def _is_on_cpu(sharding: Any) -> bool:
    if sharding is None:
        device = jax.config.jax_default_device or jax.default_backend()
    else:
        device = next(iter(sharding.device_set))
    return bool(getattr(device, "platform", device) == "cpu")


def _on_host(plan: Plan, box: Box, key: RawKey) -> NDArray[Any]:
    """Fill a buffer on a 64-byte boundary, which JAX adopts without a copy."""
    dtype = HOST.native(plan.dtype)
    memory = np.empty(box.size * dtype.itemsize + 64, np.uint8)
    x = np.ndarray(box.shape, dtype, memory, offset=-memory.ctypes.data % 64)
    if x.size:
        plan.write(HOST, x, box, key)
    return x


@dataclass(frozen=True)
class _Build:
    """A function from key to weight. Equal ones share their compiled code."""

    plan: Plan
    box: Box

    def __call__(self, key: RawKey) -> Any:
        with (
            jax.default_matmul_precision("highest"),
            jax.numpy_rank_promotion("allow"),
            jax.numpy_dtype_promotion("standard"),
        ):
            x = self.plan.build(JaxBuilder(jnp), self.box, key)
        return jax_sharding.unsplit(x, self.plan.coupled)


BACKEND = Jax
