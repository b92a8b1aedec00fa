"""Switching the recording of operations off and on. The mode belongs to one thread."""

import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any, Self

from .._core import NOT_RECORDING, RECORDING, GradMode, ImmediateGradMode, Switch, open_switches


class _GradMode(GradMode):
    """A context manager and a decorator. One instance may be nested, and used by several threads."""

    def _switch(self) -> Switch:
        return GradMode(self._enabled)

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        if not callable(function):
            raise TypeError(f"{type(self).__name__}: expected a function to decorate, got {function!r}")
        mode = self._switch()

        def call(step: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            with mode:
                return step(*args, **kwargs)

        def plain(*args: Any, **kwargs: Any) -> Any:
            with mode:
                return function(*args, **kwargs)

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


class set_grad_enabled(ImmediateGradMode, _GradMode):
    """Set the mode: from now on if simply called, or inside a `with` block or a decorated function."""

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        self._undo_call()
        return super().__call__(function)


class inference_mode(_GradMode):
    """`no_grad`, which also stops forward mode. With `mode=False`, the same as `enable_grad`."""

    def __new__(cls, mode: bool | Callable[..., Any] = True) -> Self:
        return cls()(mode) if callable(mode) else super().__new__(cls)  # type: ignore[return-value]

    def __init__(self, mode: bool = True) -> None:
        super().__init__(mode)
        self._enabled = not mode
        switch: Any = RECORDING if self._enabled else NOT_RECORDING
        self._save, self._apply, self._restore = switch._save, switch._apply, switch._restore

    def _switch(self) -> Switch:
        return self


def is_inference_mode_enabled() -> bool:
    """Whether this thread is inside `inference_mode`."""
    return next((not each._enabled for each in reversed(open_switches()) if isinstance(each, inference_mode)), False)
