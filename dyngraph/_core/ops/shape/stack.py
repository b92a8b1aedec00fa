"""NumPy's ways to join tensors."""

from collections.abc import Sequence

from ...tensor import Tensor
from ..create.factories import ones
from ..define import op
from ..define.checks import as_tensor_operand
from .axes import as_tensor_list, atleast_2d, pad_rank
from .cat import cat


@op(at="dyngraph", out=True)
def hstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join side by side: vectors end to end, others along the second dimension."""
    parts = [pad_rank(each, 1) for each in as_tensor_list("hstack", tensors)]
    return cat(parts, 1 if parts and parts[0].ndim > 1 else 0)


@op(at="dyngraph", aliases="row_stack", out=True)
def vstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join along the first dimension; a vector is a row."""
    return cat([pad_rank(each, 2) for each in as_tensor_list("vstack", tensors)], 0)


@op(at="dyngraph", out=True)
def dstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join along the third dimension, after `atleast_3d`."""
    return cat([pad_rank(each, 3) for each in as_tensor_list("dstack", tensors)], 2)


@op(at="dyngraph", out=True)
def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    """Join along the second dimension; a vector is a column."""
    parts = as_tensor_list("column_stack", tensors)
    return cat([each if each.ndim > 1 else each.reshape(each.numel(), 1) for each in parts], 1)


@op(at="dyngraph")
def block_diag(*tensors: Tensor) -> Tensor:
    """A matrix with these blocks along its diagonal and zeros elsewhere. A vector is a row."""
    blocks = [atleast_2d(as_tensor_operand("block_diag", each)) for each in tensors] or [ones(1, 0)]
    if any(block.ndim > 2 for block in blocks):
        raise RuntimeError(f"block_diag: expected at most two dimensions, got {[tuple(b.shape) for b in blocks]}")
    width, start, bands = sum(block.size(1) for block in blocks), 0, []
    for block in blocks:
        rows, columns = block.shape
        bands.append(cat([block.new_zeros(rows, start), block, block.new_zeros(rows, width - start - columns)], 1))
        start += columns
    return cat(bands)
