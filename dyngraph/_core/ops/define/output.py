"""`out=` for whole functions. One that takes under a microsecond names the keyword and calls `deliver` itself."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from ..create.copy import deliver
from .checks import as_tensor_operand

_Function = TypeVar("_Function", bound=Callable[..., Any])


def deliver_all(op: str, results: Any, out: Any) -> Any:
    """`deliver`, also for a tuple of results."""
    if out is None or not isinstance(results, tuple):
        return deliver(op, results, out)
    if not isinstance(out, tuple | list) or len(out) != len(results):
        raise TypeError(f"{op}: out= must be a tuple of {len(results)} tensors")
    stored = [deliver(op, result, as_tensor_operand(op, target)) for result, target in zip(results, out, strict=True)]
    return getattr(results, "_make", tuple)(stored)


def with_out(function: _Function, *inherited: str) -> _Function:
    """The function with an `out=` keyword. The `inherited` keywords default to the attributes of `out`."""

    @functools.wraps(function)
    def accepting(*args: Any, out: Any = None, **kwargs: Any) -> Any:
        if out is None:
            return function(*args, **kwargs)
        for name in inherited:
            if kwargs.get(name) is None:
                kwargs[name] = getattr(as_tensor_operand(function.__name__, out), name)
        return deliver_all(function.__name__, function(*args, **kwargs), out)

    return cast(_Function, accepting)


def add_out(namespace: dict[str, Any], names: str, *inherited: str) -> None:
    """Replace a module's functions by their `with_out` forms. The methods of the same names stay as they are."""
    for name in names.split():
        namespace[name] = with_out(namespace[name], *inherited)
        # Where pickle will look for it.
        namespace[name].__module__ = namespace["__name__"]
