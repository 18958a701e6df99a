"""Records through PyTorch's autograd. The model's parameters must not require gradients meanwhile."""

import weakref
from functools import partial
from typing import Any

import torch

from xinit._check import statistics
from xinit._check.record import Layer, Record, Recorder, Run, model_outputs, random_signs
from xinit._check.statistics import Summary
from xinit._upstream.torch import version, viewed_tensor


class TorchRecorder(Recorder):
    def __init__(self) -> None:
        super().__init__()
        self._latest: tuple[Any, int, Summary] = (lambda: None, 0, Summary())

    def record(self, run: Run) -> Record:
        with torch.inference_mode(False), torch.enable_grad():
            self._zero = torch.zeros((), device="cpu", requires_grad=True)
            outputs = model_outputs(run(self))
            self.is_forward = False
            summaries = [summarize(y) for y in outputs]
            if ends := [y for y in outputs if y.requires_grad]:
                signs = (torch.from_numpy(s).to(y) for s, y in zip(random_signs(ends), ends, strict=True))
                torch.autograd.backward(ends, list(signs))
        return Record(self.layers, summaries)

    def watch(self, name: str, kind: str, x: Any, y: Any) -> Any:
        if not y.requires_grad:
            y = y + self._zero  # starts the graph
        if self.is_forward:
            layer = Layer(name, kind, self._input(x, y), summarize(y))
            self.layers.append(layer)
            self._latest = weakref.ref(y), version(y), layer.output
            if y.requires_grad:
                # A hook on a view is lost if a later layer works in place.
                viewed_tensor(y).register_hook(partial(self._note_gradient, layer))
        return y

    def _input(self, x: Any, y: Any) -> Summary:
        """Summarize an input, which is most often the latest output."""
        if x is None:
            return Summary()
        latest, latest_version, summary = self._latest
        # A layer that works in place has already overwritten its input.
        is_latest = x is latest() and (x is y or version(x) == latest_version)
        return summary if is_latest else summarize(x)

    def _note_gradient(self, layer: Layer, gradient: Any) -> None:
        if gradient is not None:
            layer.gradient = summarize(gradient)


def summarize(x: Any) -> Summary:
    return statistics.summarize(x.detach())
