"""Compiles a kernel with NVRTC and launches it with the CUDA driver, both through `cuda-bindings`."""

import ctypes
from functools import cache
from typing import Any

from cuda.bindings import driver, nvrtc

from xinit._kernels.cuda.source import NAME, OPTIONS, THREADS


class Launcher:
    """Launches in a device's primary context, which is the one that PyTorch uses."""

    def __init__(self, index: int, capability: tuple[int, int]) -> None:
        self._context = _checked(driver.cuDevicePrimaryCtxRetain(_checked(driver.cuDeviceGet(index))))
        major, minor = capability
        # A card that is newer than NVRTC runs the code for the first of its generation.
        is_known = 10 * major + minor in _checked(nvrtc.nvrtcGetSupportedArchs())
        self._architecture = f"sm_{major}{minor if is_known else 0}"

    def launch(self, source: str, blocks: int, argument: bytes, stream: int) -> None:
        kernel, _ = _kernel(source, self._architecture)
        pointer = ctypes.c_char_p(argument)
        pointers = ctypes.addressof(pointer)  # the driver takes an array with a pointer to each argument
        _checked(driver.cuCtxPushCurrent(self._context))  # this thread may have another context, or none
        try:
            _checked(driver.cuLaunchKernel(kernel, blocks, 1, 1, THREADS, 1, 1, 0, stream, pointers, 0))
        finally:
            driver.cuCtxPopCurrent()


def compile_kernel(source: str, architecture: str) -> bytes:
    program = _checked(nvrtc.nvrtcCreateProgram(source.encode(), b"fill.cu", 0, [], []))
    try:
        options = [option.encode() for option in (*OPTIONS, f"--gpu-architecture={architecture}")]
        if nvrtc.nvrtcCompileProgram(program, len(options), options)[0]:
            log = bytes(_checked(nvrtc.nvrtcGetProgramLogSize(program)))
            _checked(nvrtc.nvrtcGetProgramLog(program, log))
            raise RuntimeError(f"NVRTC could not compile xinit's kernel: {log[:-1].decode()}")
        binary = bytes(_checked(nvrtc.nvrtcGetCUBINSize(program)))
        _checked(nvrtc.nvrtcGetCUBIN(program, binary))
        return binary
    finally:
        nvrtc.nvrtcDestroyProgram(program)


@cache
def _kernel(source: str, architecture: str) -> tuple[Any, Any]:
    """Return a kernel that serves every context, and the library that holds it."""
    binary = compile_kernel(source, architecture)
    library = _checked(driver.cuLibraryLoadData(binary, [], [], 0, [], [], 0))
    return _checked(driver.cuLibraryGetKernel(library, NAME.encode())), library


def _checked(result: tuple[Any, ...]) -> Any:
    """Take a call's status, followed by its value if it has one, and return the value."""
    if result[0]:
        raise RuntimeError(f"CUDA could not run xinit's kernel: {result[0].name}")
    return result[-1]
