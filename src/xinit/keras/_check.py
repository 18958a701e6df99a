"""`check` and `calibrate` for Keras models."""

import importlib
from typing import Any

import keras

from xinit._check.lsuv import Calibrator
from xinit._check.report import Report, report_on
from xinit.keras._check_hooks import require_built, run_with_hook, weights_of

_RECORDERS = {"jax": "JaxRecorder", "tensorflow": "TensorFlowRecorder", "torch": "TorchRecorder"}


def check(model: Any, /, *args: Any, **kwargs: Any) -> Report:
    """Run ``model(*args, **kwargs)`` forward and backward, and report on its signals, gradients and weights.

    The model runs with ``training=True`` unless told otherwise, and is left as it was.
    A layer with an `activation` of its own is measured before it.

    Examples
    --------
    >>> layers = [keras.layers.Dense(64, "relu") for _ in range(30)]
    >>> model = keras.Sequential([keras.Input((64,)), *layers])
    >>> [problem.kind for problem in xinit.keras.check(model, np.ones((8, 64))).problems]
    ['vanishing']
    """
    require_built(model)
    recorder = getattr(_autodiff(), _RECORDERS[keras.backend.backend()])()
    return report_on(
        recorder.record(lambda hook: run_with_hook(model, hook, args, kwargs)), weights_of(model)
    )


def calibrate(model: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Rescale each kernel in place, so that its output has unit variance before the activation.

    The arguments are those of `check`. Frozen weights, zero weights and embeddings stay as they are.
    A tied weight is scaled for its first use.
    """
    require_built(model)
    calibrator = Calibrator(_autodiff().summarize)
    run_with_hook(model, calibrator, args, kwargs)
    for variable in model.weights:
        if id(variable) in calibrator.factors:
            variable.assign(variable.value * calibrator.factors[id(variable)])
    return model


def _autodiff() -> Any:
    backend = keras.backend.backend()
    if backend not in _RECORDERS:
        raise ValueError(f"Keras's {backend} backend has no gradients; use one of: {', '.join(_RECORDERS)}")
    return importlib.import_module(f"xinit._check.autodiff.{backend}")
