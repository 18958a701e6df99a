"""Private and unstable parts of JAX."""

from typing import Any

import jax
from jax.custom_batching import custom_vmap
from jax.extend.core import Primitive, get_opaque_trace_state
from jax.interpreters import mlir

__all__ = ["custom_vmap", "is_eager", "off_mesh"]

with jax.core.eval_context():
    _EAGER = get_opaque_trace_state()

_OFF_MESH = Primitive("xinit_off_mesh")
_OFF_MESH.def_impl(lambda x: x)
_OFF_MESH.def_abstract_eval(lambda x: jax.core.ShapedArray(x.shape, x.dtype))
mlir.register_lowering(_OFF_MESH, lambda context, x: [x])


def is_eager() -> bool:
    """Say whether no transformation, such as `jit` or `vmap`, is tracing this call."""
    return bool(get_opaque_trace_state() == _EAGER)


def off_mesh(x: Any) -> Any:
    """Return `x`, with no mesh in its type."""
    return _OFF_MESH.bind(x)
