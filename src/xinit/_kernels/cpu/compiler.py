"""Turns LLVM IR into a function that Python can call. That is quick enough to need no cache on disk."""

import ctypes
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import binding

from xinit._kernels.cpu.function import Function

binding.initialize_native_target()
binding.initialize_native_asmprinter()

# Philox blocks in one batch. Four registers' worth hides the multiplier's latency, and more would spill.
BLOCKS = {"avx512f": 64, "avx2": 32}
FEWEST_BLOCKS = 16


class Processor(NamedTuple):
    triple: str
    name: str
    features: str
    blocks: int

    @classmethod
    def host(cls, blocks: int | None = None) -> "Processor":
        """Describe this machine. With `blocks`, leave out the instructions that are meant for more."""
        features = _host_features()
        usable = {name: count for name, count in BLOCKS.items() if f"+{name}" in features}
        blocks = blocks or max(usable.values(), default=FEWEST_BLOCKS)
        features += [f"-{name}" for name, count in usable.items() if count > blocks]
        return cls(binding.get_process_triple(), binding.get_host_cpu_name(), ",".join(features), blocks)

    def machine(self) -> Any:
        target = binding.Target.from_triple(self.triple)
        return target.create_target_machine(self.name, self.features, opt=2, jit=True)

    def compile(self, function: Function) -> Callable[..., None]:
        """Return a callable that takes the packed arguments as bytes, and releases the GIL."""
        context = binding.create_context()  # the global one may be in use by Numba
        engine = binding.create_mcjit_compiler(
            binding.parse_assembly(function.text(), context), self.machine()
        )
        engine.finalize_object()
        address = engine.get_function_address(function.name)
        engine.detach()  # the code is never freed
        context.detach()
        return ctypes.CFUNCTYPE(None, ctypes.c_char_p)(address)


def _host_features() -> list[str]:
    try:
        return str(binding.get_host_cpu_features().flatten()).split(",")
    except RuntimeError:  # LLVM cannot list them on every system
        return []
