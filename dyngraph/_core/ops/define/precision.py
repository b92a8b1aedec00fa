"""A block without autocast."""

from ...dtypes import DType
from .autocast import autocast_dtype, set_autocast
from .switches import Switch


class WithoutAutocast(Switch):
    """Inside the block, autocast is off for these types of device."""

    def __init__(self, *device_types: str) -> None:
        self._device_types = device_types

    def _save(self) -> dict[str, DType]:
        return {kind: dtype for kind in self._device_types if (dtype := autocast_dtype(kind)) is not None}

    def _apply(self, saved: dict[str, DType]) -> None:
        for kind in saved:
            set_autocast(kind, None)

    def _restore(self, saved: dict[str, DType]) -> None:
        for kind, dtype in saved.items():
            set_autocast(kind, dtype)
