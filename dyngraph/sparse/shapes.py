"""Transposing, picking and joining."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core import NAMESPACES, Tensor, arange, cat, normalize_dim, require, searchsorted, stack
from .pattern import Pattern
from .tensor import (
    COO,
    CSC,
    CSR,
    SparseTensor,
    as_sparse,
    getter,
    implements,
    linked,
    make_sparse,
    unsupported,
)


@implements(Tensor.permute, NAMESPACES["dyngraph"]["permute"])
def _permute(input: SparseTensor, *order: Any, dims: Any = None) -> SparseTensor:
    given = order[0] if len(order) == 1 and isinstance(order[0], Sequence) else order if dims is None else dims
    dims, rank = [normalize_dim("permute", dim, input.ndim) for dim in given], len(input.pattern.sizes)
    if sorted(dims) != list(range(input.ndim)):
        raise RuntimeError(f"permute: {tuple(given)} is no order of {input.ndim} dimensions")
    if any(dim >= rank for dim in dims[:rank]):
        raise unsupported("permute: a sparse and a dense dimension cannot change places")
    layout = {COO: COO, CSR: CSC, CSC: CSR}[input.form] if dims[:1] != [0] else input.form
    values = linked(input.stored).permute(0, *[dim - rank + 1 for dim in dims[rank:]])
    return make_sparse(layout, input.pattern.permuted(tuple(dims[:rank])), values, input.index_dtype)


@implements(Tensor.transpose)
def _transpose(input: SparseTensor, dim0: int, dim1: int) -> SparseTensor:
    dims = list(range(input.ndim))
    if dims:
        first, second = (normalize_dim("transpose", dim, input.ndim) for dim in (dim0, dim1))
        dims[first], dims[second] = second, first
    return _permute(input, dims)


@implements(Tensor.t)
def _t(input: SparseTensor) -> SparseTensor:
    if input.ndim > 2:
        raise RuntimeError(f"t: expected at most 2 dimensions, got shape {tuple(input.shape)}")
    return _transpose(input, 0, -1)


implements(getter("T"))(lambda x: _permute(x, range(x.ndim)[::-1]))
implements(getter("mT"))(lambda x: _transpose(x, -2, -1))
implements(getter("mH"), Tensor.adjoint)(lambda input: (input.conj() if input.is_complex() else input).mT)


def _in_coordinates(x: SparseTensor, indices: Tensor, sizes: Sequence[int], values: Tensor) -> SparseTensor:
    """A compressed layout stays while there are two sparse dimensions."""
    return make_sparse(x.form if len(sizes) == 2 else COO, Pattern(indices, sizes), values, x.index_dtype)


@implements(Tensor.unsqueeze)
def _unsqueeze(input: SparseTensor, dim: int) -> SparseTensor:
    dim, indices, sizes = normalize_dim("unsqueeze", dim, input.ndim + 1), input.pattern.indices, input.pattern.sizes
    if dim > len(sizes):
        return input.like(input.stored.unsqueeze(dim - len(sizes) + 1))
    indices = cat([indices[:dim], indices.new_zeros(1, indices.size(1)), indices[dim:]])
    pattern = Pattern(indices, (*sizes[:dim], 1, *sizes[dim:]), input.pattern.is_coalesced)
    return make_sparse(COO, pattern, linked(input.stored))


def spread(starts: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
    """For each element of the ranges with these starts and lengths: which range it is in, and its value."""
    owners = arange(len(counts), device=counts.device).repeat_interleave(counts)
    return owners, arange(len(owners), device=counts.device) + (starts + counts - counts.cumsum(0))[owners]


@implements(Tensor.index_select)
def _index_select(input: Tensor, dim: int, index: Tensor) -> SparseTensor:
    x = as_sparse("index_select", input)
    dim, sizes = normalize_dim("index_select", dim, x.ndim), list(x.pattern.sizes)
    if dim >= len(sizes):
        return x.like(x.stored.index_select(dim - len(sizes) + 1, index))
    if index.ndim > 1 or index.dtype.name not in ("int32", "int64") or isinstance(index, SparseTensor):
        raise RuntimeError(f"index_select: expected a vector of indices, got {index.dtype.name} {tuple(index.shape)}")
    index, size = index.long().reshape(-1), sizes[dim]
    require((index >= -size) & (index < size), IndexError, f"index_select: an index is out of range for size {size}")
    index = index % max(size, 1)
    coordinates, order = x.pattern.indices[dim].sort(stable=True)
    starts = searchsorted(coordinates, index)
    owners, places = spread(starts, searchsorted(coordinates, index, right=True) - starts)
    indices = x.pattern.indices[:, order[places]]
    indices[dim], sizes[dim] = owners, len(index)
    return _in_coordinates(x, indices, sizes, x.stored[order[places]])


@implements(Tensor.select)
def _select(input: SparseTensor, dim: int, index: int) -> Tensor:
    dim, sizes = normalize_dim("select", dim, input.ndim), list(input.pattern.sizes)
    if dim >= len(sizes):
        return input.like(input.stored.select(dim - len(sizes) + 1, index))
    size, indices = sizes.pop(dim), input.pattern.indices
    if not -size <= operator.index(index) < size:
        raise IndexError(f"select: index {index} is out of range for dimension {dim} of size {size}")
    chosen = indices[dim] == index % size
    if not sizes:
        return input.stored[chosen].sum(0, dtype=input.dtype)
    return _in_coordinates(input, cat([indices[:dim], indices[dim + 1 :]])[:, chosen], sizes, input.stored[chosen])


@implements(Tensor.__getitem__)
def _get_item(x: Tensor, index: Any) -> Tensor:
    items = index if isinstance(index, tuple) else (index,)
    if not isinstance(x, SparseTensor) or not all(
        type(item) is int or isinstance(item, np.integer) or (isinstance(item, slice) and item == slice(None))
        for item in items
    ):
        raise unsupported("indexing: a sparse tensor takes integers and `:` only, or index_select")
    if len(items) > x.ndim:
        raise IndexError(f"indexing: {len(items)} indices are too many for shape {tuple(x.shape)}")
    for dim, item in reversed(list(enumerate(items))):
        x = x if isinstance(item, slice) else x.select(dim, item)
    return x


@implements(Tensor.__iter__)
def _iterate(x: SparseTensor) -> Any:
    return map(x.__getitem__, range(len(x)))


@implements(cat)
def _cat(tensors: Sequence[Tensor], dim: int = 0) -> SparseTensor:
    parts = [as_sparse("cat", each) for each in tensors]
    dim, rank = normalize_dim("cat", dim, parts[0].ndim), len(parts[0].pattern.sizes)
    if len({(each.shape[:dim], each.shape[dim + 1 :], each.ndim, len(each.pattern.sizes)) for each in parts}) > 1:
        raise RuntimeError(f"cat: the sparse tensors of shapes {[tuple(each.shape) for each in parts]} do not fit")
    indices, values, offset, total = [], [], 0, sum(each.shape[dim] for each in parts)
    for each in parts:
        indices.append(each.pattern.indices.clone())
        values.append(each.stored)
        if dim < rank:
            indices[-1][dim] += offset
        else:
            shape = [len(each.stored), *each.shape[rank:dim], total, *each.shape[dim + 1 :]]
            values[-1] = each.stored.new_zeros(shape)
            values[-1].narrow(dim - rank + 1, offset, each.shape[dim]).copy_(each.stored)
        offset += each.shape[dim]
    sizes = [total if axis == dim else size for axis, size in enumerate(parts[0].pattern.sizes)]
    return _in_coordinates(parts[0], cat(indices, 1), sizes, cat(values))


@implements(stack)
def _stack(tensors: Sequence[Tensor], dim: int = 0) -> SparseTensor:
    return _cat([_unsqueeze(as_sparse("stack", each), dim) for each in tensors], dim)
