"""Choosing elements by flat positions or by a mask."""

from ...layout import broadcast_shapes, normalize_dim
from ...signatures import Dims
from ...tensor import Tensor
from ..define import op
from ..define.checks import as_mask, as_tensor_operand
from ..pointwise.arithmetic import where
from ..shape.cat import cat
from ..sort.sort import flat_nonzero
from .gather import take_slices, wrap_indices, write_picked
from .indices import as_index, as_source, watching, with_a_dimension


@op(out=True)
def take(input: Tensor, index: Tensor) -> Tensor:
    """The elements at positions of the flattened tensor, in the shape of the index."""
    table = with_a_dimension(as_tensor_operand("take", input))
    positions = wrap_indices("take", as_index("take", index), table.numel())
    return watching("take", take_slices("take", table, 0, positions, table.ndim), index)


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
    return watching(op, result if dim is None or input.ndim else result.squeeze(), indices)


def _broadcast(op: str, input: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    shape = broadcast_shapes(as_tensor_operand(op, input).shape, as_mask(op, mask).shape)
    return input.expand(shape), mask.expand(shape)


@op(out=True)
def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """The elements where the mask is set, as a vector. The two broadcast."""
    op = "masked_select"
    table, chosen = map(with_a_dimension, _broadcast(op, input, mask))
    return watching(op, take_slices(op, table, 0, flat_nonzero(chosen), table.ndim), mask)


@op(in_place=True)
def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """The input, with the source's elements, one after another, where the mask is set."""
    op = "masked_scatter"
    input, chosen = _broadcast(op, input, mask)
    supply = as_source(op, source, input).reshape(-1)
    if input.is_cuda:
        # Elements that stay read a spare zero, so nobody has to wait for a count of the mask.
        ranks = chosen.reshape(-1).cumsum(0).view(chosen.shape) * chosen
        return watching(op, where(chosen, take_slices(op, cat([input.new_zeros(1), supply]), 0, ranks), input), mask)
    positions, result = flat_nonzero(chosen), input.clone()
    if len(positions) > len(supply):
        raise RuntimeError(f"{op}: the mask needs {len(positions)} elements, got {len(supply)}")
    base = with_a_dimension(result)
    write_picked(op, base, 0, base.ndim, positions, supply[: len(positions)], False)
    return watching(op, result, mask)


@op
def argwhere(input: Tensor) -> Tensor:
    """The coordinates of the elements that are not zero, one row each."""
    return as_tensor_operand("argwhere", input).nonzero()


@op
def count_nonzero(input: Tensor, dim: Dims = None) -> Tensor:
    """How many elements are not zero, over some dimensions or all."""
    return as_tensor_operand("count_nonzero", input).bool().sum(dim)
