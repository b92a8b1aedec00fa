"""An optimizer's step, with many parameters in each launch."""

from libc.stdint cimport int64_t

from ..backend cimport MAX_ARRAYS, MAX_COEFFICIENTS, Step
from ..dtypes cimport FLOAT32, FLOAT64
from ..layout cimport ceil_div
from .launching cimport THREADS, Card, card_of, find_kernel, submit, table

from ..tables.updates import UPDATES

cdef extern from "cuda/kernels/jobs.h":
    enum:
        DG_STEPS
        DG_STEP_BLOCK

    cdef struct UpdateJob:
        double coefficients[12]
        char* arrays[48][5]
        long long counts[48]
        long long block_ends[48]

cdef list MODULES = [f"update.{name}" for name in UPDATES]


cdef int update(int kernel, const Step* steps, int64_t count, const double* coefficients) except -1:
    cdef Card card = card_of(steps[0].arrays[0].backend)
    cdef UpdateJob job
    cdef void* argument = &job
    cdef int64_t blocks = 0
    cdef int dtype, taken = 0
    for i in range(MAX_COEFFICIENTS):
        job.coefficients[i] = coefficients[i]
    for dtype in (FLOAT32, FLOAT64):
        for index in range(count):
            parameter = steps[index].arrays[0]
            if parameter.dtype == dtype and parameter.layout.count:
                for i in range(MAX_ARRAYS):
                    job.arrays[taken][i] = steps[index].arrays[i].data if steps[index].arrays[i] else <char*>NULL
                blocks += ceil_div(parameter.layout.count, DG_STEP_BLOCK)
                job.counts[taken] = parameter.layout.count
                job.block_ends[taken] = blocks
                taken += 1
            if taken == DG_STEPS or (taken and index == count - 1):
                submit(card, find_kernel(card, MODULES[kernel], dtype, "update"), blocks, THREADS, &argument)
                taken = blocks = 0
    return 0


table.update = update
