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
    cdef int i, n, dtype = FLOAT64 if job.start.dtype == FLOAT64 else INT64
    for block in range(begin, end):
        first, n = job.first + block * BLOCK, min(<int64_t>BLOCK, job.out.layout.count - block * BLOCK)
        out = job.out.data + block * BLOCK * itemsize(job.out.dtype)
        values = out if job.out.dtype == dtype else <char*>buffer
        if dtype == FLOAT64:
            for i in range(n):
                (<double*>values)[i] = job.start.real + (<double>first + <double>i) * job.step.real
        else:
            for i in range(n):
                (<int64_t*>values)[i] = job.start.whole + (first + i) * job.step.whole
        if values != out:
            LOOPS[dtype].store[job.out.dtype](out, 1, values, 1, n)


cdef int count_up(const View* out, int64_t first, const Scalar* start, const Scalar* step) except -1:
    cdef Ramp job = Ramp(out, first, start[0], step[0])
    return parallel(ramp_blocks, &job, ceil_div(out.layout.count, BLOCK), 0.25 * out.layout.count, 0)


cpu.count_up = count_up
cpu.cumsum = cumsum
cpu.running_extreme = running_extreme
cpu.scan = scan
