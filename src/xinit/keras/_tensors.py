"""Draws for Keras: from its seeds and dtypes to a tensor of its backend."""

import importlib
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import keras

Class = TypeVar("Class", bound=type)

_NAMESPACES = {"jax": "jax.numpy", "torch": "torch"}


def saveable(cls: Class) -> Class:
    """Let Keras save and load an initializer, under the name by which users import it."""
    cls.__module__ = "xinit.keras"
    keras.saving.register_keras_serializable("xinit")(cls)
    return cls


def namespace(dtype: str) -> Any:
    """Return the array library in which to draw for Keras's backend."""
    # Keras narrows float64 for the backends that lack it.
    library = "numpy" if dtype == "float64" else _NAMESPACES.get(keras.backend.backend(), "numpy")
    return importlib.import_module(library)


def draw(form: Callable[..., Any], shape: Sequence[int], dtype: Any, seed: Any, **params: Any) -> Any:
    """Call one of xinit's initializers. `seed` is an int or a ``SeedGenerator``, which advances."""
    dtype = keras.backend.standardize_dtype(dtype)

    def drawn(rng: Any) -> Any:
        return form(tuple(shape), rng=rng, xp=namespace(dtype), dtype=dtype, **params)

    if not isinstance(seed, keras.random.SeedGenerator):
        return keras.ops.convert_to_tensor(drawn(seed))

    def drawn_from(words: Any) -> Any:
        high, low = (int(word) % 2**32 for word in words)
        return drawn(high << 32 | low)

    # While Keras traces a model, the generator's two words have no values yet.
    words = seed.next()
    match keras.backend.backend():
        case "jax":
            x = drawn(words)
        case "tensorflow":
            tf = importlib.import_module("tensorflow")
            x = tf.ensure_shape(tf.numpy_function(drawn_from, [words], dtype), shape)
        case "torch" if words.is_meta:
            x = keras.ops.empty(shape, dtype)
        case _:
            x = drawn_from(words)
    return keras.ops.convert_to_tensor(x)
