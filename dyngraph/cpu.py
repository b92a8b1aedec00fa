"""The CPU, for programs that treat every kind of device alike."""

from ._core import DeviceLike


def is_available() -> bool:
    """Yes."""
    return True


is_initialized = is_available


def device_count() -> int:
    """One, however many cores it has."""
    return 1


def current_device() -> str:
    """Always "cpu"."""
    return "cpu"


def set_device(device: DeviceLike) -> None:
    """There is only one."""


def synchronize(device: DeviceLike = None) -> None:
    """An operation on the CPU has finished when it returns."""
