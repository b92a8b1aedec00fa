"""The functions and methods that the pointwise table's public rows yield. The build writes this module's stub."""

import functools
from collections.abc import Callable
from typing import Any

from ..rows import Scope
from ..tensor import install
from .pointwise import OPERATIONS

__all__: list[str] = []

# PyTorch's keywords for `other`.
_KEYWORDS = {"clamp_min": "min", "clamp_max": "max"}


def _also_taking(keyword: str, function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def renaming(*args: Any, **kwargs: Any) -> Any:
        if keyword in kwargs and "other" not in kwargs:
            kwargs["other"] = kwargs.pop(keyword)
        return function(*args, **kwargs)

    return renaming


for _name, _operation in OPERATIONS.items():
    if _operation.row.scope not in (Scope.TENSOR, Scope.BOTH):
        continue
    for _suffix, _note in (("", ""), ("_", " In place.")):
        _function = _operation.function(in_place=bool(_suffix))
        _function.__name__ = _function.__qualname__ = _name + _suffix
        _function.__module__ = __name__
        _function.__doc__ = _operation.row.doc + _note
        if _name in _KEYWORDS:
            _function = _also_taking(_KEYWORDS[_name], _function)
        install(_name + _suffix, _function)
        globals()[_name + _suffix] = _function
    __all__.append(_name)
