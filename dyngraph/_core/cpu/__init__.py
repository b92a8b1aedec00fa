"""The CPU back end. Importing a module enters its kernels in the back end's table."""

# Most of them have no Python names, and so no stub.
from . import convolution, elementwise, indexing, memory, pooling, products, random, reduction, rowwise, update  # type: ignore[attr-defined]

__all__ = [
    "convolution", "elementwise", "indexing", "memory", "pooling", "products", "random", "reduction", "rowwise",
    "update",
]  # fmt: skip
