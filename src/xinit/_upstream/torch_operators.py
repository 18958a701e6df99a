"""What PyTorch's private schemas say about one of its operators."""

from functools import cache
from typing import Any

import torch


class Operator:
    def __init__(self, op: Any) -> None:
        schema = op._schema
        self.op = op
        self.name: str = op.overloadpacket.__name__
        self.kind = self.name.removeprefix("new_").removesuffix("_like")  # "ones" for `ones_like`
        # Collectives, extensions and quantization have effects that their schemas do not show.
        self.can_wait: bool = op.namespace == "aten" and "quantize" not in self.name
        self.draws = torch.Tag.nondeterministic_seeded in op.tags
        self.is_elementwise = torch.Tag.pointwise in op.tags or self.name in ("tril", "triu")
        # `lift_fresh` is formally a view, but it is how `torch.tensor` announces a new tensor.
        self.is_view: bool = (op.is_view and self.name != "lift_fresh") or torch.Tag.inplace_view in op.tags
        # Under inference mode, `to` and `reshape` arrive whole, and may or may not copy.
        self.may_copy: bool = op.is_view and op.has_kernel_for_dispatch_key(
            torch._C.DispatchKey.CompositeImplicitAutograd
        )
        self._names = [argument.name for argument in schema.arguments]
        written = [each for each in schema.arguments if each.alias_info and each.alias_info.is_write]
        self._written = [argument.name for argument in written]
        self.has_device = "device" in self._names
        self.has_out = any(argument.kwarg_only for argument in written)
        self.has_results = bool(schema.returns)
        self.is_in_place = bool(written) and all(result.alias_info for result in schema.returns)
        overloads = (getattr(op.overloadpacket, name) for name in op.overloadpacket.overloads())
        self._takes_generator = self.draws and any(
            argument.name == "generator" for each in overloads for argument in each._schema.arguments
        )

    def written(self, args: Any, kwargs: dict[str, Any]) -> list[Any]:
        """Return the tensors that a call changes."""
        values = dict(zip(self._names, args, strict=False)) | kwargs
        names = self._written
        if self.name == "native_batch_norm" and values["training"]:  # its schema leaves these out
            names = ["running_mean", "running_var"]
        groups = (values.get(name) for name in names)
        return [
            x for group in groups for x in (group if isinstance(group, list) else [group]) if x is not None
        ]

    def call_seeded(self, seed: int, args: Any, kwargs: dict[str, Any]) -> Any:
        """Run a random operation on the CPU from `seed`, and leave the global generator as it was."""
        if self._takes_generator:
            position = self._names.index("generator") if "generator" in self._names else len(args)
            generator = torch.Generator().manual_seed(seed)
            return self.op.overloadpacket(*args[:position], **kwargs | {"generator": generator})
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            return self.op(*args, **kwargs)


operator_of = cache(Operator)
