"""Second names for keywords, such as NumPy's `axis` for `dim`."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])


def with_aliases(function: _Function, **names: str) -> _Function:
    """The function, which also takes each keyword here for the one that it names."""

    @functools.wraps(function)
    def accepting(*args: Any, **kwargs: Any) -> Any:
        if not kwargs:
            return function(*args)
        for alias, name in names.items():
            if alias in kwargs:
                if name in kwargs:
                    raise TypeError(f"{function.__name__}: give either {name} or {alias}, not both")
                kwargs[name] = kwargs.pop(alias)
        return function(*args, **kwargs)

    return cast(_Function, accepting)


def with_axis(function: _Function) -> _Function:
    """Decorator: `axis` and `keepdims` are accepted for `dim` and `keepdim`."""
    return with_aliases(function, axis="dim", keepdims="keepdim")


def either(op: str, dim: Any, axis: Any) -> Any:
    """For a function that has both keywords in its signature, each with None as its default."""
    if dim is not None and axis is not None:
        raise TypeError(f"{op}: give either dim={dim} or axis={axis}")
    return dim if axis is None else axis
