"""Layer norm and batch norm: in one launch where a block can keep a whole group, and otherwise by chunks."""

from libc.stdint cimport int64_t

from ..backend cimport SUM, View
from ..dtypes cimport FLOAT64, compute_dtype
from ..layout cimport ceil_div, matrix_shape, product, vector_shape
from .launching cimport DG_KEPT, MAX_THREADS, THREADS, at, launch, launch_each, pack_of, table, threads_to_keep
from .memory cimport Temporary, temporary

cdef extern from "cuda/kernels/jobs.h":
    cdef struct Groups:
        long long batch, groups, n, per_element, chunks
        double eps

cdef enum:
    CHUNK_ROWS = 32  # rows that share one partial gradient of a layer norm's weight and bias


cdef int describe(Groups* job, const View* x, double eps) noexcept:
    """Return the threads of a block."""
    cdef const int64_t* last = &x.layout.shape.sizes[x.layout.shape.ndim - 1]
    job.batch, job.groups, job.n = product(&x.layout.shape, 0, x.layout.shape.ndim - 2), last[-1], last[0]
    job.per_element, job.eps = x.layout.shape.ndim == 2, eps
    cdef int64_t packs = job.batch * ceil_div(job.n, pack_of(x.dtype))
    cdef int threads = threads_to_keep(packs) if packs <= MAX_THREADS * DG_KEPT else THREADS
    job.chunks = ceil_div(packs, threads * DG_KEPT)
    return threads


cdef int normalize(
    const View* out, const View* stats, const View* x, const View* weight, const View* bias, double eps
) except -1:
    cdef Groups job
    cdef int threads = describe(&job, x, eps)
    cdef Temporary parts
    cdef int64_t blocks = job.groups * job.chunks
    described = (<char*>&job)[:sizeof(Groups)]
    if job.chunks > 1:
        parts = temporary(x.backend, FLOAT64, matrix_shape(blocks, 2))
        launch(x, "norm", "normalize", blocks, threads, (0, at(&parts.view), at(x), 0, 0, described))
        arguments = (at(stats), at(&parts.view), described, threads)
        launch(x, "norm", "merge_moments", job.groups, threads_to_keep(job.chunks), arguments)
    return launch(x, "norm", "normalize", blocks, threads, (at(out), at(stats), at(x), at(weight), at(bias), described))


cdef int normalize_gradient(
    const View* out, const View* affine, const View* grad, const View* stats, const View* x, const View* weight,
    double eps,
) except -1:
    cdef Groups job
    cdef int threads = describe(&job, x, eps)
    cdef Temporary parts, sums = None
    cdef int64_t blocks = job.groups * job.chunks, count = ceil_div(job.groups, CHUNK_ROWS)
    # This comes first, since `out` may be the gradient's own memory.
    if job.per_element:
        parts = temporary(x.backend, compute_dtype(x.dtype), matrix_shape(count, 2 * job.n))
        arguments = (at(&parts.view), at(grad), at(stats), at(x), job.groups, job.n, <int>CHUNK_ROWS, eps)
        launch_each(x, "norm", "affine_partials", count * ceil_div(job.n, pack_of(x.dtype)), arguments)
        table.reduce(SUM, affine, &parts.view, 0b1, 1, False)
    arguments = (at(affine), at(grad), at(stats), at(x), at(weight), (<char*>&job)[:sizeof(Groups)])
    if job.chunks > 1:
        parts = temporary(x.backend, FLOAT64, matrix_shape(2 * job.groups, job.chunks))
        sums = temporary(x.backend, FLOAT64, vector_shape(2 * job.groups))
        launch(x, "norm", "normalize_gradient", blocks, threads, (0, at(&parts.view), *arguments))
        table.reduce(SUM, &sums.view, &parts.view, 0b10, 1, False)
    totals = 0 if sums is None else at(&sums.view)
    return launch(x, "norm", "normalize_gradient", blocks, threads, (at(out), totals, *arguments))


table.normalize = normalize
table.normalize_gradient = normalize_gradient
