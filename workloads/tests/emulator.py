"""Runs the CUDA kernels on the CPU, one thread at a time, through a C++ compiler."""

import ctypes
import functools
import os
import subprocess
import tempfile
from collections.abc import Callable
from typing import Any

PRELUDE = """
#include <algorithm>
#include <math.h>
using std::max;
using std::min;
#define __global__
#define __device__
#define __forceinline__ inline
#define __shared__
#define __constant__ const
#define __syncthreads()
#define __cosf cosf
#define __sinf sinf
#define __powf powf
struct Index { unsigned x; };
static const Index threadIdx = {0}, blockDim = {1};
Index blockIdx;
struct float2 { float x, y; };
struct float4 { float x, y, z, w; };
struct uint4 { unsigned x, y, z, w; };
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }
template <class T> T atomicAdd(T* at, T x) { T old = *at; *at += x; return old; }
template <class T> T atomicMax(T* at, T x) { T old = *at; *at = max(old, x); return old; }
"""
C_TYPES: dict[str, Any] = {
    "int32": ctypes.c_int32,
    "uint32": ctypes.c_uint32,
    "uint64": ctypes.c_uint64,
    "float32": ctypes.c_float,
    "float64": ctypes.c_double,
}
# A real launch is rounded up to whole blocks, so kernels must ignore threads past the end.
SURPLUS_THREADS = 127


@functools.cache
def _library(code: str) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/kernels.so"
        flags = os.environ.get("CXXFLAGS", "-O1").split()
        command = ["c++", *flags, "-shared", "-fPIC", "-x", "c++", "-", "-o", path]
        subprocess.run(command, input=PRELUDE + code, text=True, check=True)
        return ctypes.CDLL(path)


def compile_kernel(code: str, name: str) -> Callable[[int, tuple[Any, ...]], None]:
    """Take the place of `kernels.compile_kernel`."""
    library = _library(code)
    block, function = ctypes.c_uint.in_dll(library, "blockIdx"), library[name]

    def launch(threads: int, arguments: tuple[Any, ...]) -> None:
        values = [C_TYPES[value.dtype.name](value.item()) for value in arguments]
        for index in range(threads + SURPLUS_THREADS):
            block.value = index
            function(*values)

    return launch
