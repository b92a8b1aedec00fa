"""Blocks in which no `__torch_function__` is called."""

from ...overrides import get_disabled, set_disabled
from .switches import Setting

_SUBCLASSES, _MODES = 1, 2


class _Disabling(Setting):
    def __init__(self, bits: int) -> None:
        super().__init__(get_disabled, set_disabled, bits)
        self._bits = bits

    def _apply(self, saved: int) -> None:
        set_disabled(saved | self._bits)


class DisableTorchFunctionSubclass(_Disabling):
    """Inside the block, this thread calls no argument's `__torch_function__`. Modes go on."""

    def __init__(self) -> None:
        super().__init__(_SUBCLASSES)


class DisableTorchFunction(_Disabling):
    """Inside the block, this thread calls no `__torch_function__`, of an argument or of a mode."""

    def __init__(self) -> None:
        super().__init__(_SUBCLASSES | _MODES)


AS_PLAIN_TENSORS = DisableTorchFunctionSubclass()
