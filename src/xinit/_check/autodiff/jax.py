"""Records through JAX's `vjp`. Callbacks carry the figures out of any `jit`, `vmap`, `scan` or `remat`."""

import itertools
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from xinit._check.record import Layer, Record, Recorder, Run, model_outputs, random_signs
from xinit._check.statistics import Summary, measure
from xinit._upstream.jax import custom_vmap


@dataclass(eq=False)
class _Site:
    """A call as it was traced. Inside a `scan` it runs once for each step."""

    name: str
    kind: str
    signals: list[tuple[Summary, Summary]] = field(default_factory=list)
    gradients: list[Summary] = field(default_factory=list)

    def layer(self, step: int) -> Layer:
        name = f"{self.name}[{step}]" if self.signals[1:] else self.name
        gradient = self.gradients[-1 - step] if step < len(self.gradients) else Summary()
        return Layer(name, self.kind, *self.signals[step], gradient)


class JaxRecorder(Recorder):
    def record(self, run: Run) -> Record:
        def forward(zero: Any) -> list[Any]:
            self._zero = zero
            return model_outputs(run(self))

        self._sites: list[_Site] = []
        outputs, backward = jax.vjp(forward, jnp.zeros(()))
        jax.effects_barrier()
        self.is_forward = False
        backward([s.astype(y.dtype) for s, y in zip(random_signs(outputs), outputs, strict=True)])
        jax.effects_barrier()

        sites = [site for site in self._sites if site.signals]
        for steps, group in itertools.groupby(sites, lambda site: len(site.signals)):
            self.layers += [site.layer(step) for step, site in itertools.product(range(steps), group)]
        return Record(self.layers, [summarize(y) for y in outputs])

    def watch(self, name: str, kind: str, x: Any, y: Any) -> Any:
        self._sites.append(site := _Site(name, kind))
        jax.debug.callback(partial(self._note_signals, site), None if x is None else _measure(x), _measure(y))
        return _tap(site, y, self._zero)

    def _note_signals(self, site: _Site, x: Any, y: Any) -> None:
        if self.is_forward:
            site.signals.append((Summary() if x is None else _summary(x), _summary(y)))


def summarize(x: Any) -> Summary:
    """Summarize an array, or under an eager `vmap` the whole batch of them."""
    measures = _measure(x)
    if isinstance(measures, jax.core.Tracer):
        raise ValueError(
            "cannot calibrate layers that run inside scan, remat or jit; calibrate the model without them"
        )
    return _summary(measures)


def _summary(measures: Any) -> Summary:
    return Summary.of(np.asarray(measures))


# Under `vmap` the figures are those of the whole batch, so a callback runs once.
_measure_whole = custom_vmap(lambda x: jnp.array(measure(x), float))
_measure_whole.def_vmap(lambda size, is_batched, x: (_measure_whole(x), False))
_measure_compiled = jax.jit(_measure_whole)


def _measure(x: Any) -> Any:
    return _measure_compiled(jax.lax.stop_gradient(x))


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _tap(site: _Site, y: Any, zero: Any) -> Any:
    """Return `y`. Depending on `zero` puts it on the way of the backward pass."""
    return y


def _tap_backward(site: _Site, _: None, gradient: Any) -> tuple[Any, None]:
    jax.debug.callback(lambda measures: site.gradients.append(_summary(measures)), _measure(gradient))
    return gradient, None


_tap.defvjp(lambda site, y, zero: (y, None), _tap_backward)
