"""The machine's GPUs, whatever their kind. For dyngraph that is CUDA."""

from types import ModuleType

from . import cuda as _cuda
from ._core import UPWARD, Device, DeviceLike
from .cuda import device_count as device_count
from .cuda import empty_cache as empty_cache
from .cuda import is_available as is_available
from .cuda import max_memory_allocated as max_memory_allocated
from .cuda import memory_allocated as memory_allocated
from .cuda import memory_reserved as memory_reserved
from .cuda import reset_peak_memory_stats as reset_peak_memory_stats

current_device_index = _cuda.current_device
set_device_index = _cuda.set_device


def current_accelerator(check_available: bool = False) -> Device | None:
    """The CUDA device type, if there is such a device."""
    return Device("cuda") if is_available() else None


def get_device_module(device: DeviceLike = None) -> ModuleType:
    """The module for a kind of device, such as `cuda`; without one, for the machine's accelerator or else the CPU."""
    kind = (current_accelerator() or Device("cpu") if device is None else Device(device)).type
    if kind not in ("cpu", "cuda", "mps", "xpu"):
        raise RuntimeError(f"get_device_module: there is no module for the device {kind!r}")
    module: ModuleType = UPWARD.find_module(f"{__package__}.{kind}")
    return module


def synchronize(device: DeviceLike = None, /) -> None:
    """Wait for all that a GPU has been asked to do."""
    _cuda.synchronize(device)
