"""Any xinit initializer as a Keras 3 initializer."""

import dataclasses
import inspect
import json
import random
from collections.abc import Sequence
from functools import partial
from typing import Any

import keras

import xinit
from xinit._api.forms import SCHEMES
from xinit._api.gain import as_gain
from xinit._spec.arguments import choice
from xinit._spec.layout import Layout, Roles, roles_from_axes
from xinit.keras._tensors import draw, saveable


# EinsumDense, and so attention, tells only a VarianceScaling which axes are inputs and outputs.
@saveable
class Initializer(keras.initializers.VarianceScaling):  # type: ignore[misc]
    """Wraps the xinit initializer called `name`, with its `params`.

    Parameters
    ----------
    seed
        An int gives the same values on every call, as in Keras. With a ``SeedGenerator`` each call
        gives new ones, as it does with None, which follows ``keras.utils.set_random_seed``.
    layout
        By default ``"...io"``, or what ``EinsumDense`` passes as `input_axes` and `output_axes`.

    Examples
    --------
    >>> kaiming = xinit.keras.Initializer("kaiming_normal", gain="gelu")
    >>> layer = keras.layers.Dense(64, kernel_initializer=kaiming)
    """

    def __init__(
        self,
        name: str,
        *,
        seed: Any = None,
        layout: str | Layout | None = None,
        input_axes: Sequence[int] | None = None,
        output_axes: Sequence[int] | None = None,
        **params: Any,
    ) -> None:
        self.name = choice("initializer", name, dict.fromkeys(scheme.__name__ for scheme in SCHEMES.values()))
        seed = params.pop("rng", seed)
        inspect.signature(SCHEMES[getattr(xinit, self.name)]).bind(None, **params)
        if callable(params.get("gain")):
            params["gain"] = as_gain(params["gain"])  # a function could not be saved
        if isinstance(seed, dict):
            seed = keras.saving.deserialize_keras_object(seed)
        self.seed = seed if isinstance(seed, keras.random.SeedGenerator) else _as_saved(seed)
        self.params = _as_saved(params)
        self.layout, self.input_axes, self.output_axes = layout, input_axes, output_axes

    def __call__(self, shape: Sequence[int], dtype: Any = None) -> Any:
        seed = random.getrandbits(64) if self.seed is None else self.seed
        return draw(self.form(shape), shape, dtype, seed)

    def form(self, shape: Sequence[int]) -> partial[Any]:
        """Return the xinit initializer, with its parameters and its layout for this shape."""
        layout: str | Roles | None = self.layout
        if layout is None and self.input_axes is not None and self.output_axes is not None:
            layout = roles_from_axes(shape, self.input_axes, self.output_axes)
        return partial(getattr(xinit, self.name), layout=layout or "...io", **self.params)

    def get_config(self) -> dict[str, Any]:
        layout = dataclasses.asdict(self.layout) if isinstance(self.layout, Layout) else self.layout
        axes = {"layout": layout, "input_axes": self.input_axes, "output_axes": self.output_axes}
        seed = keras.saving.serialize_keras_object(self.seed)
        return {"name": self.name, "seed": seed, **_as_saved(axes), **self.params}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Initializer":
        if isinstance(config.get("layout"), dict):
            config = {**config, "layout": Layout(**config["layout"])}
        return cls(**config)


def _as_saved(value: Any) -> Any:
    """Return `value` as it will come back from a saved model."""

    def plain(other: Any) -> Any:
        if not hasattr(other, "tolist"):
            raise TypeError(f"{other!r} cannot be saved in a Keras config; use ints, floats and strings")
        return other.tolist()

    return json.loads(json.dumps(value, default=plain))
