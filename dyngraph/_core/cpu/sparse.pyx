"""Products with a sparse matrix. One thread has all of an element's sum."""

from libc.stdint cimport int64_t

from ..backend cimport View, cpu
from .loops cimport LOOPS, SparseLoop, SparseProduct
from .threads cimport parallel


cdef struct Job:
    SparseProduct product
    SparseLoop loop


cdef void run_part(void* job, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    (<Job*>job).loop(&(<Job*>job).product, begin, end)


cdef int run(SparseLoop loop, SparseProduct product, int64_t units, int64_t entries) except -1:
    cdef Job job = Job(product, loop)
    return parallel(run_part, &job, units, <double>(entries + units) * (product.width / 4.0 + 2), 0)


cdef int sparse_multiply(
    const View* out, const View* starts, const View* columns, const View* values, const View* x
) except -1:
    cdef const int64_t* sizes = &x.layout.shape.sizes[0]
    cdef int64_t height = out.layout.shape.sizes[0]
    cdef SparseProduct product = SparseProduct(
        out.data, <int64_t*>starts.data, <int64_t*>columns.data, values.data, x.data, height, sizes[0], sizes[1]
    )
    return run(LOOPS[out.dtype].sparse_multiply, product, height, values.layout.count)


cdef int sampled_multiply(const View* out, const View* indices, const View* a, const View* b) except -1:
    cdef const int64_t* sizes = &b.layout.shape.sizes[0]
    cdef const int64_t* rows = <int64_t*>indices.data
    cdef int64_t count = out.layout.count
    cdef SparseProduct product = SparseProduct(
        out.data, rows, rows + count, a.data, b.data, a.layout.shape.sizes[0], sizes[0], sizes[1]
    )
    return run(LOOPS[out.dtype].sampled_multiply, product, count, count)


cpu.sparse_multiply = sparse_multiply
cpu.sampled_multiply = sampled_multiply
