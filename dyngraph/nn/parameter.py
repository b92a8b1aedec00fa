"""The tensors that a module trains."""

from collections.abc import Sequence
from typing import Any, Self, cast

from .._core import (
    DeviceLike,
    DTypeLike,
    Tensor,
    _disabled_torch_function_impl,
    as_tensor_operand,
    attributes_of,
    empty,
    overrides_operations,
    set_attributes,
    wrap_as_class,
)


class _Role(type):
    """A tensor whose class overrides operations keeps that class as a parameter or a buffer, and gets a mark."""

    def __instancecheck__(cls, instance: object) -> bool:
        kind = type(instance)
        if kind is Tensor or not issubclass(kind, Tensor):
            return False
        return issubclass(kind, cls) or bool(vars(instance).get(_MARKS.get(cls, "")))


def _marked(role: type, data: Tensor, requires_grad: bool) -> Any:
    result = data.detach()
    if type(result) is not type(data):
        raise RuntimeError(
            f"{role.__name__}: detach() of a {type(data).__name__} must give that class, got {type(result).__name__}"
        )
    setattr(result.requires_grad_(requires_grad), _MARKS[role], True)
    return result


def _set_class(tensor: Tensor, kind: type) -> None:
    """Operations learn of a class from its first instance, which this may make."""
    overrides_operations(kind)
    vars(object)["__class__"].__set__(tensor, kind)


class Parameter(Tensor, metaclass=_Role):
    """A leaf on the memory of `data`. Assigned to a module, it becomes one of that module's parameters."""

    # Libraries take the instance dictionary for the keywords of the constructor, so it stays empty.
    __slots__ = ("fans",)
    fans: tuple[int, int]  # (fan_in, fan_out); only a layer's own weights have it
    __torch_function__: Any = _disabled_torch_function_impl
    __class__ = property(type, _set_class)

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        values = empty(0) if data is None else as_tensor_operand("Parameter", data)
        if cls is Parameter and overrides_operations(type(values)):
            return cast(Self, _marked(cls, values, requires_grad))
        return cast(Self, wrap_as_class(cls, values, requires_grad))

    def __init__(self, *arguments: Any, **named: Any) -> None:
        """Stands in the way of `Tensor`'s constructor, which would copy the data."""

    def __getstate__(self) -> dict[str, Any] | None:
        return attributes_of(self) or None

    def __setstate__(self, state: dict[str, Any]) -> None:
        set_attributes(self, state)

    def __deepcopy__(self, memo: dict[Any, Any]) -> Self:
        """Without the gradient, which the copy's first backward pass would add to."""
        result = cast(Self, super().__deepcopy__(memo))
        result.grad = None
        return result

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


class Buffer(Tensor, metaclass=_Role):
    """A tensor on the memory of `data`. Assigned to a module, it is registered as by `register_buffer`."""

    persistent = True
    __torch_function__: Any = _disabled_torch_function_impl

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Self:
        values = empty(0) if data is None else as_tensor_operand("Buffer", data)
        make = _marked if cls is Buffer and overrides_operations(type(values)) else wrap_as_class
        result = cast(Self, make(cls, values, values.requires_grad))
        result.persistent = persistent
        return result

    __init__ = Parameter.__init__


_MARKS: dict[type, Any] = {Parameter: "_is_param", Buffer: "_is_buffer"}


class UninitializedParameter(Parameter):
    """A lazy layer's parameter before the first input: it has no elements yet."""

    def materialize(self, shape: Sequence[int], device: DeviceLike = None, dtype: DTypeLike = None) -> None:
        """Become a `Parameter` of that shape, and stay the same object."""
        self.data = self.new_empty(shape, device=device, dtype=dtype)
        self.__class__ = Parameter

    def __repr__(self) -> str:
        return "<UninitializedParameter>"


def is_lazy(param: object) -> bool:
    """Whether this is a lazy layer's parameter that has no shape yet."""
    return isinstance(param, UninitializedParameter)
