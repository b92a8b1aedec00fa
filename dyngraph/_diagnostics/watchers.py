"""Lets several tools watch calls, kernels and gradient rules at once. With none, the core runs no Python for them."""

import threading
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any, NamedTuple, ParamSpec, Protocol, TypeVar, cast

from .._core import (
    Node,
    Op,
    Setting,
    Tensor,
    device_ids,
    device_index,
    home_of,
    named,
    opened_devices,
    watch_kernels,
    watch_operations,
    watch_rules,
)

Run = Callable[[], object]
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_Function = TypeVar("_Function", bound=Callable[..., Any])


class Call(NamedTuple):
    """A call of an operation, a layer, a `Function` or a routine. One of the user's callbacks has no name."""

    name: str | None
    inputs: object
    # It runs dyngraph's code alone. The operations in it are its parts, and are not shown as calls.
    is_composite: bool
    # It may compute without kernels, as NumPy does.
    is_foreign: bool = False


class Watcher(Protocol):
    """Each method calls `run` once, and `call` returns its result. A kernel's tensors must not be kept."""

    def kernel(self, name: str, run: Run, result: Tensor, inputs: list[Tensor]) -> None: ...

    def rule(self, node: Node, run: Run) -> None: ...

    def call(self, call: Call, run: Run) -> object: ...


class _ThreadsOwn(threading.local):
    unwatched = False
    in_composite = False


_threads_own = _ThreadsOwn()
active: list[Watcher] = []  # innermost first
_devices: set[str] = set()


def add(watcher: Watcher, innermost: bool = False, meta: bool = False) -> None:
    """Start a watch. The innermost watcher does not see the time that the others take."""
    if device_ids():
        _watch(f"cuda:{device_index('watch')}")
    active.insert(0 if innermost else len(active), watcher)
    _watch("cpu")
    if meta:
        _watch("meta")
    _watch_opened_devices()
    watch_rules(_rule)
    watch_operations(_operation)


def remove(watcher: Watcher) -> None:
    """End a watch, in any order. A second call finishes what Ctrl-C cut short."""
    if watcher in active:
        active.remove(watcher)
    if not active:
        watch_operations(None)
        watch_rules(None)
        for device in tuple(_devices):
            watch_kernels(device, None)
        _devices.clear()


def unwatched() -> Setting:
    """A block for a watcher's own computations."""
    return Setting(lambda: _threads_own.unwatched, partial(setattr, _threads_own, "unwatched"), True)


def watched(name: str, function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """The function, with its calls shown to the watchers. It is for work that no kernel may show, such as NumPy's."""
    if not active:
        return function

    def call(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        shown = Call(name, (args, kwargs), is_ours(function), is_foreign=True)
        return cast(_Result, _show(shown, partial(function, *args, **kwargs)))

    return call


def callback(function: Callable[..., Any]) -> Callable[..., Any]:
    """A hook or a closure of the user's, whose operations are no part of the one that calls it."""
    return lambda *args: _show(Call(None, args, is_composite=False), partial(function, *args))


def runs_user_code(operation: _Function) -> _Function:
    """Decorator, above `op` or `named`: the operations that run inside this one are the user's."""
    vars(operation)["runs_user_code"] = True
    return operation


def name_methods(cls: type) -> None:
    """Make each public method and property that a class of dyngraph's defines `named`."""
    for name, member in tuple(vars(cls).items()) if is_ours(cls) else ():
        if isinstance(member, FunctionType) and not name.startswith("_"):
            setattr(cls, name, named(member))
        elif type(member) is property and isinstance(member.fget, FunctionType) and not name.startswith("_"):
            setattr(cls, name, member.getter(named(member.fget)))


def is_ours(definition: object) -> bool:
    """Whether a function or class is dyngraph's."""
    return home_of(definition).partition(".")[0] == "dyngraph"


def _watch(device: str) -> None:
    if device not in _devices:
        _devices.add(device)
        watch_kernels(device, _kernel)


def _watch_opened_devices() -> None:
    # To watch a device opens it, which would take memory on those that the program leaves to other processes.
    for index in opened_devices() if active else ():
        _watch(f"cuda:{index}")


def _within(composite: bool, run: Run) -> object:
    outer = _threads_own.in_composite
    try:
        _threads_own.in_composite = composite
        return run()
    finally:
        _threads_own.in_composite = outer


def _show(call: Call, run: Run) -> object:
    run = partial(_within, call.is_composite, run)
    for watcher in tuple(active):
        run = partial(watcher.call, call, run)
    return run()


def _name(op: Op, args: tuple[Any, ...]) -> str:
    """As the user knows it: `exp`, `pow` for `__pow__`, and `Adam.step` whichever base class defines that."""
    if op.__qualname__.rpartition(".")[0] in ("", "Tensor") or not args:
        return op.__name__.strip("_") if op.__name__.startswith("__") else op.__name__
    owner = next((each for each in type(args[0]).__mro__ if is_ours(each) == is_ours(op)), type(args[0]))
    return f"{owner.__name__}.{op.__name__}"


def _operation(callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
    """A call of an operation or of a layer. A layer is shown even inside another."""
    if not isinstance(callee, Op):
        call = Call(f"{type(callee).__name__}.forward", (args, kwargs), is_ours(callee.forward))
        return _show(call, partial(callee.forward, *args, **kwargs))
    if _threads_own.in_composite or _threads_own.unwatched:
        return callee.compute(args, kwargs)
    call = Call(_name(callee, args), (args, kwargs), is_ours(callee) and "runs_user_code" not in vars(callee))
    return _show(call, partial(callee.compute, args, kwargs))


def _kernel(name: str, run: Run, result: Tensor, inputs: list[Tensor]) -> None:
    if name == "fill":  # It computes nothing, and a NaN in it was asked for.
        run()
        return
    _watch_opened_devices()
    for watcher in () if _threads_own.unwatched else tuple(active):
        run = partial(watcher.kernel, name, run, result, inputs)
    _within(True, run)


def _rule(node: Node, run: Run) -> None:
    _watch_opened_devices()
    for watcher in tuple(active):
        run = partial(watcher.rule, node, run)
    _within(True, run)
