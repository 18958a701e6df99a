"""Compiles a weight so that each device computes only its own piece.

XLA carries a result's sharding back to the iotas that number its elements, as long as no step on
the way is pinned. An explicit mesh pins every step, so the steps are traced outside it.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec

from xinit._stream.sampler import RawKey
from xinit._upstream.jax import custom_vmap, off_mesh

Build = Callable[[RawKey], Any]


def compute(build: Build, key: RawKey, sharding: Any, *, is_eager: bool) -> Any:
    """Run `build`, which must be hashable. With no `sharding`, an enclosing jit's `out_shardings` decides."""
    mesh = None if is_eager or sharding is not None else _pinning_mesh(key.words)
    if mesh is None:
        return _compiled(sharding if is_eager else None)(build, sharding, key)

    stream = key.stream  # a closure over the whole key would leak its tracer

    def unpinned(words: Any) -> Any:
        with jax.sharding.use_abstract_mesh(AbstractMesh((), ())):
            return _compiled(None)(build, None, RawKey(off_mesh(words), stream))

    def pinned(words: Any) -> Any:
        return _compiled(None)(build, NamedSharding(mesh, PartitionSpec()), RawKey(words, stream))

    # A batch of keys may itself be sharded, and then it has to stay on the mesh.
    function = custom_vmap(unpinned)
    function.def_vmap(lambda size, batched, words: (jax.vmap(pinned)(words), True))
    return function(key.words)


def elementwise(function: Callable[..., Any], x: Any, *numbers: Any) -> Any:
    """Return `function(x, *numbers)`. If `out_shardings` may still shard `x`, it may shard the result too."""
    if not jax.typeof(x).sharding.mesh.empty or _pinning_mesh(numbers[0]) is None:
        return function(x, *numbers)

    def unpinned(*args: Any) -> Any:
        with jax.sharding.use_abstract_mesh(AbstractMesh((), ())):
            return function(*jax.tree.map(off_mesh, args))

    def batch(size: int, is_batched: Any, *args: Any) -> Any:
        return jax.vmap(function, jax.tree.map(lambda flag: 0 if flag else None, is_batched))(*args), True

    # Batches and derivatives stay on the mesh.
    batchable = custom_vmap(unpinned)
    batchable.def_vmap(batch)
    differentiable = jax.custom_jvp(lambda *args: batchable(*args))
    differentiable.defjvp(partial(jax.jvp, function))
    return differentiable(x, *numbers)


def unsplit(x: Any, axes: list[int]) -> Any:
    """Have each device compute `x` whole along `axes`, so that none has to communicate."""
    for axis in axes if jax.device_count() > 1 else ():
        # A sharding does not pass through a gather.
        x = jnp.take(x, jax.lax.optimization_barrier(jnp.arange(x.shape[axis])), axis, mode="clip")
    return x


def _pinning_mesh(x: Any) -> Any:
    """Return the explicit mesh that would pin a step computed from `x`, if there is one."""
    mesh = jax.sharding.get_abstract_mesh()
    if mesh.empty:  # an array can bring a mesh that was never set
        mesh = jax.typeof(x).sharding.mesh
    return mesh if mesh.explicit_axes and not mesh.manual_axes else None


@cache
def _compiled(out_sharding: Any) -> Any:
    return jax.jit(_placed, static_argnums=(0, 1), out_shardings=out_sharding)


def _placed(build: Build, sharding: Any, key: RawKey) -> Any:
    if not isinstance(sharding, NamedSharding) or not sharding.mesh.explicit_axes:
        return build(key) if sharding is None else jax.lax.with_sharding_constraint(build(key), sharding)
    with jax.sharding.use_abstract_mesh(sharding.mesh.abstract_mesh):
        return jax.sharding.auto_axes(build, out_sharding=sharding)(key)
