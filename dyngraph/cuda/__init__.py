"""CUDA devices: finding them, waiting for them, and their memory. CuPy is imported on first use."""

from .._core.cuda.launching import device_ids, synchronize
from .._core.cuda.memory import max_memory_allocated, memory_allocated, reset_peak_memory_stats
from .devices import (
    DeviceProperties,
    current_device,
    device,
    device_count,
    device_query,
    get_device_name,
    get_device_properties,
    is_available,
    is_bf16_supported,
    manual_seed,
    manual_seed_all,
    set_allow_tf32,
    set_device,
)
from .event import Event
from .memory import empty_cache, mem_get_info, memory_reserved, set_memory_limit

__all__ = [
    "DeviceProperties",
    "Event",
    "current_device",
    "device",
    "device_count",
    "device_ids",
    "device_query",
    "empty_cache",
    "get_device_name",
    "get_device_properties",
    "is_available",
    "is_bf16_supported",
    "manual_seed",
    "manual_seed_all",
    "max_memory_allocated",
    "mem_get_info",
    "memory_allocated",
    "memory_reserved",
    "reset_peak_memory_stats",
    "set_allow_tf32",
    "set_device",
    "set_memory_limit",
    "synchronize",
]
