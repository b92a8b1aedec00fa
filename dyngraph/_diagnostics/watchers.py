"""Lets several tools watch kernels, gradient rules and calls at once. With none, the core runs no Python for them."""

import threading
from collections.abc import Callable
from functools import partial
from typing import ParamSpec, Protocol, TypeVar, cast

from .._core import Node, Setting, Tensor, device_ids, device_index, opened_devices, watch_kernels, watch_rules

Run = Callable[[], object]
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class Watcher(Protocol):
    """Each method calls `run` once, and `call` returns its result. A kernel's tensors must not be kept."""

    def kernel(self, name: str, run: Run, result: Tensor, inputs: list[Tensor]) -> None: ...

    def rule(self, node: Node, run: Run) -> None: ...

    def call(self, name: str, run: Run, inputs: object) -> object: ...


class _ThreadsOwn(threading.local):
    unwatched = False


_threads_own = _ThreadsOwn()
active: list[Watcher] = []  # innermost first
_devices: set[str] = set()


def add(watcher: Watcher, innermost: bool = False) -> None:
    """Start a watch. The innermost watcher does not see the time that the others take."""
    if device_ids():
        _watch(f"cuda:{device_index('watch')}")
    active.insert(0 if innermost else len(active), watcher)
    _watch("cpu")
    _watch_opened_devices()
    watch_rules(_rule)


def remove(watcher: Watcher) -> None:
    """End a watch, in any order. A second call finishes what Ctrl-C cut short."""
    if watcher in active:
        active.remove(watcher)
    if not active:
        watch_rules(None)
        for device in tuple(_devices):
            watch_kernels(device, None)
        _devices.clear()


def unwatched() -> Setting:
    """A block for a watcher's own computations."""
    return Setting(lambda: _threads_own.unwatched, partial(setattr, _threads_own, "unwatched"), True)


def watched(name: str, function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """The function, with its calls shown to the watchers. It is for work that no kernel may show, such as NumPy's."""

    def call(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        run: Run = partial(function, *args, **kwargs)
        for watcher in tuple(active):
            run = partial(watcher.call, name, run, (args, kwargs))
        return cast(_Result, run())

    return call if active else function


def _watch(device: str) -> None:
    if device not in _devices:
        _devices.add(device)
        watch_kernels(device, _kernel)


def _watch_opened_devices() -> None:
    # To watch a device opens it, which would take memory on those that the program leaves to other processes.
    for index in opened_devices() if active else ():
        _watch(f"cuda:{index}")


def _kernel(name: str, run: Run, result: Tensor, inputs: list[Tensor]) -> None:
    _watch_opened_devices()
    for watcher in () if _threads_own.unwatched else tuple(active):
        run = partial(watcher.kernel, name, run, result, inputs)
    run()


def _rule(node: Node, run: Run) -> None:
    _watch_opened_devices()
    for watcher in tuple(active):
        run = partial(watcher.rule, node, run)
    run()
