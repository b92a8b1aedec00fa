"""The pools of device memory, which are CuPy's, and pinned host memory."""

import operator

from .._core import DeviceLike, PinnedBlock, Tensor, from_address, op, opened_devices, release_cache
from .devices import driver_on


def memory_reserved(device: DeviceLike = None) -> int:
    """The bytes that the pools hold on a device, in use or not, CuPy's own arrays included."""
    with driver_on("memory_reserved", device) as driver:
        return int(driver.reserved_bytes())


def mem_get_info(device: DeviceLike = None) -> tuple[int, int]:
    """A device's free and total memory in bytes, as the driver sees them."""
    with driver_on("mem_get_info", device) as driver:
        free, total = driver.free_and_total_memory()
    return free, total


def empty_cache() -> None:
    """Give the pool's unused memory back to the driver, on every device that has been used."""
    for index in opened_devices():
        release_cache(index)


def set_memory_limit(size: int | None, device: DeviceLike = None) -> None:
    """Keep the pool on a device under a size in bytes. None lifts the limit."""
    if size is not None and operator.index(size) <= 0:
        raise ValueError(f"set_memory_limit: expected a positive number of bytes or None, got {size}")
    with driver_on("set_memory_limit", device) as driver:
        driver.pool().set_limit(size=size or 0)


@op(at="Tensor", complex=True)
def pin_memory(self: Tensor) -> Tensor:
    """The tensor in page-locked host memory, from which copies with `non_blocking=True` overlap other work."""
    if not self.is_cpu:
        raise RuntimeError(f"pin_memory: only a CPU tensor can be pinned; this one is on {self.device}")
    if self.is_pinned():
        return self
    block = PinnedBlock(self.nbytes)
    return from_address("pin_memory", block.address, self.shape, None, self.dtype, "cpu", block).copy_(self)
