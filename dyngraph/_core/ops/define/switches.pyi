from collections.abc import Callable
from typing import Any, Self

class Switch:
    def __enter__(self) -> Self: ...
    def __exit__(self, kind: object = None, error: object = None, traceback: object = None) -> None: ...

class Setting(Switch):
    def __init__(self, read: Callable[[], Any], write: Callable[[Any], object], value: object) -> None: ...

class GradMode(Switch):
    _enabled: bool
    def __init__(self, mode: bool) -> None: ...

class Undifferentiated(GradMode):
    def __init__(self) -> None: ...

class ImmediateGradMode(GradMode):
    def _undo_call(self) -> None: ...

RECORDING: GradMode
NOT_RECORDING: GradMode

def open_switches() -> list[Switch]: ...
