"""Running sums, products, log-sums and extremes; and evenly spaced values."""

from libc.stdint cimport int64_t

from ..backend cimport View, cpu
from ..dtypes cimport FLOAT64, INT64, Scalar, itemsize
from ..layout cimport ceil_div
from .blocks cimport BLOCK
from .loops cimport LOOPS
from .threads cimport Task, parallel

cdef extern from "cpu/plain/scan.h" nogil:
    cdef enum:
        SCAN_ROWS, SCAN_COLUMNS

    cdef struct Scan:
        char* out
        int64_t* positions
        const char* x
        const char* grad
        int64_t outer, length, inner, lanes
        int dtype
        bint flag

    void running_sums(void*, int64_t, int64_t, char*) noexcept
    void running_extremes(void*, int64_t, int64_t, char*) noexcept
    void running_products(void*, int64_t, int64_t, char*) noexcept
    void running_log_sums(void*, int64_t, int64_t, char*) noexcept

cdef extern from "cpu/plain/ramps.h" nogil:
    cdef struct TrianglePlaces:
        int64_t* out
        int64_t count, columns, offset
        bint upper

    void count_integers(int64_t* out, int64_t start, int64_t step, int64_t n)
    void count_reals(double* out, double first, double start, double step, int64_t n)
    void list_places(void*, int64_t, int64_t, char*) noexcept

cdef enum:
    NOTED_COLUMNS = 32  # a gradient keeps a float64 for each element of a bundle


cdef int launch(Task task, Scan* job, const View* out, const View* x, double element_cost) except -1:
    if x.layout.count == 0:
        return 0
    job.out, job.x, job.dtype = out.data, x.data, x.dtype
    job.outer, job.length, job.inner = x.layout.shape.sizes[0], x.layout.shape.sizes[1], x.layout.shape.sizes[2]
    cdef int64_t units
    if job.inner == 1:
        job.lanes = 1 if job.positions else min(<int64_t>SCAN_ROWS, job.outer)
        units = ceil_div(job.outer, job.lanes)
    else:
        job.lanes = min(<int64_t>NOTED_COLUMNS if job.grad else <int64_t>SCAN_COLUMNS, job.inner)
        units = job.outer * ceil_div(job.inner, job.lanes)
    return parallel(task, job, units, element_cost * x.layout.count, 8 * job.lanes * job.length if job.grad else 0)


cdef int cumsum(const View* out, const View* x, bint reverse) except -1:
    cdef Scan job
    job.positions, job.grad, job.flag = <int64_t*>NULL, <char*>NULL, reverse
    return launch(running_sums, &job, out, x, 0.7)


cdef int running_extreme(const View* out, const View* positions, const View* x, bint largest) except -1:
    cdef Scan job
    job.positions, job.grad, job.flag = <int64_t*>positions.data, <char*>NULL, largest
    return launch(running_extremes, &job, out, x, 1)


cdef int scan(const View* out, const View* grad, const View* x, bint logarithm) except -1:
    cdef Scan job
    job.positions, job.grad = <int64_t*>NULL, <char*>NULL if grad == NULL else grad.data
    return launch(running_log_sums, &job, out, x, 20) if logarithm else launch(running_products, &job, out, x, 1)


cdef struct Ramp:
    const View* out
    int64_t first
    Scalar start, step


cdef void ramp_blocks(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef Ramp job = (<Ramp*>data)[0]
    cdef double buffer[BLOCK]
    cdef int64_t block, first
    cdef int n, dtype = FLOAT64 if job.start.dtype == FLOAT64 else INT64
    for block in range(begin, end):
        first, n = job.first + block * BLOCK, min(<int64_t>BLOCK, job.out.layout.count - block * BLOCK)
        out = job.out.data + block * BLOCK * itemsize(job.out.dtype)
        values = out if job.out.dtype == dtype else <char*>buffer
        if dtype == FLOAT64:
            count_reals(<double*>values, first, job.start.real, job.step.real, n)
        else:
            count_integers(<int64_t*>values, job.start.whole + first * job.step.whole, job.step.whole, n)
        if values != out:
            LOOPS[dtype].store[job.out.dtype](out, 1, values, 1, n)


cdef int count_up(const View* out, int64_t first, const Scalar* start, const Scalar* step) except -1:
    cdef Ramp job = Ramp(out, first, start[0], step[0])
    return parallel(ramp_blocks, &job, ceil_div(out.layout.count, BLOCK), 0.25 * out.layout.count, 0)


cdef int list_triangle(const View* out, int64_t columns, int64_t offset, bint upper) except -1:
    cdef TrianglePlaces job = TrianglePlaces(<int64_t*>out.data, out.layout.count // 2, columns, offset, upper)
    return parallel(list_places, &job, job.count, 0.25 * out.layout.count, 0)


cpu.count_up = count_up
cpu.list_triangle = list_triangle
cpu.cumsum = cumsum
cpu.running_extreme = running_extreme
cpu.scan = scan
