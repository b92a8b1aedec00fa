"""The element at a place in the order: the k-th, medians and modes."""

from libc.stdint cimport int64_t

from ...backend cimport AT_RANK, MEDIAN, MEDIAN_OF_NUMBERS, MOST_FREQUENT
from ...dtypes cimport INT64, is_float
from ...layout cimport Shape, parse_dim, parse_int
from ...tensor cimport Scope, Tensor, alias, as_operand, new_tensor, protect, records
from ..index.gather cimport as_vector, gather_span, single_dim, with_a_dimension
from ..shape.views cimport reshape_to
from .order cimport comparison_dtype, from_rows, goes_in_slabs, to_rows, values_and_indices

from .. import define
from ..reduce.slabs import in_slabs
from ..tape.function import with_gradient
from .composed_ranks import median_positions, mode_positions
from .counting import counted
from .order import sorted_positions


cdef Tensor find_positions(Tensor lines, int axis, int statistic, int64_t rank):
    if lines.view.backend.find_rank == NULL:
        if statistic == AT_RANK:
            return sorted_positions("kthvalue", lines, axis, False, rank + 1).narrow(axis, rank, 1).clone()
        if statistic == MOST_FREQUENT:
            return mode_positions(alias(lines), axis)
        return median_positions(alias(lines), axis, statistic == MEDIAN_OF_NUMBERS)
    cdef Tensor x = to_rows(lines, axis, comparison_dtype(lines.view.dtype))
    cdef Shape shape = x.view.layout.shape
    shape.sizes[shape.ndim - 1] = 1
    cdef Tensor result = new_tensor(&shape, INT64, x.view.backend)
    x.view.backend.find_rank(&result.view, &x.view, statistic, rank)
    return from_rows(result, axis, INT64)


cdef Tensor find_in_slabs(Tensor lines, int axis, int statistic, int64_t rank):
    return in_slabs(lambda slab: find_positions(slab, axis, statistic, rank), alias(lines), axis)


cdef object ranked(str op, object input, object dim, object keepdim, int statistic, int64_t rank):
    cdef Scope scope
    protect(&scope, input, None, None)
    cdef Tensor lines = with_a_dimension(as_operand(op, input))
    cdef int axis = parse_dim(op, dim, lines.view.layout.shape.ndim)
    cdef Shape shape = lines.view.layout.shape
    if type(keepdim) is not bool:
        raise TypeError(f"{op}: keepdim must be True or False, got {keepdim!r}")
    if shape.sizes[axis] == 0:
        raise IndexError(f"{op}: shape {tuple(input.shape)} has no elements along dim={dim} to choose from")
    if not 0 <= rank < shape.sizes[axis]:
        raise RuntimeError(f"{op}: k={rank + 1} is out of range for a dimension of size {shape.sizes[axis]}")
    cdef Tensor indices = (find_in_slabs if goes_in_slabs(lines) else find_positions)(lines, axis, statistic, rank)
    cdef Tensor values = gather_span(op, lines, single_dim(axis), indices)
    if keepdim and lines is input:
        return values_and_indices(values, indices)
    shape.ndim -= 1
    for d in range(axis, shape.ndim):
        shape.sizes[d] = shape.sizes[d + 1]
    return values_and_indices(reshape_to(values, &shape), reshape_to(indices, &shape))


@define.op(out=True)
def kthvalue(input, k, dim=-1, keepdim=False):
    """The k-th smallest value along a dimension, counting from 1, and its index."""
    return ranked("kthvalue", input, dim, keepdim, AT_RANK, parse_int("kthvalue", "k", k) - 1)


@define.op(out=True)
def mode(input, dim=-1, keepdim=False):
    """The smallest of the most frequent values along a dimension, and the index of its last occurrence."""
    return ranked("mode", input, dim, keepdim, MOST_FREQUENT, 0)


def share_among_ties(g, x, y):
    ties = x.eq(y) | (x.isnan() & y.isnan())
    return (g / ties.sum()).where(ties, 0)


cdef object find_median(str op, object input, object dim, object keepdim, int statistic):
    if dim is not None:
        return ranked(op, input, dim, keepdim, statistic, 0)
    cdef Tensor x = as_operand(op, input)
    if x.view.layout.count == 0:
        if not is_float(x.view.dtype):
            raise RuntimeError(f"{op}: an empty {x.dtype.name} tensor has no median")
        # Computed, so that `detect_anomaly` sees where this NaN begins.
        value = alias(x).mean()
    elif goes_in_slabs(x) and x.element_size() <= 2 and not is_float(x.view.dtype) and not x.is_meta:
        values, counts = counted(x)
        value = values[(counts.cumsum(0) <= (x.numel() - 1) // 2).sum()]
    else:
        value = ranked(op, as_vector(alias(x)), 0, False, statistic, 0)[0]
    if records(x, None, None):
        value = with_gradient(op, value, x, share_among_ties)
    return value.reshape((1,) * x.ndim) if keepdim else value


@define.op(out=True)
def median(input, dim=None, keepdim=False):
    """The lower median of all elements, whose ties share the gradient; or (values, indices) along a dimension."""
    return find_median("median", input, dim, keepdim, MEDIAN)


@define.op(out=True)
def nanmedian(input, dim=None, keepdim=False):
    """`median` of the elements that are not NaN."""
    return find_median("nanmedian", input, dim, keepdim, MEDIAN_OF_NUMBERS)
