"""Gathering by flat positions, or with broadcasting."""

from ...layout import broadcast_shapes, normalize_dim
from ...tensor import Tensor
from ..define import op
from ..define.checks import as_tensor_operand
from .gather import take_slices, wrap_indices
from .indices import as_index, guard_indices, with_a_dimension


@op(out=True)
def take(input: Tensor, index: Tensor) -> Tensor:
    """The elements at positions of the flattened tensor, in the shape of the index."""
    table = with_a_dimension(as_tensor_operand("take", input))
    positions = wrap_indices("take", as_index("take", index), table.numel())
    return guard_indices("take", take_slices("take", table, 0, positions, table.ndim), index)


@op(out=True)
def take_along_dim(input: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
    """`gather`, but the other dimensions broadcast and negative indices count from the end."""
    op = "take_along_dim"
    table, positions = as_tensor_operand(op, input), as_index(op, indices)
    if dim is None or table.ndim == positions.ndim == 0:
        table, positions = table.reshape(-1), positions.reshape(-1)
    if table.ndim != positions.ndim:
        raise RuntimeError(f"{op}: shapes {tuple(input.shape)} and {tuple(indices.shape)} differ in rank")
    axis = normalize_dim(op, dim or 0, table.ndim)
    shape = list(broadcast_shapes(*((*each.shape[:axis], 1, *each.shape[axis + 1 :]) for each in (table, positions))))
    shape[axis] = -1
    result = table.expand(shape).gather(axis, wrap_indices(op, positions, table.size(axis)).expand(shape))
    return guard_indices(op, result if dim is None or input.ndim else result.squeeze(), indices)
