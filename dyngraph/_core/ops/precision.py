"""How a composed operation takes part in autocast."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from .autocasting import autocast, autocast_dtype, set_autocast

_Function = TypeVar("_Function", bound=Callable[..., Any])


def cast_as_a_whole(function: _Function) -> _Function:
    """Decorator: autocast casts the arguments as its policy says for this name, and leaves the steps inside alone."""
    op = function.__name__

    def prepared(value: Any) -> Any:
        return [autocast(op, each) for each in value] if type(value) in (list, tuple) else autocast(op, value)

    @functools.wraps(function)
    def casting(*args: Any, **kwargs: Any) -> Any:
        if autocast_dtype("cpu") is None and autocast_dtype("cuda") is None:
            return function(*args, **kwargs)
        args, kwargs = tuple(map(prepared, args)), {name: prepared(value) for name, value in kwargs.items()}
        before = {kind: set_autocast(kind, None) for kind in ("cpu", "cuda")}
        try:
            return function(*args, **kwargs)
        finally:
            for kind, dtype in before.items():
                set_autocast(kind, dtype)

    return cast(_Function, casting)
