"""Gather and its adjoint, which sorts by destination so that it needs no floating-point atomics."""

from libc.stdint cimport int64_t

from ..backend cimport Span, View
from ..crowding cimport maybe_crowded
from ..dtypes cimport INT64, Scalar, itemsize, real_scalar
from ..layout cimport matrix_shape, product
from ..streams cimport Stream, add_outer_dim, begin_stream, open_dims
from .launching cimport at, by_value, fault_arguments, launch_each, table
from .memory cimport Temporary, temporary


cdef tuple range_fault(str op, const View* on):
    return fault_arguments(on, op + ": index {} is out of range for a dimension of size {}")


cdef bytes index_stream(const View* index, int64_t outer, int64_t count, int64_t inner):
    cdef Stream stream
    begin_stream(&stream, index.data, INT64)
    add_outer_dim(&stream, inner, index.layout.strides[2])
    add_outer_dim(&stream, count, index.layout.strides[1])
    add_outer_dim(&stream, outer, index.layout.strides[0])
    return by_value(&stream)


cdef bytes dims_stream(const View* view, int first, int end):
    cdef Stream stream
    open_dims(&stream, view, first, end)
    return by_value(&stream)


cdef class Destinations:
    """Where the picked elements go, sorted. Only along the dimensions in which the index varies are there keys."""

    cdef Temporary keys, order
    cdef int64_t spread  # columns that have keys of their own
    cdef int64_t key_step  # from one outer index to the next


cdef Destinations sorted_destinations(str op, const View* picked, const View* index, int64_t length):
    cdef Destinations found = Destinations()
    cdef const int64_t* sizes = &picked.layout.shape.sizes[0]
    cdef int64_t slabs = sizes[0] if index.layout.strides[0] else 1
    found.spread = sizes[2] if index.layout.strides[2] else 1
    found.key_step = sizes[1] * found.spread if slabs > 1 else 0
    found.keys = temporary(index.backend, INT64, matrix_shape(slabs, sizes[1] * found.spread))
    found.order = temporary(index.backend, INT64, found.keys.view.layout.shape)
    cdef int64_t elements = found.keys.view.layout.count
    cdef tuple arguments = (
        at(&found.keys.view), index_stream(index, slabs, sizes[1], found.spread), elements, length, found.spread,
        *range_fault(op, index),
    )
    launch_each(index, "index", "destinations", elements, arguments)
    table.argsort(&found.order.view, &found.keys.view, False)
    return found


cdef int gather(str op, const View* picked, const View* source, Span span, const View* index, bint back) except -1:
    if picked.layout.count == 0:
        return 0
    cdef const int64_t* sizes = &picked.layout.shape.sizes[0]
    cdef int64_t length = product(&source.layout.shape, span.first, span.end)
    cdef tuple arguments = (
        at(picked), dims_stream(source, 0, span.first), dims_stream(source, span.first, span.end),
        dims_stream(source, span.end, source.layout.shape.ndim), itemsize(source.dtype), sizes[0], sizes[1], sizes[2],
    )
    if not back:
        arguments += (index_stream(index, sizes[0], sizes[1], sizes[2]), length, *range_fault(op, index))
        return launch_each(index, "index", "gather", picked.layout.count, arguments)
    cdef Destinations found = sorted_destinations(op, picked, index, length)
    arguments += (at(&found.keys.view), at(&found.order.view), found.key_step, found.spread)
    return launch_each(index, "index", "put_sorted", picked.layout.count, arguments)


cdef int scatter_add(str op, const View* target, const View* picked, const View* index, bint clear) except -1:
    cdef Scalar zero = real_scalar(0)
    if clear:
        table.fill(target, &zero)
    if picked.layout.count == 0:
        return 0
    cdef int64_t outer = picked.layout.shape.sizes[0], count = picked.layout.shape.sizes[1]
    cdef int64_t inner = picked.layout.shape.sizes[2], length = target.layout.shape.sizes[1]
    cdef Destinations found = sorted_destinations(op, picked, index, length)
    cdef tuple arguments = (
        at(target), at(picked), at(&found.keys.view), at(&found.order.view), found.key_step, outer,
        length * found.spread, count * found.spread, inner // found.spread, maybe_crowded(count, length),
    )
    return launch_each(target, "index", "add_sorted", picked.layout.count, arguments)


cdef int wrap_indices(str op, const View* out, const View* index, const View* earlier, int64_t length) except -1:
    cdef tuple arguments = (at(out), at(index), at(earlier), out.layout.count, length, *range_fault(op, index))
    return launch_each(index, "index", "wrap_indices", out.layout.count, arguments)


table.gather = gather
table.scatter_add = scatter_add
table.wrap_indices = wrap_indices
