"""Random draws and dropout. An element depends on the seed, the draw's number and its own position only."""

from libc.math cimport M_PI
from libc.stdint cimport int64_t, uint64_t

from ..backend cimport INTEGER, LOG_NORMAL, NORMAL, TRUNCATED_NORMAL, UNIFORM, Distribution, Draw, View, cpu
from ..dtypes cimport FLOAT32, FLOAT64, INT64, compute_dtype, itemsize
from ..layout cimport ceil_div
from .loops cimport LOOPS, Drawing, Loops
from .threads cimport parallel

from ..tables.formulas import ROWS

cdef extern from "cpu/plain/samples.h" nogil:
    cdef struct Sampling:
        char* out
        const char* first
        const char* second
        uint64_t seed, number
        int dtype, kind

    void sample_elements(void*, int64_t, int64_t, char*) noexcept

cdef enum:
    DRAW_BLOCK = 512  # as in simd/draw.h

cdef int EXP_KERNEL = ROWS["exp"].kernel, TAN_KERNEL = ROWS["tan"].kernel


cdef struct Blocks:
    Loops* loops
    Drawing drawing
    Distribution kind
    char* out
    const char* x  # for dropout
    int64_t count
    int computed, stored  # dtypes


cdef void draw_block(const Blocks* job, char* out, int64_t begin, int64_t n) noexcept nogil:
    if job.kind < LOG_NORMAL:
        job.loops.draw[<int>job.kind](out, &job.drawing, begin, n)
        return
    cdef double drawn[DRAW_BLOCK]
    cdef const char* source = <char*>drawn
    if job.kind == LOG_NORMAL:
        job.loops.draw[<int>NORMAL](<char*>drawn, &job.drawing, begin, n)
        job.loops.map[EXP_KERNEL](out, &source, NULL, n)
        return
    cdef Drawing centred = job.drawing
    cdef double median = centred.reals[0], sigma = centred.reals[1], largest = centred.reals[2]
    cdef double* values = <double*>out
    centred.reals[0], centred.reals[1] = -0.5, 0.5
    job.loops.draw[<int>UNIFORM](<char*>drawn, &centred, begin, n)
    for i in range(n):
        drawn[i] *= M_PI
    job.loops.map[TAN_KERNEL](out, &source, NULL, n)
    for i in range(n):
        values[i] = max(min(values[i] * sigma + median, largest), -largest)


cdef void draw_blocks(void* data, int64_t first, int64_t last, char* scratch) noexcept nogil:
    cdef const Blocks* job = <Blocks*>data
    cdef int64_t block, begin, n, at
    cdef double wide[DRAW_BLOCK]
    for block in range(first, last):
        begin = block * DRAW_BLOCK
        n = min(<int64_t>DRAW_BLOCK, job.count - begin)
        at = begin * itemsize(job.stored)
        if job.x != NULL:
            job.loops.dropout(job.out + at, job.x + at, &job.drawing, begin, n)
        elif job.computed == job.stored:
            draw_block(job, job.out + at, begin, n)
        else:
            draw_block(job, <char*>wide, begin, n)
            job.loops.store[job.stored](job.out + at, 1, <char*>wide, 1, n)


cdef int launch(Blocks* job, const View* out, const Draw* draw, double element_cost) except -1:
    job.loops = LOOPS[job.computed]
    job.stored = out.dtype
    job.out = out.data
    job.count = out.layout.count
    job.drawing.seed = draw.seed
    job.drawing.number = draw.number
    for i in range(4):
        job.drawing.reals[i] = draw.reals[i]
    job.drawing.low = draw.low
    job.drawing.range = draw.range
    return parallel(draw_blocks, job, ceil_div(job.count, DRAW_BLOCK), job.count * element_cost, 0)


cdef int draw(Distribution kind, const View* out, const Draw* request) except -1:
    cdef Blocks job
    job.kind = kind
    job.x = NULL
    job.computed = INT64 if kind == INTEGER else FLOAT64 if kind >= LOG_NORMAL else compute_dtype(out.dtype)
    return launch(&job, out, request, 40 if kind == TRUNCATED_NORMAL else 6 if kind >= LOG_NORMAL else 1.5)


cdef inline double element(const View* view, int64_t i) noexcept:
    return (<float*>view.data)[i] if view.dtype == FLOAT32 else (<double*>view.data)[i]


cdef int sample(
    const View* out, const View* first, const View* second, int sampler, const Draw* request, object error, str message
) except -1:
    cdef const char* others = <char*>NULL if second == NULL else second.data
    cdef Sampling job = Sampling(out.data, first.data, others, request.seed, request.number, out.dtype, sampler)
    parallel(sample_elements, &job, out.layout.count, 30.0 * out.layout.count, 0)
    for i in range(0 if message is None else out.layout.count):
        if element(out, i) != element(out, i):
            raise error(f"{message}, got {element(first, i)}" + (f" and {element(second, i)}" if others else ""))
    return 0


cdef int dropout(const View* out, const View* x, const Draw* request) except -1:
    cdef Blocks job
    job.x = x.data
    job.computed = out.dtype
    return launch(&job, out, request, 0.8)


cpu.draw = draw
cpu.sample = sample
cpu.dropout = dropout
