"""Switching anomaly detection on and off. The mode holds for all threads."""

import functools
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from .._core import Switch

if TYPE_CHECKING:
    from .._diagnostics.anomaly_detector import Detector


class _Mode(NamedTuple):
    enabled: bool
    check_nan: bool


# The mode outside all blocks, then that of each open one. The last holds. Blocks on several threads end in any order.
_modes: dict[object, _Mode] = {None: _Mode(enabled=False, check_nan=True)}
_lock = threading.RLock()


@functools.cache
def _detector() -> "Detector":
    """Made on first use, which keeps `import dyngraph` short."""
    from .._diagnostics.anomaly_detector import Detector

    return Detector()


def _current() -> _Mode:
    with _lock:
        return next(reversed(_modes.values()))


def _set(block: object, mode: _Mode | None) -> None:
    """Open a block or change its mode. None ends it."""
    with _lock:
        if mode is None:
            _modes.pop(block, None)
        else:
            _modes[block] = mode
        _detector().switch(*_current())


def is_anomaly_enabled() -> bool:
    """Whether anomaly detection is on. The mode holds for all threads."""
    return _current().enabled


def is_anomaly_check_nan_enabled() -> bool:
    """Whether anomaly detection, when on, looks for NaNs."""
    return _current().check_nan


class detect_anomaly(Switch):
    """Inside this block or decorated function, an operation that makes a NaN raises an error with the user's line.

    Any error in backward also gets the line of its forward operation; with `check_nan=False` that is all.
    """

    def __init__(self, check_nan: bool = True) -> None:
        self._choose(True, check_nan)

    def _choose(self, enabled: bool, check_nan: bool) -> None:
        self._mode = _Mode(enabled, check_nan)
        for flag in self._mode:
            if not isinstance(flag, bool):
                raise TypeError(f"{type(self).__name__}: expected True or False, got {flag!r}")

    def _save(self) -> object:
        return object()

    def _apply(self, block: object) -> None:
        _set(block, self._mode)

    def _restore(self, block: object) -> None:
        _set(block, None)

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def detecting(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        return detecting


class set_detect_anomaly(detect_anomaly):
    """Switch anomaly detection: from now on if simply called, or inside a `with` block or a decorated function."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        self._choose(mode, check_nan)
        with _lock:
            block, before = next(reversed(_modes.items()))
            self._before_call = {block: before}
            _set(block, self._mode)

    def _undo_call(self) -> None:
        with _lock:
            for block in self._before_call.keys() & _modes.keys():
                _set(block, self._before_call.pop(block))

    def _save(self) -> object:
        self._undo_call()
        return super()._save()

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        self._undo_call()
        return super().__call__(function)
