"""`keras.initializers` on xinit's sampler, and whole Keras models."""

from keras.initializers import (  # these draw nothing
    STFT,
    Constant,
    Identity,
    Ones,
    Zeros,
    constant,
    deserialize,
    identity,
    ones,
    serialize,
    zeros,
)

from xinit.keras._as_rules import register as _register_as_rules
from xinit.keras._check import calibrate, check
from xinit.keras._drop_ins import (
    GlorotNormal,
    GlorotUniform,
    HeNormal,
    HeUniform,
    LecunNormal,
    LecunUniform,
    Orthogonal,
    RandomNormal,
    RandomUniform,
    TruncatedNormal,
    VarianceScaling,
    get,
)
from xinit.keras._initializer import Initializer
from xinit.keras._module import describe_module, init_module

_register_as_rules()

glorot_normal, glorot_uniform = GlorotNormal, GlorotUniform
he_normal, he_uniform = HeNormal, HeUniform
lecun_normal, lecun_uniform = LecunNormal, LecunUniform
random_normal, random_uniform = RandomNormal, RandomUniform
truncated_normal, variance_scaling = TruncatedNormal, VarianceScaling
orthogonal = OrthogonalInitializer = Orthogonal

__all__ = [
    "STFT",
    "Constant",
    "GlorotNormal",
    "GlorotUniform",
    "HeNormal",
    "HeUniform",
    "Identity",
    "Initializer",
    "LecunNormal",
    "LecunUniform",
    "Ones",
    "Orthogonal",
    "OrthogonalInitializer",
    "RandomNormal",
    "RandomUniform",
    "TruncatedNormal",
    "VarianceScaling",
    "Zeros",
    "calibrate",
    "check",
    "constant",
    "describe_module",
    "deserialize",
    "get",
    "glorot_normal",
    "glorot_uniform",
    "he_normal",
    "he_uniform",
    "identity",
    "init_module",
    "lecun_normal",
    "lecun_uniform",
    "ones",
    "orthogonal",
    "random_normal",
    "random_uniform",
    "serialize",
    "truncated_normal",
    "variance_scaling",
    "zeros",
]
