from ...backend cimport View
from ...dtypes cimport itemsize, real_dtype
from ...layout cimport settle
from ...tensor cimport Tensor

cdef enum Part:
    REAL, IMAGINARY, BOTH


cdef Tensor as_pairs(str op, Tensor input)


cdef inline View part_of(const View* view, Part part) noexcept:
    """The real or the imaginary parts of complex elements."""
    cdef View result = view[0]
    result.dtype = real_dtype(view.dtype)
    if part == IMAGINARY and view.layout.count:
        result.data += itemsize(result.dtype)
    for d in range(view.layout.shape.ndim):
        result.layout.strides[d] *= 2
    settle(&result.layout)
    return result
