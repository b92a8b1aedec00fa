"""Random draws and dropout."""

from ..backend cimport INTEGER, Distribution, Draw, View
from ..dtypes cimport INT64, compute_dtype, itemsize
from ..layout cimport ceil_div
from .launching cimport at, launch_each, table
from .memory cimport Temporary, temporary


cdef int draw(Distribution kind, const View* out, const Draw* request) except -1:
    cdef int dtype = INT64 if kind == INTEGER else compute_dtype(out.dtype)
    cdef Temporary wide
    if dtype != out.dtype:
        wide = temporary(out.backend, dtype, out.layout.shape)
        draw(kind, &wide.view, request)
        return table.copy(out, &wide.view)
    blocks = ceil_div(out.layout.count, 16 // itemsize(out.dtype))
    cdef tuple common = (at(out), out.layout.count, request.seed, request.number)
    if kind == INTEGER:
        return launch_each(out, "random", "draw_integers", blocks, (*common, request.low, request.range))
    reals = [request.reals[i] for i in range(4)]
    return launch_each(out, "random", "draw_floats", blocks, (*common, <int>kind, *reals))


cdef int dropout(const View* out, const View* x, const Draw* request) except -1:
    cdef tuple arguments = (at(out), at(x), out.layout.count, request.seed, request.number, request.reals[0])
    return launch_each(out, "random", "dropout", ceil_div(out.layout.count, 4), arguments)


table.draw = draw
table.dropout = dropout
