"""`check` and `calibrate` for PyTorch models."""

from typing import Any

import torch
from torch import nn

from xinit._check.autodiff.torch import TorchRecorder
from xinit._check.lsuv import Calibrator
from xinit._check.report import Report, report_on
from xinit.torch._check_hooks import observed, weights_of
from xinit.torch._walk import Module


def check(model: nn.Module, /, *args: Any, **kwargs: Any) -> Report:
    """Run ``model(*args, **kwargs)`` forward and backward, and report on its signals, gradients and weights.

    The model runs in the mode that it is in, and is left as it was.

    Examples
    --------
    >>> model = torch.nn.Sequential(*(torch.nn.Linear(64, 64, bias=False) for _ in range(30)))
    >>> [problem.kind for problem in xinit.torch.check(model, torch.randn(32, 64)).problems]
    ['vanishing']
    """
    weights = weights_of(model)
    with observed(model, args, kwargs) as run:
        record = TorchRecorder().record(run)
    return report_on(record, weights)


def calibrate(model: Module, /, *args: Any, **kwargs: Any) -> Module:
    """Rescale each matrix in place, so that its output has unit variance in ``model(*args, **kwargs)``.

    Frozen weights, zero weights and embeddings stay as they are. A tied weight is scaled for its first use.
    """
    matrices = {weight.key: weight.values for weight in weights_of(model)}
    calibrator = Calibrator()
    with torch.no_grad():
        with observed(model, args, kwargs) as run:
            run(calibrator)
        for key, factor in calibrator.factors.items():
            matrices[key].mul_(factor)
    return model
