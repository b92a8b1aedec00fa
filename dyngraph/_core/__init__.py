"""The engine: tensors, the tape, operations and back ends. Nothing in here is public API."""

# The back end must be complete before the first tensor is made.
from . import cpu

__all__ = ["cpu"]
