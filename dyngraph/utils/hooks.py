"""The handle that comes of registering a hook on a tensor, a module or an optimizer."""

from .._hooks import RemovableHandle

__all__ = ["RemovableHandle"]
