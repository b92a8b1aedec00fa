"""Random draws and dropout."""

from ..backend cimport INTEGER, LOG_NORMAL, Distribution, Draw, View
from ..dtypes cimport BOOL, FLOAT64, INT64, Scalar, compute_dtype, itemsize, real_scalar
from ..layout cimport ceil_div, vector_shape
from .launching cimport at, launch_each, table
from .memory cimport Temporary, temporary


cdef int draw(Distribution kind, const View* out, const Draw* request) except -1:
    cdef int dtype = INT64 if kind == INTEGER else FLOAT64 if kind >= LOG_NORMAL else compute_dtype(out.dtype)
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


cdef int sample(
    const View* out, const View* first, const View* second, int sampler, const Draw* request, object error, str message
) except -1:
    cdef Temporary valid = None if message is None else temporary(out.backend, BOOL, vector_shape(1))
    cdef Scalar one = real_scalar(1)
    if valid is not None:
        table.fill(&valid.view, &one)
    cdef tuple views = (at(out), 0 if valid is None else at(&valid.view), at(first), at(second))
    cdef tuple arguments = (*views, out.layout.count, request.seed, request.number, sampler)
    launch_each(out, "random", "sample", out.layout.count, arguments)
    return 0 if valid is None else table.require(&valid.view, error, message)


cdef int dropout(const View* out, const View* x, const Draw* request) except -1:
    cdef tuple arguments = (at(out), at(x), out.layout.count, request.seed, request.number, request.reals[0])
    return launch_each(out, "random", "dropout", ceil_div(out.layout.count, 4), arguments)


table.draw = draw
table.sample = sample
table.dropout = dropout
