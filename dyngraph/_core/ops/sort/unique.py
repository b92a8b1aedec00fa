"""Tensors as collections of values: the distinct ones, how often each occurs, and where a value belongs."""

import math
import operator
from typing import Any

import numpy as np

from ...layout import normalize_dim
from ...tensor import Tensor
from ..create.constructors import count_up
from ..define import op
from ..define.checks import as_tensor_operand, is_floating
from ..index.gather import scatter_sum, write_picked
from ..index.indices import as_index, run_starts
from ..index.nonzero import flat_nonzero
from ..reduce.slabs import in_slabs, slab_size
from ..shape.cat import cat
from . import order as ordering


def is_worth_counting(input: Tensor) -> bool:
    """Whether it has many elements of a narrow integer dtype, and so few values among them."""
    return not input.is_floating_point() and input.element_size() <= 2 and input.numel() > 1 << 16


def counted(input: Tensor) -> tuple[Tensor, Tensor]:
    """The distinct values of narrow integers, sorted, and how often each occurs."""
    low = int(input.min())
    counts = _totals("unique", input.reshape(-1), None, low, int(input.max()) + 1 - low)
    present = flat_nonzero(counts)
    return (present + low).to(input.dtype), counts[present]


def _totals(op: str, bins: Tensor, weights: Tensor | None, low: int, length: int) -> Tensor:
    """For each integer from `low` on, how often it occurs, or the sum of its weights."""
    totals = bins.new_zeros(length, dtype="int64" if weights is None else "float64")
    for start in range(0, max(len(bins), 1), slab_size(bins)):
        slab = slice(start, start + slab_size(bins))
        slots = bins[slab].long() - low
        terms = slots.new_ones(len(slots)) if weights is None else weights[slab].double()
        write_picked(op, totals, 0, 1, slots, terms, True)
    return totals


def _distinct(op: str, input: Tensor, dim: int | None, sort: bool, return_inverse: bool, return_counts: bool) -> Any:
    if as_tensor_operand(op, input).ndim == 0 and dim is not None:
        raise IndexError(f"{op}: a 0-d tensor has no dimension {dim}")
    items, axis = (input.reshape(-1), 0) if dim is None else (input, normalize_dim(op, dim, input.ndim))
    rows = items.detach().movedim(axis, 0)
    rows = rows.reshape(len(rows), math.prod(rows.shape[1:]))
    order = None
    if sort:
        order = count_up(op, len(rows), input.device)
        # Stable sorts, from the last column to the first, give the order of a dictionary.
        for column in reversed(rows.unbind(1)):
            order = order.gather(0, column.gather(0, order).argsort())
        rows = rows.index_select(0, order)
    starts = run_starts(rows, 0).any(1)
    starts[:1] = True
    firsts = flat_nonzero(starts)
    results = [items.index_select(axis, firsts if order is None else order.gather(0, firsts))]
    if return_inverse:
        inverse = starts.cumsum(0) - 1
        if order is not None:
            inverse = scatter_sum(op, inverse, 0, order, len(rows))
        results.append(inverse.view(input.shape) if dim is None else inverse)
    if return_counts:
        results.append(cat([firsts[1:], firsts.new_full((1,), len(rows))])[: len(firsts)] - firsts)
    return tuple(results) if len(results) > 1 else results[0]


@op
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct elements, or slices along `dim`, always sorted. A gradient goes to the first occurrence.

    On request also the place of each original among them, and how often each occurs.
    """
    if dim is None and not return_inverse and is_worth_counting(as_tensor_operand("unique", input)):
        return counted(input) if return_counts else counted(input)[0]
    return _distinct("unique", input, dim, True, return_inverse, return_counts)


@op
def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """Like `unique`, but only equal neighbours are merged, and the order stays."""
    return _distinct("unique_consecutive", input, dim, False, return_inverse, return_counts)


@op
def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each of 0, 1, 2 and so on occurs in a vector, or the total of its weights."""
    op = "bincount"
    if as_tensor_operand(op, input).ndim != 1 or (len(input) and input.is_floating_point()):
        raise RuntimeError(f"{op}: expected a vector of integers, got {input.dtype.name} of shape {tuple(input.shape)}")
    if weights is not None and as_tensor_operand(op, weights).shape != input.shape:
        raise RuntimeError(f"{op}: weights of shape {tuple(weights.shape)} do not fit shape {tuple(input.shape)}")
    low, high = (int(input.min()), int(input.max())) if len(input) else (0, -1)
    if low < 0 or operator.index(minlength) < 0:
        raise RuntimeError(f"{op}: nothing may be negative, got a smallest value of {low} and minlength={minlength}")
    totals = _totals(op, input, weights, 0, max(high + 1, minlength))
    return totals.float() if weights is not None and weights.dtype.name == "float32" else totals


def _as_values(op: str, value: Tensor | float, other: Tensor) -> Tensor:
    """A number is compared as an operator would: in the tensor's dtype if that is a floating-point one."""
    if not isinstance(value, int | float | np.number):
        return as_tensor_operand(op, value)
    widest = "float64" if is_floating(value) else "int64"
    return other.new_full((), value, dtype=None if other.is_floating_point() else widest)


@op(at="dyngraph", out=True)
def searchsorted(
    sorted_sequence: Tensor,
    input: Tensor | float,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """For each value, the first place in the sorted last dimension where it would fit; with `right`, the last.

    A sequence that is not sorted comes with `sorter`, the indices that sort it.
    """
    op = "searchsorted"
    table = as_tensor_operand(op, sorted_sequence).detach()
    if sorter is not None:
        if as_index(op, sorter).shape != table.shape:
            raise RuntimeError(f"{op}: a sorter of shape {tuple(sorter.shape)} does not fit shape {tuple(table.shape)}")
        table = table.gather(-1, sorter.long())
    places = ordering.searchsorted(table, _as_values(op, input, table), right=right, side=side)
    return places.int() if out_int32 else places


@op(at="dyngraph", out=True)
def bucketize(input: Tensor | float, boundaries: Tensor, *, out_int32: bool = False, right: bool = False) -> Tensor:
    """For each value, how many of the sorted boundaries lie below it; with `right`, at or below it."""
    if as_tensor_operand("bucketize", boundaries).ndim != 1:
        raise RuntimeError(f"bucketize: the boundaries must be a vector, got shape {tuple(boundaries.shape)}")
    return searchsorted(boundaries, _as_values("bucketize", input, boundaries), out_int32=out_int32, right=right)


@op(at="dyngraph", out=True)
def isin(
    elements: Tensor | float, test_elements: Tensor | float, *, assume_unique: bool = False, invert: bool = False
) -> Tensor:
    """Whether each element is among the test elements. `assume_unique` is a hint."""
    known = elements if isinstance(elements, Tensor) else as_tensor_operand("isin", test_elements)
    values, table = (_as_values("isin", each, known).detach() for each in (elements, test_elements))
    if table.numel() == 0:
        return values.new_full(values.shape, invert, dtype="bool")
    table = table.reshape(-1).sort().values

    def among(slab: Tensor) -> Tensor:
        nearest = table.gather(0, ordering.searchsorted(table, slab).clamp_max(len(table) - 1))
        return nearest.ne(slab) if invert else nearest.eq(slab)

    return in_slabs(among, values.reshape(-1), None).view(values.shape)
