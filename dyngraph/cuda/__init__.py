"""CUDA devices: finding them, waiting for them, and their memory. CuPy is imported on first use."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from .._core import TENSOR_TYPES as _TENSOR_TYPES
from .._core import (
    OutOfMemoryError,
    device_ids,
    max_memory_allocated,
    memory_allocated,
    reset_peak_memory_stats,
    synchronize,
)
from .._lazy import import_on_first_use as _import_on_first_use
from .devices import (
    DeviceProperties,
    current_device,
    device,
    device_count,
    device_query,
    get_device_capability,
    get_device_name,
    get_device_properties,
    is_available,
    is_bf16_supported,
    is_cudnn_enabled,
    is_initialized,
    set_allow_tf32,
    set_cudnn,
    set_device,
)
from .memory import empty_cache, mem_get_info, memory_reserved, set_memory_limit
from .random import (
    get_rng_state,
    get_rng_state_all,
    initial_seed,
    manual_seed,
    manual_seed_all,
    seed,
    seed_all,
    set_rng_state,
    set_rng_state_all,
)
from .streams import Event, Stream, current_stream, default_stream, set_stream, stream

if _TYPE_CHECKING:
    from . import amp  # noqa: F401

_import_on_first_use(__name__, "amp")

BoolTensor = _TENSOR_TYPES["cuda.BoolTensor"]
ByteTensor = _TENSOR_TYPES["cuda.ByteTensor"]
CharTensor = _TENSOR_TYPES["cuda.CharTensor"]
ShortTensor = _TENSOR_TYPES["cuda.ShortTensor"]
IntTensor = _TENSOR_TYPES["cuda.IntTensor"]
LongTensor = _TENSOR_TYPES["cuda.LongTensor"]
HalfTensor = _TENSOR_TYPES["cuda.HalfTensor"]
BFloat16Tensor = _TENSOR_TYPES["cuda.BFloat16Tensor"]
FloatTensor = _TENSOR_TYPES["cuda.FloatTensor"]
DoubleTensor = _TENSOR_TYPES["cuda.DoubleTensor"]

__all__ = [
    "BFloat16Tensor",
    "BoolTensor",
    "ByteTensor",
    "CharTensor",
    "DeviceProperties",
    "DoubleTensor",
    "Event",
    "FloatTensor",
    "HalfTensor",
    "IntTensor",
    "LongTensor",
    "OutOfMemoryError",
    "ShortTensor",
    "Stream",
    "current_device",
    "current_stream",
    "default_stream",
    "device",
    "device_count",
    "device_ids",
    "device_query",
    "empty_cache",
    "get_device_capability",
    "get_device_name",
    "get_device_properties",
    "get_rng_state",
    "get_rng_state_all",
    "initial_seed",
    "is_available",
    "is_bf16_supported",
    "is_cudnn_enabled",
    "is_initialized",
    "manual_seed",
    "manual_seed_all",
    "max_memory_allocated",
    "mem_get_info",
    "memory_allocated",
    "memory_reserved",
    "reset_peak_memory_stats",
    "seed",
    "seed_all",
    "set_allow_tf32",
    "set_cudnn",
    "set_device",
    "set_memory_limit",
    "set_rng_state",
    "set_rng_state_all",
    "set_stream",
    "stream",
    "synchronize",
]
