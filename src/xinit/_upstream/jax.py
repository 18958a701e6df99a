"""Private and unstable parts of JAX."""

from typing import Any

import jax
from jax.custom_batching import custom_vmap
from jax.extend.core import Primitive
from jax.interpreters import mlir

if jax.__version_info__ >= (0, 10):
    from jax.extend.core import get_opaque_trace_state
    from jax.sharding import get_mesh
    from jax.sharding import make_single_device_sharding as single_device_sharding
elif jax.__version_info__ >= (0, 8):
    from jax._src.mesh import get_concrete_mesh as get_mesh
    from jax.core import get_opaque_trace_state
    from jax.sharding import SingleDeviceSharding as single_device_sharding
else:
    raise ImportError(f"xinit needs JAX 0.8 or later for JAX arrays, but found {jax.__version__}; upgrade it")

__all__ = ["custom_vmap", "get_mesh", "is_eager", "off_mesh", "single_device_sharding"]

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
