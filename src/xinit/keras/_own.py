"""Runs a Keras layer's own initializers as rules, so that their values follow from the weight's key."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import keras

import xinit
from xinit._models.rules import Rule
from xinit._upstream.keras import own_initializers, own_state, own_weights, seeded
from xinit.keras._drop_ins import get


def own_rule(layer: Any, variable: Any) -> Rule:
    """Return the rule for a variable's own initializer, which is looked for only if no other rule applies."""
    find = partial(_initializer_of, layer, variable)
    return xinit.per_parameter(lambda parameter: as_rule(find(0), find))


def as_rule(initializer: Any, find_again: Callable[[int], Any] | None = None) -> Rule:
    """`find_again` builds the layer with another seed, in case it draws while it is built."""
    if type(initializer) in (keras.initializers.Zeros, keras.initializers.Ones):
        return xinit.zeros if type(initializer) is keras.initializers.Zeros else xinit.ones

    def run(x: Any, *, rng: Any) -> Any:
        seed = int(rng.to_numpy().integers(2**31))
        with seeded(seed):
            if hasattr(initializer, "seed"):
                draw = _reseeded(initializer, seed)
            else:
                draw = initializer if find_again is None else find_again(seed)
            return draw(tuple(x.shape), dtype=keras.backend.standardize_dtype(x.dtype))

    run.__name__ = getattr(initializer, "__name__", type(initializer).__name__)
    return run


def _initializer_of(layer: Any, variable: Any, seed: int) -> Any:
    problem = f"cannot find its initializer, since its {type(layer).__name__}"
    try:
        initializers = own_initializers(layer, seed)
    except Exception as error:  # the layer's own code may raise anything
        raise ValueError(f"{problem} cannot be rebuilt ({error}); give it a rule") from error
    place = [each is variable for each in (*own_weights(layer), *own_state(layer))].index(True)
    if initializers[place] is None:
        raise ValueError(f"{problem} assigns to it; give it a rule")
    return initializers[place]


def _reseeded(initializer: Any, seed: int) -> Any:
    """Return a copy with another seed. One of Keras's own becomes its drop-in."""
    is_built_in = type(initializer).__module__.startswith("keras.")
    other = get(keras.initializers.serialize(initializer)) if is_built_in else copy.copy(initializer)
    other.seed = seed
    return other
