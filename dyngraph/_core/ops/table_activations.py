"""The functions that the pointwise table's activations yield. The build writes this module's stub."""

from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Any

from ..rows import Scope
from ..tensor import Tensor
from .pointwise import OPERATIONS, Operation

__all__: list[str] = []


def _signature(defaults: dict[str, Any]) -> Signature:
    return Signature(
        [
            Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=Parameter.empty if default is None else default)
            for name, default in defaults.items()
        ]
    )


def _activation(operation: Operation, name: str, always_in_place: bool) -> Callable[..., Tensor]:
    row = operation.row
    defaults = row.params if always_in_place else row.params | {"inplace": False}
    count = len(row.params)

    def function(input: Tensor, *values: Any, **named: Any) -> Tensor:
        if named or len(values) != len(defaults):
            values = _bind(name, defaults, values, named)
        return operation.run(input, None, None, values[:count], always_in_place or values[count])

    function.__name__ = function.__qualname__ = name
    function.__doc__ = row.doc + (" In place." if always_in_place else "")
    function.__dict__["__signature__"] = _signature({"input": None} | defaults)
    return function


def _bind(name: str, defaults: dict[str, Any], values: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
    """What `Signature.bind` does, ten times as fast."""
    rest = [named.pop(key, default) for key, default in list(defaults.items())[len(values) :]]
    if named or len(values) > len(defaults):
        raise TypeError(f"{name}: expected the input and {list(defaults)}, got {values} and also {list(named)}")
    return (*values, *rest)


for _name, _operation in OPERATIONS.items():
    if _operation.row.scope in (Scope.ACTIVATION, Scope.BOTH):
        for _suffix in ("", "_"):
            globals()[_name + _suffix] = _activation(_operation, _name + _suffix, bool(_suffix))
            __all__.append(_name + _suffix)
