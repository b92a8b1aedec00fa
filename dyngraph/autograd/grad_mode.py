"""Switching the recording of operations off and on. The mode belongs to one thread."""

import functools
import inspect
import threading
from collections.abc import Callable, Generator
from typing import Any, Self

from .._core.tensor import set_grad_mode


class _GradMode:
    """A context manager and a decorator. One instance may be nested, and used by several threads."""

    def __init__(self, mode: bool) -> None:
        if not isinstance(mode, bool):
            raise TypeError(f"{type(self).__name__}: expected True or False, got {mode!r}")
        self._enabled = mode
        self._previous: dict[int, list[bool]] = {}

    def __enter__(self) -> None:
        self._previous.setdefault(threading.get_ident(), []).append(set_grad_mode(self._enabled))

    def __exit__(self, *details: object) -> None:
        thread = threading.get_ident()
        set_grad_mode(self._previous[thread].pop())
        if not self._previous[thread]:
            del self._previous[thread]

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        if not callable(function):
            raise TypeError(f"{type(self).__name__}: expected a function to decorate, got {function!r}")
        enabled = self._enabled

        def call(step: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            previous = set_grad_mode(enabled)
            try:
                return step(*args, **kwargs)
            finally:
                set_grad_mode(previous)

        def plain(*args: Any, **kwargs: Any) -> Any:
            return call(function, *args, **kwargs)

        def generating(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            """The mode holds while the generator runs, and not while it waits."""
            generator = function(*args, **kwargs)
            try:
                item = call(next, generator)
                while True:
                    try:
                        resume, argument = generator.send, (yield item)
                    except BaseException as error:
                        resume, argument = generator.throw, error
                    item = call(resume, argument)
            except StopIteration as stop:
                return stop.value

        return functools.wraps(function)(generating if inspect.isgeneratorfunction(function) else plain)


class _FixedMode(_GradMode):
    ENABLED: bool

    def __new__(cls, function: Callable[..., Any] | None = None) -> Self:
        """Also works as a decorator without parentheses."""
        return super().__new__(cls) if function is None else cls()(function)  # type: ignore[return-value]

    def __init__(self) -> None:
        super().__init__(self.ENABLED)


class no_grad(_FixedMode):
    """Record nothing inside: results do not require gradients, and leaves may be changed in place."""

    ENABLED = False


class enable_grad(_FixedMode):
    """Record inside, even within `no_grad`."""

    ENABLED = True


class set_grad_enabled(_GradMode):
    """Set the mode: from now on if simply called, or inside a `with` block or a decorated function."""

    def __init__(self, mode: bool) -> None:
        super().__init__(mode)
        self._before_call: bool | None = set_grad_mode(mode)

    def _undo_call(self) -> None:
        if self._before_call is not None:
            set_grad_mode(self._before_call)
            self._before_call = None

    def __enter__(self) -> None:
        self._undo_call()
        super().__enter__()

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        self._undo_call()
        return super().__call__(function)


class inference_mode(_GradMode):
    """The same as `no_grad`, which costs no more here. With `mode=False`, the same as `enable_grad`."""

    def __new__(cls, mode: bool | Callable[..., Any] = True) -> Self:
        return cls()(mode) if callable(mode) else super().__new__(cls)  # type: ignore[return-value]

    def __init__(self, mode: bool = True) -> None:
        super().__init__(mode)
        self._enabled = not mode
