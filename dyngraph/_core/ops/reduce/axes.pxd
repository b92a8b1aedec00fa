from libc.stdint cimport int64_t

from ...backend cimport Map, Reduction, View
from ...layout cimport DimMask, Shape


cdef int64_t reduced_shape(const Shape* shape, DimMask mask, bint keepdim, Shape* result) noexcept
cdef int run_reduction(
    Reduction kind, const View* result, const View* input, DimMask mask, double divisor, bint root
) except -1
cdef int run_terms(Reduction kind, Map* job, const Shape* shape, DimMask mask, double divisor, bint root) except -1
