"""Runs xinit's CUDA kernels and their launch code on the host, over CuPy arrays that point at host memory."""

import contextlib
import ctypes
import functools
import hashlib
import re
import subprocess
import sys
from types import SimpleNamespace
from unittest import mock

import cupy
import numpy as np

from xinit._kernels.cuda import launch as cuda_kernel

# Each block runs twice: up to the barrier, to fill shared memory, and then to the end.
SHIM = """
template <class T> T min(T a, T b) { return b < a ? b : a; }
template <class T> T max(T a, T b) { return a < b ? b : a; }
#define memcpy __builtin_memcpy
#define __global__
#define __device__
#define __shared__ static
#define __syncthreads() if (loading) return
static struct { unsigned x; } threadIdx, blockIdx, blockDim, gridDim;
static bool loading;
extern "C" void place(unsigned thread, unsigned block, unsigned threads, unsigned blocks, bool first_pass) {
  threadIdx.x = thread, blockIdx.x = block, blockDim.x = threads, gridDim.x = blocks, loading = first_pass;
}
"""
# Zig's Clang installs with pip. The sanitizer turns a misaligned store or an index overflow into a crash.
COMPILER = [
    sys.executable,
    "-m",
    "ziglang",
    "cc",
    "-O1",
    "-std=c++17",
    "-shared",
    "-nostdlib",
    "-ffp-contract=off",
]
COMPILER += ["-fno-strict-aliasing", "-fsanitize=alignment,signed-integer-overflow", "-fsanitize-trap=all"]
SCALARS = {
    "unsigned": np.uint32,
    "int": np.int32,
    "long long": np.int64,
    "float": np.float32,
    "double": np.float64,
}


def on_device(x):
    """View a NumPy array as a CuPy array."""
    memory = cupy.cuda.UnownedMemory(x.ctypes.data, 0, x, device_id=0)
    return cupy.ndarray(x.shape, x.dtype, cupy.cuda.MemoryPointer(memory, 0), x.strides)


class HostKernel:
    """Stands in for `cupy.RawKernel`."""

    def __init__(self, folder, source, name, options):
        assert "--fmad=false" in options
        path = folder / f"{hashlib.sha256(source.encode()).hexdigest()}.so"
        if not path.exists():
            path.with_suffix(".cpp").write_text(SHIM + source)
            subprocess.run([*COMPILER, path.with_suffix(".cpp"), "-o", path], check=True)
        self.library, self.name = ctypes.CDLL(path), name
        declarations = re.search(rf"void {name}\((.*?)\)", source, re.DOTALL)[1].split(",")
        self.types = [declaration.strip().rpartition(" ")[0] for declaration in declarations]
        self.passes = [True, False] if "__syncthreads" in source else [False]

    def __call__(self, grid, block, arguments):
        values = []
        for declared, argument in zip(self.types, arguments, strict=True):
            if isinstance(argument, cupy.ndarray):
                assert argument.dtype == SCALARS[declared.removeprefix("const ").removesuffix("*")]
                argument = np.uintp(argument.data.ptr)
            assert type(argument) is (np.uintp if declared.endswith("*") else SCALARS[declared]), declared
            values.append(np.ctypeslib.as_ctypes_type(argument.dtype)(argument.item()))
        [blocks], [threads] = grid, block
        assert type(blocks) is type(threads) is int
        for number in range(blocks):
            for first_pass in self.passes:
                for thread in range(threads):
                    self.library.place(thread, number, threads, blocks, first_pass)
                    self.library[self.name](*values)


class Device(contextlib.nullcontext):
    def __init__(self, index=None):
        super().__init__()
        self.id = index or 0


@contextlib.contextmanager
def emulated(folder):
    with (
        mock.patch.multiple(cupy, RawKernel=functools.partial(HostKernel, folder), asarray=on_device),
        mock.patch.multiple(cupy.cuda, Device=Device, get_current_stream=lambda: SimpleNamespace(ptr=0)),
        mock.patch.multiple(cuda_kernel, THREADS=8, MAX_BLOCKS=3),  # few enough that threads have to loop
    ):
        try:
            yield
        finally:
            cuda_kernel._kernel.cache_clear()
            cuda_kernel._table.cache_clear()
