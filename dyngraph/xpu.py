"""Intel's GPUs, which dyngraph does not use."""

from .mps import device_count, empty_cache, is_available, manual_seed

manual_seed_all = manual_seed
is_initialized = is_available

__all__ = ["device_count", "empty_cache", "is_available", "is_initialized", "manual_seed", "manual_seed_all"]
