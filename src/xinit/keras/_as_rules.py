"""Lets Keras's initializers, their drop-ins and `xinit.keras.Initializer` be rules."""

from functools import partial
from typing import Any

from keras import initializers

import xinit
from xinit._models.parameter import Parameter
from xinit._models.steps import TRANSLATORS
from xinit.keras import _drop_ins
from xinit.keras._initializer import Initializer

_NAMES = """
    Constant GlorotNormal GlorotUniform HeNormal HeUniform LecunNormal LecunUniform Ones Orthogonal
    RandomNormal RandomUniform TruncatedNormal VarianceScaling Zeros
"""


def register() -> None:
    TRANSLATORS[Initializer] = _translated
    for name in _NAMES.split():
        original = getattr(initializers, name)
        TRANSLATORS[original] = TRANSLATORS[getattr(_drop_ins, name, original)] = _translated


def _translated(rule: Any, x: Any, parameter: Parameter) -> partial[Any]:
    """The layer's layout wins over Keras's convention, but not over axes that the user gave."""
    form, config = _form(rule, parameter), rule.get_config()
    if parameter.layout is not None and not (config.get("layout") or config.get("input_axes")):
        form = partial(form, layout=parameter.layout)
    return form if config.get("seed") is None else partial(form, rng=config["seed"])  # which is refused


def _form(rule: Any, parameter: Parameter) -> partial[Any]:
    match rule:
        case Initializer():
            return rule.form(parameter.shape)
        case initializers.VarianceScaling():
            return _drop_ins.variance_scaling_of(rule, parameter.shape)
        case initializers.RandomNormal():
            return partial(xinit.normal, mean=rule.mean, std=rule.stddev)
        case initializers.TruncatedNormal():
            return partial(xinit.truncated_normal, mean=rule.mean, std=rule.stddev)
        case initializers.RandomUniform():
            return partial(xinit.uniform, low=rule.minval, high=rule.maxval)
        case initializers.Orthogonal():
            return partial(xinit.orthogonal, gain=rule.gain, layout="...io")
        case initializers.Constant():
            return partial(xinit.constant, value=rule.value)
    return partial(xinit.ones if isinstance(rule, initializers.Ones) else xinit.zeros)
