"""`check` and `calibrate` for NNX, linen and Equinox models."""

import importlib
from collections.abc import Hashable, Mapping
from typing import Any, Protocol

import jax

from xinit._check.autodiff.jax import JaxRecorder, summarize
from xinit._check.calls import Hook, Weight
from xinit._check.lsuv import Calibrator
from xinit._check.report import Report, report_on

_FRAMEWORKS = {"flax.nnx": "nnx", "flax.linen": "linen", "equinox": "equinox"}


class Observed(Protocol):
    """A model with its arguments."""

    weights: list[Weight]

    def run(self, hook: Hook) -> Any:
        """Call the model with a hook on its layers, and change nothing in it."""

    def scaled(self, factors: Mapping[Hashable, float]) -> Any:
        """Return a new model, with each weight that has a factor multiplied by it."""


def check(model: Any, /, *args: Any, **kwargs: Any) -> Report:
    """Run ``model(*args, **kwargs)`` forward and backward, and report on its signals, gradients and weights.

    A linen module is bound, or takes the arguments of its `apply`, starting with the variables.
    An Equinox model that takes one example is mapped over the batch.

    Examples
    --------
    >>> from flax import nnx
    >>> model = nnx.Sequential(*(nnx.Linear(64, 64, rngs=nnx.Rngs(0)) for _ in range(3)))
    >>> [problem.kind for problem in xinit.jax.check(model, jax.numpy.ones((8, 64))).problems]
    ['duplicate']
    """
    observed = _observe(model, args, kwargs)
    return report_on(JaxRecorder().record(observed.run), observed.weights)


def calibrate(model: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Return a new model, with each matrix rescaled so that its output has unit variance on the arguments.

    The arguments are those of `check`. Given a linen module's variables, it returns new variables.
    Zero weights and embeddings stay as they are. A tied weight is scaled for its first use.
    """
    observed, calibrator = _observe(model, args, kwargs), Calibrator(summarize)
    observed.run(calibrator)
    return observed.scaled(calibrator.factors)


def _observe(model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Observed:
    for base in type(model).__mro__:
        for package, name in _FRAMEWORKS.items():
            if base.__name__ == "Module" and base.__module__.startswith(package):
                observer = importlib.import_module(f"xinit.jax._check_{name}").Observer
                observed: Observed = observer(model, args, kwargs)
                _require_values(observed.weights)
                return observed
    raise TypeError(
        f"expected an NNX, linen or Equinox module, got a {type(model).__name__}; "
        "pass the module itself, without jit or vmap, or use xinit.check for a list of matrices"
    )


def _require_values(weights: list[Weight]) -> None:
    for weight in weights:
        if isinstance(weight.values, jax.ShapeDtypeStruct | jax.core.Tracer):
            raise ValueError(f"{weight.name} has no values; use an initialized model, outside jit")
