"""Making a module without the cost of its initial values."""

import inspect
from typing import Any

from ..._core import DeviceLike
from ..modules.module import AnyModule, Module

__all__ = ["skip_init"]


def skip_init(module_cls: type[AnyModule], *args: Any, device: DeviceLike = "cpu", **kwargs: Any) -> AnyModule:
    """A module whose parameters and buffers are uninitialised. Its constructor must take `device` and pass it on."""
    if not (isinstance(module_cls, type) and issubclass(module_cls, Module)):
        raise RuntimeError(f"skip_init: expected a class of modules, got {module_cls!r}")
    if "device" not in inspect.signature(module_cls).parameters:
        raise RuntimeError(f"skip_init: {module_cls.__name__} takes no `device`")
    kwargs["device"] = "meta"
    return module_cls(*args, **kwargs).to_empty(device="cpu" if device is None else device)
