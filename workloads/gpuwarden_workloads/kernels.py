"""The package's CUDA kernels: compiled and launched by CuPy, on PyTorch's tensors.

Both libraries use the default stream of the primary context, so their work stays in order.
"""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy
import torch

SOURCES = Path(__file__).parent / "cuda"
BLOCK = 128

SCALARS = {
    "int": numpy.int32,
    "unsigned": numpy.uint32,
    "size_t": numpy.uint64,
    "float": numpy.float32,
    "double": numpy.float64,
}
ELEMENTS = {
    "int": torch.int32,
    "unsigned": torch.int32,
    "uint4": torch.int32,
    "float": torch.float32,
    "float2": torch.float32,
    "float4": torch.float32,
    "double": torch.float64,
}

Launcher = Callable[[int, tuple[Any, ...]], None]


def source(file: str) -> str:
    """The text of `cuda/<file>.cu`, after the definitions that all kernels share."""
    return (SOURCES / "common.cu").read_text() + (SOURCES / f"{file}.cu").read_text()


def compile_kernel(code: str, name: str) -> Launcher:
    """A function that launches `name` on at least so many threads."""
    import cupy

    kernel = cupy.RawKernel(code, name)
    return lambda threads, arguments: kernel((-(-threads // BLOCK),), (BLOCK,), arguments)


class Kernel:
    """One kernel. CUDA checks no arguments, so they are checked here against its signature."""

    def __init__(self, file: str, name: str) -> None:
        code = source(file)
        signature = re.search(rf"KERNEL {name}\(([^)]*)\)", code)
        if signature is None:
            raise LookupError(f"{file}.cu has no kernel named {name}")
        self._name = name
        self._types = [text.replace("const ", "").split()[0] for text in signature[1].split(",")]
        self._launch = compile_kernel(code, name)

    def __call__(self, threads: int, *arguments: Any) -> None:
        pairs = zip(self._types, arguments, strict=True)
        self._launch(threads, tuple(self._convert(kind, value) for kind, value in pairs))

    def _convert(self, kind: str, value: Any) -> Any:
        if not kind.endswith("*"):
            return SCALARS[kind](value)
        if value.dtype != ELEMENTS[kind[:-1]] or not value.is_contiguous():
            raise TypeError(f"{self._name} needs a contiguous tensor for its {kind}")
        return numpy.uint64(value.data_ptr())
