"""Kernels that treat each row, or each channel, on its own: softmax, cross-entropy, the norms and extremes."""

from libc.stdint cimport int64_t
from libc.string cimport memset

from ..backend cimport SUM, View, cpu
from ..layout cimport ceil_div, matrix_shape, product, set_dense
from .loops cimport LOOPS, Labels, Loops
from .memory cimport Scratch, new_scratch
from .threads cimport Task, parallel

cdef enum:
    CHUNK_ROWS = 64  # rows that share one partial gradient of a layer norm's weight and bias
    STRIP = 256  # columns that a softmax down a middle dimension takes at a time


cdef struct Rows:
    Loops* loops
    int64_t count, length, row_bytes
    char* out
    const char* x
    const char* grad
    const char* weight
    const char* bias
    char* sums
    double* stats
    const int64_t* target
    int64_t ignored
    int64_t batch  # how many rows make a channel, or a softmax down the columns
    double eps
    bint flag


cdef Rows rows_of(const View* out, const View* x) noexcept:
    cdef Rows job
    cdef int last = max(x.layout.shape.ndim - 1, 0)
    job.loops = LOOPS[x.dtype]
    job.count = product(&x.layout.shape, 0, last)
    job.length = product(&x.layout.shape, last, x.layout.shape.ndim)
    job.row_bytes = job.length * job.loops.itemsize
    job.out = out.data
    job.x = x.data
    return job


cdef int launch(Task task, Rows* job, double element_cost, int64_t scratch_size=0) except -1:
    if job.length == 0:
        return 0
    return parallel(task, job, job.count, job.count * (20 + element_cost * job.length), scratch_size)


cdef void softmax_rows(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef const Rows* job = <Rows*>data
    job.loops.softmax(job.out + begin * job.row_bytes, job.x + begin * job.row_bytes, end - begin, job.length, job.flag)


cdef int softmax(const View* out, const View* x, bint logarithm) except -1:
    cdef Rows job = rows_of(out, x)
    job.flag = logarithm
    return launch(softmax_rows, &job, 1)


cdef void softmax_gradient_rows(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef const Rows* job = <Rows*>data
    cdef int64_t at
    for row in range(begin, end):
        at = row * job.row_bytes
        job.loops.softmax_gradient(job.out + at, job.grad + at, job.x + at, job.length, job.flag)


cdef int softmax_gradient(const View* out, const View* grad, const View* y, bint logarithm) except -1:
    cdef Rows job = rows_of(out, y)
    job.grad = grad.data
    job.flag = logarithm
    return launch(softmax_gradient_rows, &job, 0.5)


cdef void softmax_strips(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef const Rows* job = <Rows*>data
    cdef int64_t unit, strips = ceil_div(job.length, STRIP)
    for unit in range(begin, end):
        column = unit % strips * STRIP
        at = unit // strips * job.batch * job.row_bytes + column * job.loops.itemsize
        job.loops.softmax_columns(
            job.out + at, job.grad + at if job.grad else <char*>NULL, job.x + at, job.batch, job.length,
            min(<int64_t>STRIP, job.length - column), job.flag,
        )


cdef int softmax_across(const View* out, const View* grad, const View* x, bint logarithm) except -1:
    cdef Rows job = rows_of(out, x)
    job.batch = x.layout.shape.sizes[1]
    job.grad = <char*>NULL if grad == NULL else grad.data
    job.flag = logarithm
    return parallel(softmax_strips, &job, x.layout.shape.sizes[0] * ceil_div(job.length, STRIP), x.layout.count, 0)


cdef void cross_entropy_rows(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef const Rows* job = <Rows*>data
    cdef Labels labels = Labels(job.target + begin, end - begin, job.length, job.ignored)
    cdef int64_t at = begin * job.row_bytes, loss_at = begin * job.loops.itemsize
    if job.grad == NULL:
        job.loops.cross_entropy(job.out + loss_at, job.stats + 2 * begin, job.x + at, &labels)
    else:
        job.loops.cross_entropy_gradient(job.out + at, job.grad + loss_at, job.stats + 2 * begin, job.x + at, &labels)


cdef int cross_entropy_gradient(
    const View* out, const View* grad, const View* stats, const View* x, const View* target, int64_t ignored
) except -1:
    """Without `grad`, the losses."""
    cdef Rows job = rows_of(out, x)
    job.grad = <char*>NULL if grad == NULL else grad.data
    job.stats = <double*>stats.data
    job.target = <int64_t*>target.data
    job.ignored = ignored
    return parallel(cross_entropy_rows, &job, job.count, job.count * (20.0 + job.length), 0)


cdef int cross_entropy(
    const View* out, const View* stats, const View* x, const View* target, int64_t ignored
) except -1:
    cdef int64_t label, classes = x.layout.shape.sizes[x.layout.shape.ndim - 1]
    for label in (<int64_t*>target.data)[:target.layout.count]:
        if label != ignored and not 0 <= label < classes:
            raise IndexError(f"cross_entropy: target {label} is out of range for {classes} classes")
    return cross_entropy_gradient(out, NULL, stats, x, target, ignored)


cdef void layer_norm_rows(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef const Rows* job = <Rows*>data
    cdef int64_t at
    # A row's statistics are found one turn early, so that nothing waits for their divisions.
    job.loops.moments(job.stats + 2 * begin, job.x + begin * job.row_bytes, 1, 0, job.length)
    for row in range(begin, end):
        at = row * job.row_bytes
        if row + 1 < end:
            job.loops.moments(job.stats + 2 * row + 2, job.x + at + job.row_bytes, 1, 0, job.length)
        job.loops.layer_norm(job.out + at, job.x + at, job.weight, job.bias, job.stats + 2 * row, job.eps, job.length)


cdef void layer_norm_gradient_chunks(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef const Rows* job = <Rows*>data
    cdef int64_t at, row
    memset(job.sums + 2 * begin * job.row_bytes, 0, 2 * (end - begin) * job.row_bytes)
    for row in range(begin * CHUNK_ROWS, min(end * CHUNK_ROWS, job.count)):
        at = row * job.row_bytes
        job.loops.layer_norm_gradient(
            job.out + at, job.sums + 2 * (row // CHUNK_ROWS) * job.row_bytes, job.grad + at, job.x + at, job.weight,
            job.stats + 2 * row, job.eps, job.length,
        )


cdef void batch_norm_channels(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef const Rows* job = <Rows*>data
    cdef int64_t at, channel, width = job.loops.itemsize, step = job.count * job.length
    cdef double* stats
    for channel in range(begin, end):
        at = channel * job.row_bytes
        stats = job.stats + 2 * channel
        if job.grad == NULL:
            job.loops.moments(stats, job.x + at, job.batch, step, job.length)
            job.loops.batch_norm(
                job.out + at, job.x + at, job.weight + channel * width, job.bias + channel * width, stats, job.eps,
                job.batch, step, job.length,
            )
        else:
            job.loops.batch_norm_gradient(
                job.out + at, job.sums + channel * width, job.sums + (job.count + channel) * width, job.grad + at,
                job.x + at, job.weight + channel * width, stats, job.eps, job.batch, step, job.length,
            )


cdef Rows norm_rows(const View* out, const View* stats, const View* x, const View* weight, double eps) noexcept:
    cdef Rows job = rows_of(out, x)
    job.stats = <double*>stats.data
    job.weight = weight.data
    job.grad = NULL
    job.eps = eps
    if x.layout.shape.ndim == 3:
        job.batch = x.layout.shape.sizes[0]
        job.count = x.layout.shape.sizes[1]
    return job


cdef int normalize(
    const View* out, const View* stats, const View* x, const View* weight, const View* bias, double eps
) except -1:
    cdef Rows job = norm_rows(out, stats, x, weight, eps)
    job.bias = bias.data
    if x.layout.shape.ndim == 3:
        return launch(batch_norm_channels, &job, 0.6 * job.batch)
    return launch(layer_norm_rows, &job, 0.6)


cdef int normalize_gradient(
    const View* out, const View* affine, const View* grad, const View* stats, const View* x, const View* weight,
    double eps,
) except -1:
    cdef Rows job = norm_rows(out, stats, x, weight, eps)
    job.grad = grad.data
    job.sums = affine.data
    if x.layout.shape.ndim == 3:
        return launch(batch_norm_channels, &job, job.batch)
    cdef int64_t chunks = ceil_div(job.count, CHUNK_ROWS)
    cdef Scratch sums = new_scratch(2 * chunks * job.row_bytes)
    job.sums = sums.data
    parallel(layer_norm_gradient_chunks, &job, chunks, x.layout.count, 0)
    cdef View partials = affine[0]
    partials.data = sums.data
    partials.layout.shape = matrix_shape(chunks, 2 * job.length)
    set_dense(&partials.layout, &partials.layout.shape)
    return cpu.reduce(SUM, affine, &partials, 1, 1, False)


cdef void extreme_rows(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef const Rows* job = <Rows*>data
    for row in range(begin, end):
        (<int64_t*>job.out)[row] = job.loops.extreme(job.x + row * job.row_bytes, job.length, job.flag)


cdef int find_extreme(const View* out, const View* x, bint largest) except -1:
    cdef Rows job = rows_of(out, x)
    job.flag = largest
    return launch(extreme_rows, &job, 0.5)


cpu.softmax = softmax
cpu.softmax_gradient = softmax_gradient
cpu.softmax_across = softmax_across
cpu.cross_entropy = cross_entropy
cpu.cross_entropy_gradient = cross_entropy_gradient
cpu.normalize = normalize
cpu.normalize_gradient = normalize_gradient
cpu.find_extreme = find_extreme
