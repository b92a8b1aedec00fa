from . import driver, memory, runtime
from .memory import MemoryPool, alloc_pinned_memory
from .runtime import Device, get_local_runtime_version
from .stream import Event, Stream, get_current_stream, get_elapsed_time

__all__ = [
    "Device",
    "Event",
    "MemoryPool",
    "Stream",
    "alloc_pinned_memory",
    "driver",
    "get_current_stream",
    "get_elapsed_time",
    "get_local_runtime_version",
    "memory",
    "runtime",
]
