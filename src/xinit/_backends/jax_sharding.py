"""Compiles a weight so that each device computes only its own piece.

XLA carries a result's sharding back to the iotas that number its elements, as long as no step on
the way is pinned. An explicit mesh pins every step, so the steps are traced outside it.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec

from xinit._stream.sampler import RawKey
from xinit._upstream.jax import custom_vmap, off_mesh

Build = Callable[[RawKey], Any]


def compute(build: Build, key: RawKey, sharding: Any, *, is_eager: bool) -> Any:
    """Run `build`, which must be hashable. With no `sharding`, an enclosing jit's `out_shardings` decides."""
    mesh = jax.sharding.get_abstract_mesh()
    if mesh.empty and not is_eager:  # a key can bring a mesh that was never set
        mesh = jax.typeof(key.words).sharding.mesh
    if is_eager or sharding is not None or not mesh.explicit_axes or mesh.manual_axes:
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


def unsplit(x: Any, axes: list[int]) -> Any:
    """Have each device compute `x` whole along `axes`, so that none has to communicate."""
    for axis in axes if jax.device_count() > 1 else ():
        # A sharding does not pass through a gather.
        x = jnp.take(x, jax.lax.optimization_barrier(jnp.arange(x.shape[axis])), axis, mode="clip")
    return x


@cache
def _compiled(out_sharding: Any) -> Any:
    return jax.jit(_placed, static_argnums=(0, 1), out_shardings=out_sharding)


def _placed(build: Build, sharding: Any, key: RawKey) -> Any:
    if not isinstance(sharding, NamedSharding) or not sharding.mesh.explicit_axes:
        return build(key) if sharding is None else jax.lax.with_sharding_constraint(build(key), sharding)
    with jax.sharding.use_abstract_mesh(sharding.mesh.abstract_mesh):
        return jax.sharding.auto_axes(build, out_sharding=sharding)(key)
