"""Private and unstable parts of Flax, and of the programs that JAX traces from its modules."""

from collections.abc import Iterable
from typing import Any

from flax import linen, nnx
from flax.linen.recurrent import DenseParams
from flax.nnx.spmd import get_var_pspec
from jax.extend.core import ClosedJaxpr, Jaxpr, Var

__all__ = ["DenseParams", "SpectralNorm", "WeightNorm", "annotation_of", "attributes_of", "is_multiplied"]

# Flax 0.12.0 lacks these, and nothing is an instance of ().
SpectralNorm, WeightNorm = (getattr(nnx, name, ()) for name in ("SpectralNorm", "WeightNorm"))

# These operations leave a table what it is, for the purpose of finding a product with it.
_PASSING = ("convert_element_type", "div", "mul", "reshape", "reshard", "sharding_constraint", "transpose")


def attributes_of(module: Any) -> dict[str, Any]:
    """Return what an NNX object holds, without its bookkeeping."""
    return {name: value for name, value in vars(module).items() if not str(name).startswith("_pytree__")}


def value_of(variable: Any) -> Any:
    return variable.get_value() if hasattr(type(variable), "get_value") else variable.value  # Flax 0.12.0


def annotation_of(box: Any) -> tuple[Any, Any] | None:
    """Return the partition spec and the mesh, or None for that, with which a variable is annotated."""
    if isinstance(box, linen.LogicallyPartitioned):
        return linen.logical_to_mesh_axes(box.names, box.rules), box.mesh
    if isinstance(box, linen.Partitioned):
        return box.get_partition_spec(), box.mesh
    if isinstance(box, nnx.Variable) and (spec := get_var_pspec(box)):
        return spec, box.get_metadata().get("mesh")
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
        for body in _bodies(equation):
            links = [*_links(equation.invars, body.invars), *_links(equation.outvars, body.outvars)]
            inside = {inner for outer, inner in links if outer in tables}
            if inside and _reaches_product(body, inside):
                return True
            tables.update(outer for outer, inner in links if inner in inside)
    return False


def _bodies(equation: Any) -> list[Any]:
    """Return the programs that a call, a loop or a rematerialization runs."""
    programs = (each for each in equation.params.values() if isinstance(each, Jaxpr | ClosedJaxpr))
    return [getattr(program, "jaxpr", program) for program in programs]


def _links(outer: list[Any], inner: list[Any]) -> list[tuple[Any, Any]]:
    """Pair the operands or results of a call with those of its body, which line up at their ends."""
    pairs = zip(reversed(outer), reversed(inner), strict=False)
    return [pair for pair in pairs if all(isinstance(each, Var) for each in pair)]
