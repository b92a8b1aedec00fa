"""A stand-in for CuPy with two emulated devices. See the README beside this package."""

import os

from numpy import float32, float64, int32, int64

from . import cuda, fft, linalg, machine, toolchain
from .arrays import RawKernel, asarray, asnumpy, empty, empty_like, from_dlpack, ndarray

__all__ = [
    "RawKernel", "asarray", "asnumpy", "cuda", "empty", "empty_like", "fft", "float32", "float64", "from_dlpack",
    "get_default_memory_pool", "int32", "int64", "linalg", "machine", "ndarray",
]  # fmt: skip

os.environ.setdefault("DYNGRAPH_CACHE_DIR", str(toolchain.BUILD / "cache"))
# Guards and poison need each tensor to have a fresh block of its exact size.
os.environ.setdefault("DYNGRAPH_CUDA_NO_CACHING", "1")


def get_default_memory_pool():
    return cuda.memory.default_pool
