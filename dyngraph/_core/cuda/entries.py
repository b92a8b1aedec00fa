"""Importing this enters every kernel in the back end's table. That waits until a device is opened."""

# Most of them have no Python names, and so no stub.
from . import (  # type: ignore[attr-defined]  # noqa: F401
    access,
    attention,
    checksum,
    convolution,
    elementwise,
    indexing,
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
