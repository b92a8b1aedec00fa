"""Tools round a training loop. Each is imported when it is first named."""

from importlib import import_module
from types import ModuleType

_LAZY = ("_pytree", "checkpoint", "data", "hooks", "tensorboard")


def __getattr__(name: str) -> ModuleType:
    if name not in _LAZY:
        raise AttributeError(f"module 'dyngraph.utils' has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")
