"""The tensors that a module trains."""

from collections.abc import Sequence
from typing import Any, Self, cast

from .._core import DeviceLike, DTypeLike, Tensor, as_tensor_operand, empty, wrap_as_class


class Parameter(Tensor):
    """A leaf on the memory of `data`. Assigned to a module, it becomes one of that module's parameters."""

    fans: tuple[int, int]  # (fan_in, fan_out); only a layer's own weights have it

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        values = empty(0) if data is None else as_tensor_operand("Parameter", data)
        return cast(Self, wrap_as_class(cls, values, requires_grad))

    def __init__(self, *arguments: Any, **named: Any) -> None:
        """Stands in the way of `Tensor`'s constructor, which would copy the data."""

    def __deepcopy__(self, memo: dict[Any, Any]) -> Self:
        """Without the gradient, which the copy's first backward pass would add to."""
        result = cast(Self, super().__deepcopy__(memo))
        result.grad = None
        return result

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


class Buffer(Tensor):
    """A tensor on the memory of `data`. Assigned to a module, it is registered as by `register_buffer`."""

    persistent = True

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Self:
        values = empty(0) if data is None else as_tensor_operand("Buffer", data)
        result = cast(Self, wrap_as_class(cls, values, values.requires_grad))
        result.persistent = persistent
        return result

    __init__ = Parameter.__init__


class UninitializedParameter(Parameter):
    """A lazy layer's parameter before the first input: it has no elements yet."""

    def materialize(self, shape: Sequence[int], device: DeviceLike = None, dtype: DTypeLike = None) -> None:
        """Become a `Parameter` of that shape, and stay the same object."""
        self.data = self.new_empty(shape, device=device, dtype=dtype)
        self.__class__ = Parameter  # type: ignore[assignment]

    def __repr__(self) -> str:
        return "<UninitializedParameter>"
