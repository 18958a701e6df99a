"""PyTorch's generators."""

from typing import Any

import torch

from xinit._rng.adapter import Adapter


class TorchAdapter(Adapter):
    def key_words(self, rng: Any) -> tuple[int, ...] | None:
        if not isinstance(rng, torch.Generator):
            return None
        return tuple(torch.randint(2**32, (2,), generator=rng, device=rng.device).tolist())

    def device_of(self, rng: Any) -> Any:
        return rng.device if isinstance(rng, torch.Generator) and rng.device.type != "cpu" else None

    def default_rng(self, device: Any) -> Any:
        return torch.default_generator  # the CPU's for every device, so that one seed serves them all


ADAPTER = TorchAdapter()
