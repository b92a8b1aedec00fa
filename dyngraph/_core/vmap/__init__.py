"""The part of the engine that only `vmap` needs. Like `_core` itself, it holds what the layers above may import."""

from .batching import Batching, innermost_batching
from .crossing import Crossing

__all__ = ["Batching", "Crossing", "innermost_batching"]
