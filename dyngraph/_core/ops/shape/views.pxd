from ...layout cimport Shape
from ...tensor cimport Tensor


cdef Tensor reshape_to(Tensor input, const Shape* shape)
cdef Tensor transpose_dims(Tensor input, int first, int second)
cdef Tensor expand_to(str op, Tensor input, const Shape* shape)


cdef inline Tensor transpose_last_two(Tensor matrices):
    return transpose_dims(matrices, matrices.view.layout.shape.ndim - 2, matrices.view.layout.shape.ndim - 1)


cdef inline Tensor swap_with_last(Tensor input, int dim):
    """Exchange a dimension with the last, where kernels work. Doing it again undoes it."""
    cdef int last = input.view.layout.shape.ndim - 1
    return input if dim >= last else transpose_dims(input, dim, last)
