"""The functions and methods that the pointwise table's public rows yield. The build writes this module's stub."""

from ...tables.rows import Scope
from ...tensor import install
from ..define.keywords import with_aliases
from .operation import OPERATIONS

__all__: list[str] = []

# PyTorch's keywords for `other`.
_ALIASES = {"clamp_min": {"min": "other"}, "clamp_max": {"max": "other"}}


for _name, _operation in OPERATIONS.items():
    if _operation.row.scope not in (Scope.TENSOR, Scope.BOTH):
        continue
    for _suffix, _note in (("", ""), ("_", " In place.")):
        _function = _operation.function(in_place=bool(_suffix))
        _function.__name__ = _function.__qualname__ = _name + _suffix
        _function.__module__ = __name__
        _function.__doc__ = _operation.row.doc + _note
        if _name in _ALIASES:
            _function = with_aliases(_function, **_ALIASES[_name])
        install(_name + _suffix, _function)
        globals()[_name + _suffix] = _function
    __all__.append(_name)
