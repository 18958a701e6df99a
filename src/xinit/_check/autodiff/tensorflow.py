"""Records through TensorFlow's gradient tape."""

from typing import Any

import numpy as np
import tensorflow as tf

from xinit._check import statistics
from xinit._check.record import Layer, Record, Recorder, Run, model_outputs, random_signs
from xinit._check.statistics import Summary


class TensorFlowRecorder(Recorder):
    def record(self, run: Run) -> Record:
        self._zero = tf.zeros(())
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(self._zero)
            outputs = model_outputs(run(self))
        signs = [tf.cast(s, y.dtype) for s, y in zip(random_signs(outputs), outputs, strict=True)]
        tape.gradient(outputs, self._zero, signs)
        return Record(self.layers, [summarize(y) for y in outputs])

    def watch(self, name: str, kind: str, x: Any, y: Any) -> Any:
        layer = Layer(name, kind, Summary() if x is None else summarize(x), summarize(y))
        self.layers.append(layer)

        def backward(gradient: Any) -> tuple[Any, None]:
            layer.gradient = summarize(tf.convert_to_tensor(gradient))
            return gradient, None

        # Depending on the watched zero puts `y` on the way of the backward pass.
        return tf.custom_gradient(lambda y, zero: (y, backward))(y, self._zero)


def summarize(x: Any) -> Summary:
    """TensorFlow has no Array API, so NumPy stands in."""
    return statistics.summarize(np.asarray(x))
