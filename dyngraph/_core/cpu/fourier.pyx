"""Fourier transforms. A thread takes as many signals at a time as a vector has lanes."""

from libc.stdint cimport int64_t

from ..backend cimport View, cpu
from ..dtypes cimport FLOAT32, is_complex, real_dtype
from .loops cimport LOOPS, Fourier, FourierLoop
from .threads cimport parallel

from functools import lru_cache

import numpy as np


cdef struct Job:
    Fourier transform
    FourierLoop loop
    int64_t signals, lanes


def cosine(turns, whole):
    """cos(2 pi turns / whole), folded in integers so that its zeros and symmetries are exact."""
    return np.sin(np.pi / 2 * ((whole - 4 * np.minimum(turns % whole, -turns % whole)) / whole))


@lru_cache(maxsize=64)
def roots_of_unity(n, inverse, single):
    turns = np.arange(n) * (4 if inverse else -4)
    parts = np.stack([cosine(turns, 4 * n), cosine(turns - n, 4 * n)], axis=1)
    return parts.astype(np.float32 if single else np.float64).tobytes()


cdef void run_part(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef Job* job = <Job*>data
    cdef int64_t group
    for group in range(begin, end):
        job.loop(&job.transform, group * job.lanes, min(job.lanes, job.signals - group * job.lanes), scratch)


cdef int fourier(const View* out, const View* x, bint inverse, double scale) except -1:
    cdef const int64_t* sizes = &(out if inverse else x).layout.shape.sizes[0]
    cdef int dtype = real_dtype(x.dtype)
    cdef bytes roots = roots_of_unity(sizes[1], inverse, dtype == FLOAT32)
    cdef bint real = is_complex(x.dtype) != is_complex(out.dtype)
    cdef Fourier transform = Fourier(out.data, x.data, roots, sizes[1], sizes[2], scale, inverse, real)
    cdef Job job = Job(transform, LOOPS[dtype].fourier, sizes[0] * sizes[2], LOOPS[dtype].vector_lanes)
    cdef int64_t groups = (job.signals + job.lanes - 1) // job.lanes, points = sizes[1] // (1 + real) + 1
    cdef int64_t scratch_size = 4 * points * job.lanes * LOOPS[dtype].itemsize
    return parallel(run_part, &job, groups, 8.0 * groups * job.lanes * points, scratch_size)


cpu.fourier = fourier
