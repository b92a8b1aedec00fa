# A stream is an operand's elements in row-major order, whatever its strides and however it is broadcast.

from libc.stdint cimport int64_t

from .backend cimport View
from .dtypes cimport FLOAT64, INT64, Scalar, is_inexact
from .layout cimport MAX_DIMS, Shape, broadcast_stride


# Neighbouring dimensions are merged where the strides allow, and the innermost comes first.
cdef struct Stream:
    char* data
    int dtype
    int ndim
    int64_t sizes[MAX_DIMS]
    int64_t strides[MAX_DIMS]


cdef inline void begin_stream(Stream* stream, char* data, int dtype) noexcept nogil:
    stream.data = data
    stream.dtype = dtype
    stream.ndim = 1
    stream.sizes[0] = 1
    stream.strides[0] = 1


cdef inline void add_outer_dim(Stream* stream, int64_t size, int64_t stride) noexcept nogil:
    cdef int last = stream.ndim - 1
    if size == 1:
        return
    if stream.sizes[last] == 1:
        stream.sizes[last] = size
        stream.strides[last] = stride
    elif stride == stream.sizes[last] * stream.strides[last]:
        stream.sizes[last] *= size
    else:
        stream.sizes[last + 1] = size
        stream.strides[last + 1] = stride
        stream.ndim += 1


cdef inline void open_stream(Stream* stream, const View* view, const Shape* shape) noexcept nogil:
    cdef int d
    begin_stream(stream, view.data, view.dtype)
    for d in range(shape.ndim - 1, -1, -1):
        add_outer_dim(stream, shape.sizes[d], broadcast_stride(&view.layout, d, shape.ndim))


cdef inline void open_dims(Stream* stream, const View* view, int first, int end) noexcept nogil:
    cdef int d
    begin_stream(stream, view.data, view.dtype)
    for d in range(end - 1, first - 1, -1):
        add_outer_dim(stream, view.layout.shape.sizes[d], view.layout.strides[d])


cdef inline int64_t offset_of(const Stream* stream, int64_t position) noexcept nogil:
    cdef int64_t offset = 0
    cdef int d
    for d in range(stream.ndim - 1):
        offset += position % stream.sizes[d] * stream.strides[d]
        position //= stream.sizes[d]
    return offset + position * stream.strides[stream.ndim - 1]


cdef inline (char*, int) scalar_source(const Scalar* scalar) noexcept nogil:
    if is_inexact(scalar.dtype):
        return <char*>&scalar.real, scalar.dtype
    return (<char*>&scalar.real, <int>FLOAT64) if scalar.too_large else (<char*>&scalar.whole, <int>INT64)
