"""The part of the engine that only `vmap` needs. Like `_core` itself, it holds what the layers above may import."""

from .crossing import Crossing
from .batching import Batching, innermost_batching

__all__ = ["Batching", "Crossing", "innermost_batching"]
