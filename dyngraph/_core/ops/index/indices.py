"""What the operations on indices and order share."""

from ...tensor import Tensor, is_grad_enabled
from ..define.checks import as_tensor_operand
from ..shape.cat import cat
from ..tape.function import record_function
from .gather import checked_index


def as_index(op: str, value: object) -> Tensor:
    return checked_index(op, value).long()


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


def guard_indices(op: str, result: Tensor, *indices: Tensor) -> Tensor:
    """The new tensor `result`, whose backward raises if one of the indices or masks has changed since."""
    if not result.requires_grad:
        return result
    watched = result.detach()
    record_function(op, (result,), [watched], [], list(indices), lambda gradients, saved: tuple(gradients))
    return watched


def guard_indices_in_place(op: str, target: Tensor, *indices: Tensor) -> Tensor:
    """`guard_indices`, for a tensor that has just been written to."""
    if target.requires_grad and is_grad_enabled():
        record_function(op, (target,), [target], [target], list(indices), lambda gradients, saved: tuple(gradients))
    return target
