"""The name that older programs have for a tensor in a graph."""

from .._core import Tensor, as_tensor_operand


class _AnyTensor(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor)


class Variable(metaclass=_AnyTensor):
    """`Variable(data, requires_grad)` is a new leaf on the memory of `data`. Every tensor counts as an instance."""

    def __new__(cls, data: Tensor, requires_grad: bool = False) -> Tensor:  # type: ignore[misc]
        return as_tensor_operand("Variable", data).detach().requires_grad_(requires_grad)
