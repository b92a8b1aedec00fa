"""Unrecorded kernels that go along one dimension in order: positions of extremes, sorting, running sums, searching."""

from ..buffers cimport dense
from ..dtypes cimport BOOL, INT64, compute_dtype, promote
from ..layout cimport Shape, parse_dim, vector_shape
from ..tensor cimport Scope, Tensor, alias, as_operand, check_devices, new_like, new_tensor, protect
from .views cimport swapped_last


cdef Tensor lines(Tensor input, int axis):
    return dense(swapped_last(alias(input), axis), compute_dtype(input.view.dtype))


cdef Tensor restored(Tensor result, int axis, int dtype):
    return dense(swapped_last(result, axis), dtype)


cdef int axis_of(str op, object input, object dim) except -1:
    return parse_dim(op, dim, as_operand(op, input).view.layout.shape.ndim)


def extreme_positions(str op, input, dim, bint largest):
    """Where the first maximum or minimum lies along `dim`, which is kept with size 1."""
    cdef Scope scope
    protect(&scope, input, None, None)
    cdef int axis = axis_of(op, input, dim)
    cdef Tensor x = lines(input, axis)
    cdef Shape shape = x.view.layout.shape
    if shape.ndim:
        if shape.sizes[shape.ndim - 1] == 0:
            raise IndexError(f"{op}: shape {tuple(input.shape)} has no elements along dim={dim} to choose from")
        shape.sizes[shape.ndim - 1] = 1
    cdef Tensor result = new_tensor(&shape, INT64, x.view.backend)
    x.view.backend.find_extreme(&result.view, &x.view, largest)
    return restored(result, axis, INT64)


def sorted_positions(str op, input, dim, bint descending, count=None):
    """The stable order along `dim`, or its first `count` places. NaN counts as the largest value."""
    cdef Scope scope
    protect(&scope, input, None, None)
    cdef int axis = axis_of(op, input, dim)
    cdef Tensor x = lines(input, axis)
    cdef Shape shape = x.view.layout.shape
    if count is not None and shape.ndim:
        shape.sizes[shape.ndim - 1] = max(0, min(count, shape.sizes[shape.ndim - 1]))
    cdef Tensor result = new_tensor(&shape, INT64, x.view.backend)
    x.view.backend.argsort(&result.view, &x.view, descending)
    return restored(result, axis, INT64)


def running_sums(str op, input, dim):
    cdef Scope scope
    protect(&scope, input, None, None)
    cdef int axis = axis_of(op, input, dim)
    cdef Tensor x = lines(input, axis)
    cdef Tensor result = new_like(x)
    x.view.backend.cumsum(&result.view, &x.view)
    return restored(result, axis, (<Tensor>input).view.dtype)


def true_positions(Tensor mask not None):
    """Where a flattened mask is true; None if the back end has no kernel for that."""
    cdef Scope scope
    protect(&scope, mask, None, None)
    if mask.view.backend.list_true == NULL:
        return None
    mask = dense(mask, BOOL)
    cdef Shape shape = vector_shape(mask.view.backend.list_true(NULL, &mask.view))
    cdef Tensor result = new_tensor(&shape, INT64, mask.view.backend)
    mask.view.backend.list_true(&result.view, &mask.view)
    return result


def searchsorted(sorted_sequence, input, *, right=False, side=None):
    """For each value, the first place in the sorted last dimension where it would fit; with `right`, the last."""
    cdef Scope scope
    protect(&scope, sorted_sequence, input, None)
    cdef Tensor table = as_operand("searchsorted", sorted_sequence), values = as_operand("searchsorted", input)
    if side not in (None, "left", "right") or (right and side == "left"):
        raise RuntimeError(f"searchsorted: side must be 'left' or 'right' and agree with right={right}, got {side!r}")
    if table.ndim == 0 or (table.ndim > 1 and (table.ndim != values.ndim or table.shape[:-1] != values.shape[:-1])):
        raise RuntimeError(f"searchsorted: cannot search shape {tuple(table.shape)} for shape {tuple(values.shape)}")
    check_devices("searchsorted", table, values)
    cdef int dtype = compute_dtype(promote(table.view.dtype, values.view.dtype))
    cdef Tensor result = new_tensor(&values.view.layout.shape, INT64, values.view.backend)
    table = dense(table, dtype)
    values = dense(alias(values).reshape(-1) if table.ndim == 1 else values, dtype)
    table.view.backend.search(&result.view, &table.view, &values.view, right or side == "right")
    return result
