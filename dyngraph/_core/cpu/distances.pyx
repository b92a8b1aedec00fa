"""Distances between all pairs of rows. A unit of work is a panel of two vectors' worth of rows."""

from libc.stdint cimport int64_t

from ..backend cimport View, cpu
from ..layout cimport broadcast_stride, ceil_div, product
from ..streams cimport Stream, add_outer_dim, begin_stream
from .blocks cimport address
from .loops cimport LOOPS, Loops, Pairs, StridedMatrix
from .threads cimport parallel

cdef enum:
    BAND = 256  # rows of `a` that stay in the cache while the panels of `b` pass


cdef struct Job:
    Loops* loops
    Pairs pairs
    Stream a, b, grad, distances  # over the batch
    int64_t width, panels, bands, result_bytes


cdef void open_batch(Stream* batch, StridedMatrix* matrix, const View* view, const View* out) noexcept:
    cdef int d, ndim = out.layout.shape.ndim
    begin_stream(batch, view.data, view.dtype)
    for d in range(ndim - 3, -1, -1):
        add_outer_dim(batch, out.layout.shape.sizes[d], broadcast_stride(&view.layout, d, ndim))
    matrix.data = view.data
    matrix.row = view.layout.strides[view.layout.shape.ndim - 2]
    matrix.column = view.layout.strides[view.layout.shape.ndim - 1]


cdef void run_panels(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef const Job* job = <Job*>data
    cdef Pairs pairs = job.pairs
    cdef int64_t unit, matrix, row
    for unit in range(begin, end):
        matrix, row = unit // job.panels // job.bands, unit // job.panels % job.bands * BAND
        pairs.out = job.pairs.out + matrix * job.result_bytes
        pairs.a.data, pairs.b.data = address(&job.a, matrix), address(&job.b, matrix)
        if pairs.grad.data != NULL:
            pairs.grad.data, pairs.distances.data = address(&job.grad, matrix), address(&job.distances, matrix)
        job.loops.pair_panel(&pairs, unit % job.panels * job.width, row, min(row + BAND, pairs.rows), scratch)


cdef int distance_gradient(
    const View* out, const View* a, const View* b, const View* grad, const View* distances, double p
) except -1:
    """Without `grad`, the distances."""
    cdef Job job
    cdef Pairs* pairs = &job.pairs
    cdef int64_t matrices = product(&out.layout.shape, 0, out.layout.shape.ndim - 2)
    job.loops = LOOPS[out.dtype]
    pairs.out, pairs.p, pairs.grad.data = out.data, p, <char*>NULL
    pairs.rows = a.layout.shape.sizes[a.layout.shape.ndim - 2]
    pairs.others = b.layout.shape.sizes[b.layout.shape.ndim - 2]
    pairs.features = a.layout.shape.sizes[a.layout.shape.ndim - 1]
    open_batch(&job.a, &pairs.a, a, out)
    open_batch(&job.b, &pairs.b, b, out)
    job.width, job.result_bytes = 2 * job.loops.vector_lanes, out.layout.count // matrices * job.loops.itemsize
    if grad == NULL:
        job.panels, job.bands = ceil_div(pairs.others, job.width), ceil_div(pairs.rows, BAND)
    else:
        job.panels, job.bands = ceil_div(pairs.rows, job.width), 1
        open_batch(&job.grad, &pairs.grad, grad, out)
        open_batch(&job.distances, &pairs.distances, distances, out)
    cdef double cost = (1 + 0.1 * pairs.features) * matrices * pairs.rows * pairs.others
    cdef int64_t scratch_size = pairs.features * job.width * (job.loops.itemsize + (0 if grad == NULL else 8))
    return parallel(run_panels, &job, matrices * job.bands * job.panels, cost, scratch_size)


cdef int distance(const View* out, const View* a, const View* b, double p) except -1:
    return distance_gradient(out, a, b, NULL, NULL, p)


cpu.distance = distance
cpu.distance_gradient = distance_gradient
