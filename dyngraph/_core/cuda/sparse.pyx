"""Products with a sparse matrix, with a thread for each element of the result."""

from ..backend cimport View
from .launching cimport at, launch_each, table


cdef int sparse_multiply(
    const View* out, const View* starts, const View* columns, const View* values, const View* x
) except -1:
    cdef tuple sizes = (out.layout.count, x.layout.shape.sizes[0], x.layout.shape.sizes[1])
    cdef tuple arguments = (at(out), at(starts), at(columns), at(values), at(x), *sizes)
    return launch_each(out, "sparse", "sparse_multiply", out.layout.count, arguments) if out.layout.count else 0


cdef int sampled_multiply(const View* out, const View* indices, const View* a, const View* b) except -1:
    cdef tuple sizes = (out.layout.count, a.layout.shape.sizes[0], b.layout.shape.sizes[0], b.layout.shape.sizes[1])
    cdef tuple arguments = (at(out), at(indices), at(a), at(b), *sizes)
    return launch_each(out, "sparse", "sampled_multiply", out.layout.count, arguments) if out.layout.count else 0


table.sparse_multiply = sparse_multiply
table.sampled_multiply = sampled_multiply
