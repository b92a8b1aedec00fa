"""Checkpoints and files of named tensors, in the safetensors format."""

from .checkpoint import load, save
from .snapshot import Snapshot

__all__ = ["Snapshot", "load", "save"]
