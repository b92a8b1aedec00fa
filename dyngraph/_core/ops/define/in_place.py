"""Makes a method `name_`, which changes its tensor, out of an operation that returns a new one."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from ...tensor import Tensor, method
from ..tape.history import adopt_layout
from .checks import as_tensor_operand
from .switches import RECORDING

_Function = TypeVar("_Function", bound=Callable[..., Tensor])


def _install(function: Callable[..., Tensor], in_place: Callable[..., Tensor], note: str = "") -> None:
    functools.update_wrapper(in_place, function)
    in_place.__name__ = in_place.__qualname__ = f"{function.__name__}_"
    in_place.__doc__ = f"`{function.__name__}`, in place.{note}"
    method(in_place)


def _overwriting(function: Callable[..., Tensor], saving: bool) -> Callable[..., Tensor]:
    def in_place(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        result = function(self.clone() if saving else self, *args, **kwargs)
        if result.shape != self.shape:
            shapes = f"{tuple(result.shape)} does not fit {tuple(self.shape)}"
            raise RuntimeError(f"{function.__name__}_: a result of shape {shapes}")
        return self.copy_(result)

    return in_place


def install_in_place(*functions: Callable[..., Tensor], saving: bool = False) -> None:
    """The methods write the result over the tensor. It is complete before that, so operands may overlap.

    Functions that are `saving` their input for the gradient get a copy, which survives the write.
    """
    for function in functions:
        _install(function, _overwriting(function, saving))


def writing(function: _Function) -> _Function:
    """Decorator for a function that changes its first argument. That becomes `name_`, and `name` runs it on a copy."""

    @functools.wraps(function)
    def on_a_copy(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return function(as_tensor_operand(function.__name__, input).clone(), *args, **kwargs)

    _install(function, lambda self, *args, **kwargs: function(self, *args, **kwargs))
    return cast(_Function, method(on_a_copy))


def _reshaping(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    name = function.__name__

    def in_place(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if self.requires_grad and self.is_leaf:
            raise RuntimeError(f"{name}_: a leaf that requires a gradient cannot change its shape; use {name}")
        # Even under no_grad a tensor's history must end in the shape that it has.
        with RECORDING:
            view = function(self, *args, **kwargs)
        if view is not self:
            adopt_layout(f"{name}_", self, view)
        return self

    return in_place


def install_reshaping(*functions: Callable[..., Tensor]) -> None:
    """The functions return views, and the methods give the tensor that view's layout."""
    for function in functions:
        _install(function, _reshaping(function), " Views and saved copies of the tensor keep their shapes.")
