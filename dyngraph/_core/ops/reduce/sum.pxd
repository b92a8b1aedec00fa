from ...layout cimport Shape
from ...tensor cimport Tensor


cdef Tensor sum_to(Tensor input, const Shape* shape)
