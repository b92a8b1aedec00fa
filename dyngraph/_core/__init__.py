"""The engine: tensors, the tape, operations and back ends. Nothing in here is public API."""

# The back ends must be complete before the first tensor is made.
from . import cpu, cuda

__all__ = ["cpu", "cuda"]
