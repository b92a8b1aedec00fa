"""A model's parameters as one vector."""

from collections.abc import Iterable

from ..._core import Tensor, as_tensor_operand, cat

__all__ = ["parameters_to_vector", "vector_to_parameters"]


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """The parameters, flattened and joined. Gradients flow back to them."""
    pieces = [as_tensor_operand("parameters_to_vector", each).reshape(-1) for each in parameters]
    if not pieces:
        raise ValueError("parameters_to_vector: got no parameters")
    return cat(pieces)


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Put each parameter on its part of the vector. One of another dtype or device keeps those, and gets a copy."""
    op = "vector_to_parameters"
    targets = [as_tensor_operand(op, each) for each in parameters]
    sizes = [target.numel() for target in targets]
    if as_tensor_operand(op, vec).shape != (sum(sizes),):
        raise RuntimeError(f"{op}: the parameters need a vector of {sum(sizes)} elements, got {tuple(vec.shape)}")
    for target, piece in zip(targets, vec.detach().split(sizes), strict=True):
        target.data = piece.to(target).view(target.shape)
