"""What the operations on indices and order share: checks, a watch on changes, NumPy's keywords, in-place forms."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from ..tensor import Tensor, install
from .checks import as_tensor_operand
from .custom import record_function
from .joining import cat

_Function = TypeVar("_Function", bound=Callable[..., Any])


def as_index(op: str, value: object) -> Tensor:
    index = as_tensor_operand(op, value)
    if index.dtype.name not in ("int64", "int32") and index.numel():
        raise RuntimeError(f"{op}: the index must be int64 or int32, got {index.dtype.name}")
    return index.long()


def as_source(op: str, value: object, target: Tensor) -> Tensor:
    source = as_tensor_operand(op, value)
    if source.dtype is not target.dtype:
        raise RuntimeError(f"{op}: cannot put {source.dtype.name} values into a {target.dtype.name} tensor")
    return source


def with_a_dimension(input: Tensor) -> Tensor:
    """A 0-d tensor counts as a vector of one element."""
    return input if input.ndim else input.unsqueeze(0)


def run_starts(ordered: Tensor, dim: int) -> Tensor:
    """Where an element differs from the one before it along a dimension. The first always does."""
    count = ordered.size(dim)
    if count <= 1:
        return ordered.new_ones(ordered.shape, dtype="bool")
    changes = ordered.narrow(dim, 1, count - 1).ne(ordered.narrow(dim, 0, count - 1))
    return cat([changes.new_ones(changes.narrow(dim, 0, 1).shape), changes], dim)


def watching(op: str, result: Tensor, *indices: Tensor) -> Tensor:
    """The new tensor `result`, whose backward raises if one of the indices or masks has changed since."""
    if not result.requires_grad:
        return result
    watched = result.detach()
    record_function(op, (result,), [watched], [], list(indices), lambda gradients, saved: tuple(gradients))
    return watched


def with_axis(function: _Function) -> _Function:
    """Decorator: `axis` and `keepdims` are accepted for `dim` and `keepdim`."""

    @functools.wraps(function)
    def accepting(*args: Any, **kwargs: Any) -> Any:
        if not kwargs:
            return function(*args)
        for alias, name in (("axis", "dim"), ("keepdims", "keepdim")):
            if alias in kwargs:
                if name in kwargs:
                    raise TypeError(f"{function.__name__}: give either {name} or {alias}, not both")
                kwargs[name] = kwargs.pop(alias)
        return function(*args, **kwargs)

    return cast(_Function, accepting)


def install_in_place(*functions: Callable[..., Tensor], saving: bool = False) -> None:
    """Give `Tensor` the methods `name_`. The result is complete before it is written, so operands may overlap.

    Functions that are `saving` their input for the gradient get a copy, which survives the write.
    """

    def install_one(function: Callable[..., Tensor]) -> None:
        @functools.wraps(function)
        def in_place(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
            result = function(self.clone() if saving else self, *args, **kwargs)
            if result.shape != self.shape:
                shapes = f"{tuple(result.shape)} does not fit {tuple(self.shape)}"
                raise RuntimeError(f"{in_place.__name__}: a result of shape {shapes}")
            return self.copy_(result)

        in_place.__name__ = in_place.__qualname__ = f"{function.__name__}_"
        in_place.__doc__ = f"`{function.__name__}`, in place."
        install(in_place.__name__, in_place)

    for function in functions:
        install_one(function)
