"""Tensors to and from other libraries, without a copy."""

from typing import Any

from .._core import Tensor, from_dlpack

__all__ = ["from_dlpack", "to_dlpack"]


def to_dlpack(tensor: Tensor) -> Any:
    """A DLPack capsule on the tensor's memory, which one consumer may take."""
    return tensor.detach().__dlpack__()
