"""Lets several tools watch kernels and gradient rules at once. With none, the core runs no Python for them."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Protocol

from .._core.cuda.launching import device_ids, device_index, opened_devices
from .._core.engine import watch_rules
from .._core.tensor import Node, Tensor
from .._core.watching import watch_kernels

Run = Callable[[], object]


class Watcher(Protocol):
    """Each method calls `run` once. The tensors show a kernel's own memory, and must not be kept."""

    def kernel(self, name: str, run: Run, result: Tensor, inputs: list[Tensor]) -> None: ...

    def rule(self, node: Node, run: Run) -> None: ...


class _ThreadsOwn(threading.local):
    unwatched = False


_threads_own = _ThreadsOwn()
_watchers: list[Watcher] = []  # innermost first
_devices: set[str] = set()


def add(watcher: Watcher, innermost: bool = False) -> None:
    """Start a watch. The innermost watcher does not see the time that the others take."""
    if device_ids():
        _watch(f"cuda:{device_index('watch')}")
    _watchers.insert(0 if innermost else len(_watchers), watcher)
    _watch("cpu")
    _watch_opened_devices()
    watch_rules(_rule)


def remove(watcher: Watcher) -> None:
    """End a watch, in any order."""
    _watchers.remove(watcher)
    if not _watchers:
        watch_rules(None)
        while _devices:
            watch_kernels(_devices.pop(), None)


@contextmanager
def unwatched() -> Iterator[None]:
    """For a watcher's own computations."""
    before, _threads_own.unwatched = _threads_own.unwatched, True
    try:
        yield
    finally:
        _threads_own.unwatched = before


def _watch(device: str) -> None:
    if device not in _devices:
        watch_kernels(device, _kernel)
        _devices.add(device)


def _watch_opened_devices() -> None:
    # To watch a device opens it, which would take memory on those that the program leaves to other processes.
    for index in opened_devices() if _watchers else ():
        _watch(f"cuda:{index}")


def _kernel(name: str, run: Run, result: Tensor, inputs: list[Tensor]) -> None:
    _watch_opened_devices()
    for watcher in () if _threads_own.unwatched else tuple(_watchers):
        run = partial(watcher.kernel, name, run, result, inputs)
    run()


def _rule(node: Node, run: Run) -> None:
    _watch_opened_devices()
    for watcher in tuple(_watchers):
        run = partial(watcher.rule, node, run)
    run()
