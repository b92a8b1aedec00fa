"""The CUDA back end. Importing it enters its kernels in a table; CuPy is loaded only when a device is asked for."""

# Most of them have no Python names, and so no stub.
from . import (  # type: ignore[attr-defined]
    access,
    attention,
    checksum,
    convolution,
    elementwise,
    indexing,
    launching,
    memory,
    normalization,
    products,
    random,
    recurrence,
    reduction,
    rowwise,
    sparse,
    update,
)

__all__ = [
    "access", "attention", "checksum", "convolution", "elementwise", "indexing", "launching", "memory", "normalization",
    "products", "random", "recurrence", "reduction", "rowwise", "sparse", "update",
]  # fmt: skip
