"""Private and unstable parts of Flax, and of the programs that JAX traces from its modules."""

from collections.abc import Iterable
from typing import Any

from flax import linen, nnx
from flax.linen.recurrent import DenseParams
from flax.nnx.graphlib import get_node_impl
from flax.nnx.spmd import get_var_pspec
from jax.extend.core import Var, jaxprs_in_params

__all__ = ["DenseParams", "annotation_of", "children_of", "is_multiplied"]

# These operations leave a table what it is, for the purpose of finding a product with it.
_PASSING = ("convert_element_type", "div", "mul", "reshape", "reshard", "sharding_constraint", "transpose")


def children_of(node: Any) -> list[tuple[str, Any]]:
    """Return what an NNX module or a container holds, by name, in the order of assignment."""
    if isinstance(node, nnx.Pytree):
        children = [item for item in vars(node).items() if not str(item[0]).startswith("_pytree__")]
    else:
        implementation = get_node_impl(node)
        children = [] if implementation is None else implementation.flatten(node)[0]
    return [
        (".".join(map(str, key)) if isinstance(key, tuple) else str(key), child) for key, child in children
    ]


def annotation_of(box: Any) -> tuple[Any, Any] | None:
    """Return the partition spec and the mesh, or None for that, with which a variable is annotated."""
    if isinstance(box, linen.LogicallyPartitioned):
        return linen.logical_to_mesh_axes(box.names, box.rules), box.mesh
    if isinstance(box, linen.Partitioned):
        return box.get_partition_spec(), box.mesh
    if isinstance(box, nnx.Variable) and box.get_metadata("out_sharding", None):
        return get_var_pspec(box), box.get_metadata("mesh", None)
    return None


def is_multiplied(program: Any, outputs: Iterable[int]) -> bool:
    """Say whether a traced program uses one of these outputs as an operand of a matrix product."""
    tables = {program.jaxpr.outvars[n] for n in outputs if isinstance(program.jaxpr.outvars[n], Var)}
    return bool(tables) and _reaches_product(program.jaxpr, tables)


def _reaches_product(jaxpr: Any, tables: set[Any]) -> bool:
    """Follow `tables` through a program, and add to them each value that is still a table."""
    for equation in jaxpr.eqns:
        if any(isinstance(each, Var) and each in tables for each in equation.invars):
            if equation.primitive.name == "dot_general":
                return True
            if equation.primitive.name in _PASSING:
                tables.update(equation.outvars)
        for body in jaxprs_in_params(equation.params):
            links = [*_links(equation.invars, body.invars), *_links(equation.outvars, body.outvars)]
            inside = {inner for outer, inner in links if outer in tables}
            if inside and _reaches_product(body, inside):
                return True
            tables.update(outer for outer, inner in links if inner in inside)
    return False


def _links(outer: list[Any], inner: list[Any]) -> list[tuple[Any, Any]]:
    """Pair the operands or results of a call with those of its body, which line up at their ends."""
    pairs = zip(reversed(outer), reversed(inner), strict=False)
    return [pair for pair in pairs if all(isinstance(each, Var) for each in pair)]
