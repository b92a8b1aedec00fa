"""Which device a loaded storage goes to."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from .._core import Device, Tensor, cuda_device_ids

MapLocation: TypeAlias = str | Device | Mapping[Any, Any] | Callable[[Tensor, str], Tensor | None] | None
Mover: TypeAlias = Callable[[Tensor, str], Tensor]


def mover(map_location: MapLocation) -> Mover:
    """A function that takes flat memory on the CPU and the device that it was saved from, and moves it."""
    if map_location is None:
        return _restore
    if isinstance(map_location, str | Device):
        device = Device(map_location)
        return lambda memory, saved: memory.to(device)
    if isinstance(map_location, Mapping):
        devices = {str(saved): Device(wanted) for saved, wanted in map_location.items()}
        return lambda memory, saved: memory.to(devices[saved]) if saved in devices else _restore(memory, saved)
    if callable(map_location):
        return lambda memory, saved: _checked(map_location(memory, saved), memory, saved)
    raise TypeError(
        f"load: map_location must be a device, a dict of devices or a function, got {type(map_location).__name__}"
    )


def _restore(memory: Tensor, saved: str) -> Tensor:
    """On the device that it was saved from, if this machine has it."""
    present = saved != "cpu" and saved in [f"cuda:{index}" for index in cuda_device_ids()]
    return memory.to(Device(saved)) if present else memory


def _checked(moved: object, memory: Tensor, saved: str) -> Tensor:
    if moved is None:
        return _restore(memory, saved)
    if not isinstance(moved, Tensor):
        raise TypeError(
            f"load: map_location must return its first argument, moved, or None; got {type(moved).__name__}"
        )
    if moved.shape != memory.shape or moved.dtype is not memory.dtype:
        raise RuntimeError(
            f"load: map_location was given {memory.dtype.name} of shape {tuple(memory.shape)} "
            f"and returned {moved.dtype.name} of shape {tuple(moved.shape)}"
        )
    return moved.detach().contiguous()
