"""Reading and writing the elements that a mask selects."""

from ...layout import broadcast_shapes
from ...tensor import Tensor
from ..define import op
from ..define.checks import as_mask, as_tensor_operand
from ..pointwise.where import where
from ..shape.cat import cat
from .gather import take_slices, write_picked
from .indices import as_source, guard_indices, with_a_dimension
from .nonzero import flat_nonzero


def _broadcast(op: str, input: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    shape = broadcast_shapes(as_tensor_operand(op, input).shape, as_mask(op, mask).shape)
    return input.expand(shape), mask.expand(shape)


@op(out=True)
def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """The elements where the mask is set, as a vector. The two broadcast."""
    op = "masked_select"
    table, chosen = map(with_a_dimension, _broadcast(op, input, mask))
    return guard_indices(op, take_slices(op, table, 0, flat_nonzero(chosen), table.ndim), mask)


@op(in_place=True)
def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """The input, with the source's elements, one after another, where the mask is set."""
    op = "masked_scatter"
    input, chosen = _broadcast(op, input, mask)
    supply = as_source(op, source, input).reshape(-1)
    if not input.is_cpu:
        # Elements that stay read a spare zero, so nobody has to wait for a count of the mask.
        ranks = chosen.reshape(-1).cumsum(0).view(chosen.shape) * chosen
        return guard_indices(
            op, where(chosen, take_slices(op, cat([input.new_zeros(1), supply]), 0, ranks), input), mask
        )
    positions, result = flat_nonzero(chosen), input.clone()
    if len(positions) > len(supply):
        raise RuntimeError(f"{op}: the mask needs {len(positions)} elements, got {len(supply)}")
    base = with_a_dimension(result)
    write_picked(op, base, 0, base.ndim, positions, supply[: len(positions)], False)
    return guard_indices(op, result, mask)
