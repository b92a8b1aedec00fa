"""How a composed operation takes part in autocast."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from ...dtypes import DType
from .autocast import autocast, autocast_dtype, set_autocast
from .switches import Switch

_Function = TypeVar("_Function", bound=Callable[..., Any])


class WithoutAutocast(Switch):
    """Inside the block, autocast is off for these types of device."""

    def __init__(self, *device_types: str) -> None:
        self._device_types = device_types

    def _save(self) -> dict[str, DType]:
        return {kind: dtype for kind in self._device_types if (dtype := autocast_dtype(kind)) is not None}

    def _apply(self, saved: dict[str, DType]) -> None:
        for kind in saved:
            set_autocast(kind, None)

    def _restore(self, saved: dict[str, DType]) -> None:
        for kind, dtype in saved.items():
            set_autocast(kind, dtype)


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
        with WithoutAutocast("cpu", "cuda"):
            return function(*args, **kwargs)

    return cast(_Function, casting)
