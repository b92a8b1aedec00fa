"""Sorting, and the largest or smallest elements."""

import operator

from ...signatures import ValuesAndIndices
from ...tensor import Tensor
from ..define import op
from .order import sorted_positions


@op(out=True)
def argsort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> Tensor:
    """The indices that sort along a dimension. The order is always stable, and NaN is the largest value."""
    return sorted_positions("argsort", input, dim, descending)


@op(out=True)
def sort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> ValuesAndIndices[Tensor]:
    """The sorted values along a dimension, and their indices. The order is always stable."""
    order = sorted_positions("sort", input, dim, descending)
    return ValuesAndIndices(input.gather(dim, order), order)


@op(out=True)
def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> ValuesAndIndices[Tensor]:
    """The k largest or smallest values along a dimension, and their indices. They always come sorted."""
    order = sorted_positions("topk", input, dim, largest, operator.index(k))
    size = input.size(dim) if order.ndim else 1
    if not 0 <= k <= size:
        raise RuntimeError(f"topk: k={k} is out of range for a dimension of size {size}")
    return ValuesAndIndices(input.gather(dim, order), order)


@op(out=True)
def msort(input: Tensor) -> Tensor:
    """The values sorted along the first dimension."""
    return sort(input, 0).values
