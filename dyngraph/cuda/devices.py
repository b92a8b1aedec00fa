"""Which devices there are, which one is current, and their settings."""

import contextlib
from collections.abc import Iterator
from types import ModuleType
from typing import NamedTuple

from .._core import (
    DeviceLike,
    Setting,
    cuda_convolution_settings,
    cuda_matmul_settings,
    device_ids,
    device_index,
    is_cudnn_on,
    opened_devices,
    require_driver,
    switch_cudnn,
)


class DeviceProperties(NamedTuple):
    name: str
    major: int
    minor: int
    total_memory: int
    multi_processor_count: int


@contextlib.contextmanager
def driver_on(op: str, device: DeviceLike) -> Iterator[ModuleType]:
    """The driver, with a device made current."""
    index = device_index(op, device)
    driver = require_driver(op)
    with driver.on_device(index):
        yield driver


def is_available() -> bool:
    """Whether CuPy, a driver and a device are all there. Asking for a device says which is missing."""
    return device_count() > 0


def device_count() -> int:
    """How many CUDA devices can be used."""
    return len(device_ids())


def current_device() -> int:
    """The index that "cuda" stands for in this thread. CuPy has the same current device."""
    return device_index("current_device")


def set_device(device: DeviceLike) -> None:
    """Make a device the current one of this thread."""
    index = device_index("set_device", device)
    require_driver("set_device").set_device(index)


def device(device: DeviceLike) -> Setting:
    """Make a device the current one inside a `with` block."""
    return Setting(current_device, set_device, device)


def get_device_properties(device: DeviceLike = None) -> DeviceProperties:
    """A device's name, compute capability, memory in bytes and number of multiprocessors."""
    index = device_index("get_device_properties", device)
    return DeviceProperties(**require_driver("get_device_properties").properties(index))


def get_device_name(device: DeviceLike = None) -> str:
    """The name that the driver gives a device."""
    return get_device_properties(device).name


def device_query(device: DeviceLike = None) -> str:
    """One line that describes a device."""
    found = get_device_properties(device)
    return (
        f"cuda:{device_index('device_query', device)}: {found.name}, compute capability {found.major}.{found.minor}, "
        f"{found.multi_processor_count} multiprocessors, {found.total_memory / 2**30:.1f} GiB"
    )


def get_device_capability(device: DeviceLike = None) -> tuple[int, int]:
    """A device's compute capability, as (major, minor)."""
    found = get_device_properties(device)
    return found.major, found.minor


def is_initialized() -> bool:
    """Whether this process has used a CUDA device."""
    return bool(opened_devices())


def is_bf16_supported() -> bool:
    """Whether the current device multiplies bfloat16 matrices in hardware."""
    return get_device_properties().major >= 8


def set_allow_tf32(allowed: bool) -> None:
    """Let float32 products and convolutions round their factors to 10 bits of mantissa. It is off at the start."""
    if not isinstance(allowed, bool):
        raise TypeError(f"set_allow_tf32: expected True or False, got {allowed!r}")
    cuda_matmul_settings.allow_tf32 = cuda_convolution_settings.allow_tf32 = allowed


def set_cudnn(enabled: bool) -> None:
    """Send convolution, attention, `relu`, `relu6`, `sigmoid` and `tanh` to cuDNN. It is off at the start."""
    if not isinstance(enabled, bool):
        raise TypeError(f"set_cudnn: expected True or False, got {enabled!r}")
    switch_cudnn(enabled)


def is_cudnn_enabled() -> bool:
    """What `set_cudnn` has set."""
    return is_cudnn_on()
