from libc.stdint cimport int64_t

from ..backend cimport View
from ..layout cimport Shape

# For `mend`, beside the values of `Chained`: the terms where the left factor is -0 are left out.
cdef enum:
    HIDDEN = 3

cdef int multiply_as(const View* out, const View* a, const View* b, bint accumulate, bint tf32) except -1
cdef int mend(const View* out, const View* a, const View* b, int rule) except -1
cdef View as_batch(const View* view, const Shape* out, list copies) except *
cdef View narrowed(View view, int dim, int64_t start, int64_t length) noexcept
cdef View transposed(View view) noexcept
cdef Shape batch_shape(int64_t batch, int64_t rows, int64_t columns) noexcept
