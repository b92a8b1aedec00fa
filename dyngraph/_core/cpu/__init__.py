"""The CPU back end. Importing a module enters its kernels in the back end's table."""

# Most of them have no Python names, and so no stub.
from . import (  # type: ignore[attr-defined]  # noqa: F401
    access,
    attention,
    convolution,
    distances,
    elementwise,
    fourier,
    images,
    indexing,
    linalg,
    memory,
    mending,
    pooling,
    products,
    random,
    recurrence,
    reduction,
    rowwise,
    scans,
    selection,
    sparse,
    update,
)
