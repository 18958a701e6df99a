"""Layer-sequential unit variance (Mishkin and Matas, 2016), in a single forward pass."""

import math
from collections.abc import Callable, Hashable
from typing import Any

from xinit._check.calls import Call, first_signal
from xinit._check.statistics import Summary, summarize

_TOLERANCE = 0.01
_ATTEMPTS = 20  # one is enough without a bias


class Calibrator:
    """The hook that finds a factor for each matrix, and lets the model go on as if it were applied.

    The framework applies `factors` after the pass, so an error leaves the model as it was.
    """

    def __init__(self, summarize: Callable[[Any], Summary] = summarize) -> None:
        self.factors: dict[Hashable, float] = {}
        self._summarize = summarize

    def __call__(self, call: Call) -> Any:
        if call.matrix is None or first_signal(call.outputs) is None:
            return call.outputs
        key, rerun = call.matrix
        if key in self.factors:
            return rerun(self.factors[key])
        self.factors[key], outputs = self._fit(call, rerun)
        return outputs

    def _fit(self, call: Call, rerun: Callable[[float], Any]) -> tuple[float, Any]:
        factor, outputs = 1.0, call.outputs
        std = self._std(outputs)
        if not math.isfinite(std):
            raise ValueError(
                f"cannot calibrate {call.name}, whose output has NaN or infinite values; "
                "run check to find their source"
            )
        for _ in range(_ATTEMPTS):
            if abs(std - 1) < _TOLERANCE:
                return factor, outputs
            if not 0 < std < math.inf:
                break
            factor /= std
            outputs = rerun(factor)
            std = self._std(outputs)
        # No factor helps: the weight or the input is zero, or the bias alone is too large.
        return 1.0, call.outputs

    def _std(self, outputs: Any) -> float:
        return self._summarize(first_signal(outputs)).std
