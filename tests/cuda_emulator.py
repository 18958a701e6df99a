"""Runs xinit's CUDA kernels on the host, behind stand-ins for CuPy's launcher and for the CUDA driver."""

import contextlib
import ctypes
import hashlib
import re
import subprocess
import sys
import threading
from types import SimpleNamespace
from unittest import mock

import cupy
import ml_dtypes
import numpy as np
from cuda.bindings.driver import CUresult

from xinit._backends import cupy as cupy_backend
from xinit._kernels.cuda import launch, with_cupy, with_driver

PROLOGUE = """
template <class T> T min(T a, T b) { return b < a ? b : a; }
template <class T> T max(T a, T b) { return a < b ? b : a; }
template <class T> T __ldg(const T* address) { return *address; }
static unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
struct alignas(8) int2 { int x, y; };
#define memcpy __builtin_memcpy
#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads)
static struct { unsigned x; } threadIdx, blockIdx, gridDim;
static unsigned (*convert)(float);
"""
EPILOGUE = """
extern "C" void run(unsigned blocks, unsigned threads, const void* argument, unsigned (*conversion)(float)) {
  Arguments a;
  memcpy(&a, argument, sizeof a);
  gridDim.x = blocks, convert = conversion;
  for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++)
    for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++) fill(a);
}
extern "C" unsigned size_of_argument() { return sizeof(Arguments); }
"""
# PTX's conversion of two floats puts the first in the high half. NumPy does the rounding here.
CONVERT_PAIR = r'asm\("cvt\.rn\.(\w*)\.f32 %0, %1, %2;" : "=r"\((\S+)\) : "f"\((\S+)\), "f"\((\S+)\)\);'
HALVES = {"f16x2": np.float16, "bf16x2": ml_dtypes.bfloat16}

# Zig's Clang installs with pip. The sanitizer turns a misaligned store or an index overflow into a crash.
COMPILER = [sys.executable, "-m", "ziglang", "cc", "-O1", "-std=c++17", "-shared", "-nostdlib"]
COMPILER += ["-ffp-contract=off", "-fno-strict-aliasing"]
COMPILER += ["-fsanitize=alignment,signed-integer-overflow", "-fsanitize-trap=all"]


def compile_for_host(folder, text):
    path = folder / f"{hashlib.sha256(text.encode()).hexdigest()}.so"
    if not path.exists():
        path.with_suffix(".cpp").write_text(PROLOGUE + text)
        subprocess.run([*COMPILER, path.with_suffix(".cpp"), "-o", path], check=True)
    return ctypes.CDLL(path)


class HostKernel:
    def __init__(self, folder, source, capability):
        half = HALVES.get(re.search(CONVERT_PAIR, source)[1])
        self.convert = ctypes.CFUNCTYPE(ctypes.c_uint, ctypes.c_float)(lambda x: int(half(x).view(np.uint16)))
        text = re.sub(CONVERT_PAIR, r"\2 = convert(\3) << 16 | convert(\4);", source)
        self.library = compile_for_host(folder, f"#define __CUDA_ARCH__ {capability}0\n{text}{EPILOGUE}")
        self.source, self.size = source, self.library.size_of_argument()

    def __call__(self, blocks, threads, argument):
        assert type(blocks) is type(threads) is int
        assert blocks > 0
        assert f"__launch_bounds__({threads})" in self.source
        assert len(argument) == self.size
        self.library.run(blocks, threads, argument, self.convert)


class Emulator:
    """A GPU whose memory is the host's. `launches` records what ran on it."""

    def __init__(self, folder):
        self.folder, self.capability, self.launches = folder, 90, []
        self.sources, self.contexts = {}, {}

    def run(self, kernel, blocks, threads, argument, **where):
        kernel(blocks, threads, argument)
        self.launches.append(SimpleNamespace(is_dense="#if 1\n" in kernel.source, **where))

    def raw_kernel(self, source, name, options):
        assert f" {name}(" in source
        assert "--fmad=false" in options
        kernel = HostKernel(self.folder, source, self.capability)

        def call(grid, block, arguments):
            [blocks], [threads], [argument] = grid, block, arguments
            assert (type(argument), argument.size) == (np.ndarray, 1)  # what CuPy passes by value
            converted = cupy.cuda.function.CNumpyArray(argument)
            self.run(kernel, blocks, threads, ctypes.string_at(converted.ptr, argument.nbytes))

        return call

    def compile_kernel(self, source, architecture, with_nvrtc=with_driver.compile_kernel):
        binary = with_nvrtc(source, architecture)
        self.sources[binary] = source, int(architecture.removeprefix("sm_"))
        return binary

    # The driver's calls. A device's context is named by the device's number.

    def cuDeviceGet(self, index):
        return CUresult.CUDA_SUCCESS, index

    def cuDevicePrimaryCtxRetain(self, device):
        return CUresult.CUDA_SUCCESS, device

    def cuCtxPushCurrent(self, context):
        self.contexts.setdefault(threading.get_ident(), []).append(context)
        return (CUresult.CUDA_SUCCESS,)

    def cuCtxPopCurrent(self):
        return CUresult.CUDA_SUCCESS, self.contexts[threading.get_ident()].pop()

    def cuLibraryLoadData(self, binary, *options):
        return CUresult.CUDA_SUCCESS, HostKernel(self.folder, *self.sources[binary])

    def cuLibraryGetKernel(self, library, name):
        assert f" {name.decode()}(" in library.source
        return CUresult.CUDA_SUCCESS, library

    def cuLaunchKernel(self, kernel, blocks, y, z, threads, ty, tz, shared, stream, pointers, extra):
        assert (y, z, ty, tz, shared, extra) == (1, 1, 1, 1, 0, 0)
        [context] = self.contexts[threading.get_ident()]
        argument = ctypes.string_at(ctypes.c_void_p.from_address(pointers).value, kernel.size)
        self.run(kernel, blocks, threads, argument, device=context, stream=stream)
        return (CUresult.CUDA_SUCCESS,)


def on_device(x):
    """View a NumPy array as a CuPy array."""
    memory = cupy.cuda.UnownedMemory(x.ctypes.data, 0, x, device_id=0)
    return cupy.ndarray(x.shape, x.dtype, cupy.cuda.MemoryPointer(memory, 0), x.strides)


class Device(contextlib.nullcontext):
    def __init__(self, index=None):
        super().__init__()
        self.id = index or 0


@contextlib.contextmanager
def emulated(folder):
    gpu = Emulator(folder)
    with (
        mock.patch.multiple(cupy, RawKernel=gpu.raw_kernel, asarray=on_device),
        mock.patch.multiple(cupy.cuda, Device=Device, get_current_stream=lambda: SimpleNamespace(ptr=0)),
        mock.patch.multiple(with_driver, driver=gpu, compile_kernel=gpu.compile_kernel),
        mock.patch.object(launch, "MAX_BLOCKS", 2),  # few enough that threads have to loop
    ):
        forget_kernels()
        try:
            yield gpu
        finally:
            forget_kernels()


def forget_kernels():
    for cached in launch._plan, with_cupy._kernel, with_driver._kernel, cupy_backend._table:
        cached.cache_clear()
