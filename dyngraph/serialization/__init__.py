"""Checkpoints and files of named tensors, in the safetensors format or PyTorch's."""

from .allowlist import add_safe_globals, clear_safe_globals, get_safe_globals, safe_globals
from .checkpoint import load, save
from .snapshot import Snapshot

__all__ = ["Snapshot", "add_safe_globals", "clear_safe_globals", "get_safe_globals", "load", "safe_globals", "save"]
