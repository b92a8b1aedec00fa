"""An optimizer's step over many parameters, which threads share as one long range of elements."""

from libc.stdint cimport int64_t

from ..backend cimport MAX_ARRAYS, Step, cpu
from .loops cimport LOOPS, Loops
from .threads cimport parallel


cdef struct Steps:
    int kernel
    const Step* steps
    const double* coefficients


cdef void update_range(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef const Steps* job = <Steps*>data
    cdef const Step* step = job.steps
    cdef Loops* loops
    cdef char* arrays[MAX_ARRAYS]
    while end > 0:
        count = step.arrays[0].layout.count
        if begin < count:
            loops = LOOPS[step.arrays[0].dtype]
            for i in range(MAX_ARRAYS):
                arrays[i] = step.arrays[i].data + begin * loops.itemsize if step.arrays[i] else <char*>NULL
            loops.update[job.kernel](arrays, job.coefficients, min(end, count) - begin)
        begin = max(begin - count, 0)
        end -= count
        step += 1


cdef int update(int kernel, const Step* steps, int64_t count, const double* coefficients) except -1:
    cdef Steps job = Steps(kernel, steps, coefficients)
    cdef int64_t elements = 0
    for i in range(count):
        elements += steps[i].arrays[0].layout.count
    return parallel(update_range, &job, elements, 0.6 * elements, 0)


cpu.update = update
