"""`compile`, which replays a function's kernel calls without its Python, and PyTorch's names around it."""

import functools
from collections.abc import Callable
from contextlib import ContextDecorator
from threading import get_ident
from typing import Any, TypeVar, overload

from .._core import Caller
from .._live import recordings
from .compiled import Compiled, Report, check_hints, every_function, paused
from .modules import compile_module

__all__ = [
    "Report",
    "allow_in_graph",
    "assume_constant_result",
    "compile",
    "cudagraph_mark_step_begin",
    "disable",
    "is_compiling",
    "is_dynamo_compiling",
    "is_exporting",
    "list_backends",
    "report",
    "reset",
    "set_stance",
]

_Function = TypeVar("_Function", bound=Callable[..., Any])


@overload
def compile(model: _Function, *, fullgraph: bool = False, disable: bool = False, **hints: Any) -> _Function: ...
@overload
def compile(
    model: None = None, *, fullgraph: bool = False, disable: bool = False, **hints: Any
) -> Callable[[_Function], _Function]: ...
def compile(model: Any = None, *, fullgraph: bool = False, disable: bool = False, **hints: Any) -> Any:
    """A function or module that does exactly what the given one does, and sooner. Without one, a decorator.

    A call replays the kernel calls of an earlier one if nothing that the function reads has changed but the values in
    tensors. Any other call runs eagerly. With `fullgraph`, a function that cannot be replayed raises. The hints are
    PyTorch's `backend`, `dynamic`, `mode`, `name`, `options`, and its other arguments.
    """
    check_hints(hints)
    if model is None:
        return functools.partial(compile, fullgraph=fullgraph, disable=disable)
    if not callable(model):
        raise TypeError(f"compile: expected a function or a module, got {type(model).__name__}")
    if disable:
        return model
    if isinstance(model, Caller):
        return compile_module(model, fullgraph)
    return Compiled(model._wrapped() if isinstance(model, Compiled) else model, fullgraph)


def report(compiled: Any) -> Report:
    """What has become of the calls of a compiled function, method or module."""
    for each in (compiled, getattr(compiled, "__func__", None), getattr(compiled, "_compiled_call_impl", None)):
        if isinstance(each, Compiled):
            return each.report()
    raise TypeError(f"report: expected a result of compile, got {type(compiled).__name__}")


def reset() -> None:
    """Drop the programs of every compiled function, which then starts afresh."""
    for function in list(every_function):
        function.reset()


def disable(fn: Any = None, recursive: bool = True, *, reason: str | None = None) -> Any:
    """Decorator: this function always runs its Python, and so does a compiled function that calls it."""
    if fn is None:
        return functools.partial(disable, reason=reason)
    if isinstance(fn, type | Caller):
        name = "forward" if hasattr(fn, "forward") else "__call__"
        setattr(fn, name, disable(getattr(fn, name), reason=reason))
        return fn

    @functools.wraps(fn)
    def eager(*args: Any, **kwargs: Any) -> Any:
        if recordings and (recording := recordings.get(get_ident())):
            recording.refuse(f"it calls {eager.__name__}, which is disabled" + (f": {reason}" if reason else ""))
        return fn(*args, **kwargs)

    return eager


class set_stance(ContextDecorator):
    """With "force_eager", no compiled function replays: from now on, or inside a block or a decorated function.

    "default" ends that, and so do PyTorch's stances that only advise on when to compile.
    """

    def __init__(self, stance: str = "default", *, skip_guard_eval_unsafe: bool = False, force_backend: Any = None):
        stances = "default", "force_eager", "eager_on_recompile", "eager_then_compile", "aot_eager_then_compile"
        if stance not in stances:
            raise RuntimeError(f"set_stance: expected one of {stances}, got {stance!r}")
        self._own, self._before = [stance] * (stance == "force_eager"), [paused.copy()]
        self._is_applied = True
        paused[:] = self._own

    def __call__(self, function: _Function) -> _Function:
        self.__exit__()
        return super().__call__(function)

    def __enter__(self) -> None:
        if not self._is_applied:
            self._before.append(paused.copy())
        self._is_applied, paused[:] = False, self._own

    def __exit__(self, *error: object) -> None:
        self._is_applied, paused[:] = False, self._before.pop()


def is_compiling() -> bool:
    """False: a function's Python only ever runs on real tensors, so it has nothing to do otherwise."""
    return False


def is_dynamo_compiling() -> bool:
    """False, as `is_compiling` is."""
    return False


def is_exporting() -> bool:
    """False: nothing is exported."""
    return False


def list_backends(exclude_tags: Any = ("debug", "experimental")) -> list[str]:
    """There are none to choose from."""
    return []


def allow_in_graph(fn: _Function) -> _Function:
    """A hint, which returns the function: every function is recorded by its kernel calls."""
    return fn


def assume_constant_result(fn: _Function) -> _Function:
    """A hint, which returns the function: nothing is assumed."""
    return fn


def cudagraph_mark_step_begin() -> None:
    """A hint: no call ever writes over the results of an earlier one."""
