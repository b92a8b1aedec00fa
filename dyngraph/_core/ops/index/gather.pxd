from libc.stdint cimport int64_t

from ...backend cimport Span, View
from ...layout cimport Shape
from ...tensor cimport Tensor


cpdef Tensor checked_index(str op, object value)
cdef Tensor kernel_index(Tensor index, int dim, View* view)
cdef Tensor gather_span(str op, Tensor table, Span span, Tensor index)
cdef Tensor record_gather(str op, Tensor picked, Tensor table, Span span, Tensor index)
cdef Shape spliced(str op, Tensor table, Span span, const Shape* inserted) except *
cdef Tensor take_span(str op, Tensor table, Span span, Tensor index)
cdef Tensor scatter_into_zeros(str op, Tensor picked, int dim, Tensor index, int64_t length)
cdef int write(str op, Tensor target, Span span, Tensor index, Tensor source, bint adds) except -1
cdef Tensor copy_if_aliased(Tensor operand, Tensor target)
cdef bint adds_in_place(Tensor target) noexcept
cdef Tensor wrapped(str op, Tensor index, int64_t length, Tensor earlier=*)
cpdef Tensor guard_index(str op, Tensor result, Tensor index)
cdef Tensor guard_index_in_place(str op, Tensor target, Tensor index)
cdef Tensor with_a_dimension(Tensor input)
cdef Tensor as_vector(Tensor input)


cdef inline Span single_dim(int dim) noexcept:
    return Span(dim, dim + 1)
