"""Sorting, and finding the elements that are set."""

import operator
from typing import Literal, overload

from ...signatures import ValuesAndIndices
from ...tensor import Tensor
from ..create.constructors import count_up
from ..define import op
from ..define.checks import as_tensor_operand
from ..shape.cat import stack
from .order import searchsorted, sorted_positions, true_positions


@op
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


def flat_nonzero(input: Tensor) -> Tensor:
    """The positions, in the flattened tensor, of the elements that are not zero."""
    mask = input.detach().bool()
    if (positions := true_positions(mask)) is not None:
        return positions
    seen = mask.reshape(-1).cumsum(0)
    return searchsorted(seen, count_up("nonzero", int(seen[-1]) if len(seen) else 0, input.device), right=True)


@overload
def nonzero(input: Tensor, *, as_tuple: Literal[False] = False) -> Tensor: ...
@overload
def nonzero(input: Tensor, *, as_tuple: Literal[True]) -> tuple[Tensor, ...]: ...
@op(out=True)
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Tensor | tuple[Tensor, ...]:
    """The coordinates of the elements that are not zero: one row each or, with `as_tuple`, one vector a dimension."""
    rest = flat_nonzero(as_tensor_operand("nonzero", input))
    coordinates: list[Tensor] = []
    for size in reversed(input.shape[1:]):
        coordinates.insert(0, rest % max(size, 1))
        rest = rest // max(size, 1)
    if as_tuple:
        return (rest, *coordinates)
    return stack([rest, *coordinates], 1)[:, : input.ndim]
