"""Compiles each kernel once in a process, when it is first worth the wait."""

import importlib
import os
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from xinit._kernels.cpu import threads

# Compiling takes as long as drawing this many values with array operations, which give the same bits.
PATIENCE = 1 << 20
CALL_COST = 1 << 16  # what each such draw counts for, beyond its size

# A fork waits for a compilation, since a child could not finish it or release LLVM's locks.
_COMPILING = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_COMPILING.acquire, after_in_parent=_COMPILING.release, after_in_child=_COMPILING.release
    )


class Loader:
    """Holds the kernels. `blocks` overrides this processor's batch width, for tests and benchmarks."""

    def __init__(self, patience: int = PATIENCE, blocks: int | None = None) -> None:
        self._patience, self._blocks = patience, blocks
        self._kernels: dict[tuple[Any, ...], Callable[..., None]] = {}

    def is_worth_loading(self, size: int) -> bool:
        """Count a draw of `size` values, and say whether the draws so far call for kernels."""
        if self._patience > 0:
            self._patience -= size + CALL_COST
        return self._patience <= 0

    def kernel(self, *variant: Any) -> Callable[..., None]:
        """Return the kernel of a module in `programs`, given its name and arguments."""
        if variant not in self._kernels:
            threads.run_whole(partial(self._compile, variant))
        return self._kernels[variant]

    def _compile(self, variant: tuple[Any, ...]) -> None:
        with _COMPILING:
            if variant not in self._kernels:
                from xinit._kernels.cpu import compiler

                name, *arguments = variant
                program = importlib.import_module(f"{__package__}.programs.{name}")
                processor = compiler.Processor.host(self._blocks)
                function = program.write(processor.blocks, *arguments)
                self._kernels[variant] = processor.compile(function)
