"""The CPU back end. Importing a module enters its kernels in the back end's table."""

from . import convolution, elementwise, indexing, memory, pooling, products, random, reduction, rowwise, update

__all__ = [
    "convolution", "elementwise", "indexing", "memory", "pooling", "products", "random", "reduction", "rowwise",
    "update",
]  # fmt: skip
