"""Sums and softmax."""

import math
from typing import Any

from .._core import (
    Dims,
    DTypeLike,
    Tensor,
    arange,
    as_float_operand,
    cat,
    normalize_dim,
    normalize_dims,
    op,
    widened,
)
from .pattern import Pattern
from .tensor import COO, SparseTensor, added_up, as_sparse, implements, make_sparse, merged, per_entry, unsupported


def _collapsed(pattern: Pattern, dims: list[int], keepdim: bool = False) -> tuple[Pattern, Tensor]:
    """The coalesced pattern without these dimensions, and the place in it of each entry."""
    kept = [dim for dim in range(len(pattern.sizes)) if keepdim or dim not in dims]
    indices = pattern.indices[kept]
    if keepdim:
        indices[dims] = 0
    rest, places = Pattern(indices, [1 if dim in dims else pattern.sizes[dim] for dim in kept]).merged()
    return rest, arange(rest.count, device=indices.device) if places is None else places


@implements(Tensor.sum)
def _sum(input: SparseTensor, dim: Dims = None, keepdim: bool = False, *, dtype: DTypeLike = None) -> Tensor:
    if dim is None and not keepdim:
        return input.stored.sum(dtype=dtype)
    dims, rank = list(normalize_dims("sum", dim, input.ndim)), len(input.pattern.sizes)
    # A sum along a new dimension casts as a sum does.
    values = input.stored.unsqueeze(-1).sum(-1, dtype=dtype)
    total_dtype, values = values.dtype, widened(values)
    if dense_dims := [each - rank + 1 for each in dims if each >= rank]:
        values = values.sum(dense_dims, keepdim)
    pattern, places = _collapsed(input.pattern, [each for each in dims if each < rank], keepdim)
    if not pattern.sizes:
        return values.sum(0).to(total_dtype)
    layout = input.form if len(pattern.sizes) == 2 else COO
    return make_sparse(layout, pattern, added_up(values, places, pattern.count).to(total_dtype), input.index_dtype)


@op(at="sparse", complex=True)
def sum(input: Tensor, dim: Dims = None, dtype: DTypeLike = None) -> Tensor:
    """The sum over some dimensions or all. It is dense if no sparse dimension is left."""
    return _sum(as_sparse("sparse.sum", input), dim, dtype=dtype)


@implements(Tensor.any)
def _any(input: SparseTensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    if dim is not None:
        raise unsupported("any: a dim is not supported for sparse tensors")
    return merged(input)[1].any()


@implements(Tensor.norm)
def _norm(
    input: SparseTensor, p: Any = "fro", dim: Dims = None, keepdim: bool = False, dtype: DTypeLike = None
) -> Tensor:
    if dim is not None or keepdim or p == "nuc" or (p not in ("fro", None) and p < 0):
        raise unsupported("norm: only a norm of order 0 or more over all elements is supported for sparse tensors")
    values = merged(input)[1].flatten()
    return cat([values, values.new_zeros(1)]).norm(p, dtype=dtype)


def _normalized(op: str, input: Tensor, dim: int, dtype: DTypeLike, logarithm: bool) -> Tensor:
    x = as_sparse(op, input)
    pattern, values = merged(x)
    values = as_float_operand(op, values.to(dtype=dtype))
    dim, rank = normalize_dim(op, dim, x.ndim), len(pattern.sizes)
    if dim >= rank:
        return x.like(values.log_softmax(dim - rank + 1) if logarithm else values.softmax(dim - rank + 1), pattern)
    lines, places = _collapsed(pattern, [dim])
    scores = widened(values)
    largest = scores.new_full((lines.count, *scores.shape[1:]), -math.inf)
    largest.scatter_reduce_(0, per_entry(places, scores).expand_as(scores), scores.detach(), "amax")
    scores = scores - largest[places]
    weights = scores.exp()
    totals = added_up(weights, places, lines.count)
    result = scores - totals.log()[places] if logarithm else weights / totals[places]
    return x.like(result.to(values.dtype), pattern)


@op(at="sparse")
def softmax(input: Tensor, dim: int, dtype: DTypeLike = None) -> Tensor:
    """The softmax of the stored entries along a dimension: the others count as minus infinity."""
    return _normalized("sparse.softmax", input, dim, dtype, False)


@op(at="sparse")
def log_softmax(input: Tensor, dim: int, dtype: DTypeLike = None) -> Tensor:
    """The logarithm of `softmax`, at the stored entries."""
    return _normalized("sparse.log_softmax", input, dim, dtype, True)
