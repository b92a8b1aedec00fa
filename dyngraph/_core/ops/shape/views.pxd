from ...layout cimport Shape
from ...tensor cimport Tensor


cdef Tensor with_shape(Tensor input, const Shape* shape)
cdef Tensor swapped(Tensor input, int first, int second)
cdef Tensor expanded(str op, Tensor input, const Shape* shape)


cdef inline Tensor transposed(Tensor matrices):
    return swapped(matrices, matrices.view.layout.shape.ndim - 2, matrices.view.layout.shape.ndim - 1)


cdef inline Tensor swapped_last(Tensor input, int dim):
    """Exchange a dimension with the last, where kernels work. Doing it again undoes it."""
    cdef int last = input.view.layout.shape.ndim - 1
    return input if dim >= last else swapped(input, dim, last)
