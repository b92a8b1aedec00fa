"""Attention by blocks of queries: cuBLAS multiplies the operands as they are, and one kernel does all in between.

Scores and the sums over blocks have the compute dtype. Backward computes the weights again.
"""

from libc.stdint cimport int64_t

from ..backend cimport LEFT, RIGHT, Attention, View
from ..buffers cimport add_into, reshaped
from ..dtypes cimport Scalar, compute_dtype, real_scalar
from ..layout cimport Shape, broadcast_stride, ceil_div, product, round_up
from ..streams cimport Stream, add_outer_dim, begin_stream
from .launching cimport THREADS, at, by_value, launch, pack_of, table, threads_to_keep
from .memory cimport Temporary, temporary
from .offloading cimport offload, uses_cudnn
from .products cimport HIDDEN, as_batch, batch_shape, mend, narrowed, transposed

cdef extern from "cuda/kernels/jobs.h":
    cdef struct Scores:
        long long matrices, queries, keys, step, first_matrix, first_query, length, source, causal, bias_step
        double scale, dropout
        unsigned long long seed, number

BLOCK_SCORES = 1 << 26
# A block skips the keys that a causal mask hides from all its queries, but each adds to the keys' gradients.
CAUSAL_QUERIES = 256
FEWEST_QUERIES = 64


cdef class Blocks:
    """The operands with one batch dimension, and the block at hand."""

    cdef View query, key, value
    cdef Scores job
    cdef int64_t most_matrices, most_queries
    cdef bint is_masked
    cdef bytes bias
    cdef list copies

    cdef bint advance(self) noexcept:
        """Go to the next block, if there is one."""
        cdef Scores* job = &self.job
        job.first_query += job.queries
        if job.first_query == job.length:
            job.first_query, job.first_matrix = 0, job.first_matrix + job.matrices
        job.matrices = min(self.most_matrices, self.query.layout.shape.sizes[0] - job.first_matrix)
        job.queries = min(self.most_queries, job.length - job.first_query)
        job.keys = min(job.source, job.first_query + job.queries) if job.causal else job.source
        job.step = round_up(job.keys, 8)  # tensor cores want rows that are aligned
        return job.matrices > 0

    cdef View by_query(self, View view) noexcept:
        view = narrowed(view, 0, self.job.first_matrix, self.job.matrices)
        return narrowed(view, 1, self.job.first_query, self.job.queries)

    cdef View by_key(self, View view) noexcept:
        return narrowed(narrowed(view, 0, self.job.first_matrix, self.job.matrices), 1, 0, self.job.keys)

    cdef Temporary new_scores(self, int dtype):
        cdef Shape shape = batch_shape(self.job.matrices, self.job.queries, self.job.step)
        cdef Temporary scores = temporary(self.query.backend, dtype, shape)
        scores.view = narrowed(scores.view, 2, 0, self.job.keys)
        return scores

    cdef Temporary dots(self, View by_query, View by_key, int rule):
        cdef Temporary scores = self.new_scores(compute_dtype(self.query.dtype))
        multiply(scores.view, self.by_query(by_query), transposed(self.by_key(by_key)), rule)
        return scores

    cdef int run(self, str name, tuple arrays) except -1:
        # The gradient's kernel has too many registers for a larger block.
        threads = min(threads_to_keep(ceil_div(self.job.keys, pack_of(self.query.dtype))), <int>THREADS)
        arguments = (*arrays, self.bias, (<char*>&self.job)[:sizeof(Scores)])
        return launch(&self.query, "attention", name, self.job.matrices * self.job.queries, threads, arguments)


cdef Blocks blocks_of(const Attention* given, const Shape* out):
    cdef Blocks blocks = Blocks()
    cdef Scores* job = &blocks.job
    cdef Stream bias
    blocks.copies = []
    blocks.query = as_batch(given.query, out, blocks.copies)
    blocks.key = as_batch(given.key, out, blocks.copies)
    blocks.value = as_batch(given.value, out, blocks.copies)
    job.length, job.source = out.sizes[out.ndim - 2], blocks.key.layout.shape.sizes[1]
    job.causal, job.scale = given.causal, given.scale
    job.dropout, job.seed, job.number = given.dropout.reals[0], given.dropout.seed, given.dropout.number
    begin_stream(&bias, given.bias.data if given.bias else <char*>NULL, compute_dtype(given.query.dtype))
    if given.bias:
        job.bias_step = broadcast_stride(&given.bias.layout, out.ndim - 2, out.ndim)
        for d in range(out.ndim - 3, -1, -1):
            add_outer_dim(&bias, out.sizes[d], broadcast_stride(&given.bias.layout, d, out.ndim))
    blocks.bias, blocks.is_masked = by_value(&bias), given.causal or given.bias != NULL
    fitting = max(BLOCK_SCORES // job.source, FEWEST_QUERIES)
    blocks.most_queries = min(job.length, fitting, CAUSAL_QUERIES if job.causal else fitting)
    blocks.most_matrices = max(BLOCK_SCORES // (blocks.most_queries * job.source), 1)
    return blocks


cdef int multiply(View out, View a, View b, int rule) except -1:
    table.multiply(&out, &a, &b, NULL, False)
    return mend(&out, &a, &b, rule) if rule else 0


cdef View flattened(const View* dense) noexcept:
    cdef const Shape* shape = &dense.layout.shape
    cdef const int64_t* last = &shape.sizes[shape.ndim - 1]
    return reshaped(dense, batch_shape(product(shape, 0, shape.ndim - 2), last[-1], last[0]))


cdef int attend_by_blocks(const View* out, const Attention* given) except -1:
    cdef Blocks blocks = blocks_of(given, &out.layout.shape)
    cdef Temporary scores, weights
    while blocks.advance():
        scores, weights = blocks.dots(blocks.query, blocks.key, 0), blocks.new_scores(out.dtype)
        blocks.run("attention_weights", (at(&weights.view), at(&scores.view)))
        multiply(blocks.by_query(flattened(out)), weights.view, blocks.by_key(blocks.value), HIDDEN * blocks.is_masked)
        scores = weights = None
    return 0


cdef class KeyGradient:
    """The gradient of the keys or of the values, to which each block of queries adds a share."""

    cdef View out, total
    cdef Temporary memory
    cdef bint adds

    cdef int begin(self, const View* out, Blocks blocks) except -1:
        cdef Scalar zero = real_scalar(0)
        self.out = self.total = flattened(out)
        self.adds = blocks.most_queries < blocks.job.length
        if self.adds and out.dtype != compute_dtype(out.dtype):
            self.memory = temporary(out.backend, compute_dtype(out.dtype), self.out.layout.shape)
            self.total = self.memory.view
        if self.adds or (blocks.job.causal and blocks.job.length < blocks.job.source):
            table.fill(&self.total, &zero)
        return 0

    cdef int add(self, Blocks blocks, View scores, View by_query, int rule) except -1:
        cdef View part = blocks.by_key(self.total)
        if not self.adds:
            return multiply(part, transposed(scores), blocks.by_query(by_query), rule)
        # A share is mended before it meets the others.
        cdef Temporary share = temporary(part.backend, part.dtype, part.layout.shape)
        multiply(share.view, transposed(scores), blocks.by_query(by_query), rule)
        return add_into(&part, &part, &share.view)

    cdef int end(self) except -1:
        return 0 if self.memory is None else table.copy(&self.out, &self.total)


cdef int differentiate_by_blocks(const View** out, const View* grad, const Attention* given) except -1:
    cdef Blocks blocks = blocks_of(given, &grad.layout.shape)
    cdef View g = as_batch(grad, &grad.layout.shape, blocks.copies)
    cdef KeyGradient d_key = KeyGradient(), d_value = KeyGradient()
    cdef Temporary scores, d_weights, weights, d_scores
    d_key.begin(out[1], blocks)
    d_value.begin(out[2], blocks)
    while blocks.advance():
        scores, d_weights = blocks.dots(blocks.query, blocks.key, 0), blocks.dots(g, blocks.value, LEFT)
        weights, d_scores = blocks.new_scores(grad.dtype), blocks.new_scores(grad.dtype)
        arrays = (at(&weights.view), at(&d_scores.view), at(&scores.view), at(&d_weights.view))
        blocks.run("attention_gradient", arrays)
        scores = d_weights = None
        multiply(blocks.by_query(flattened(out[0])), d_scores.view, blocks.by_key(blocks.key), LEFT)
        d_key.add(blocks, d_scores.view, blocks.query, LEFT)
        d_value.add(blocks, weights.view, g, RIGHT)
        weights = d_scores = None
    d_key.end()
    return d_value.end()


cdef Attention with_operands(const void* given, const View** operands) noexcept:
    cdef Attention job = (<const Attention*>given)[0]
    job.query, job.key, job.value = operands[0], operands[1], operands[2]
    return job


cdef int own_attention(const View** views, const void* given) except -1:
    cdef Attention job = with_operands(given, views + 1)
    return attend_by_blocks(views[0], &job)


cdef int own_gradient(const View** views, const void* given) except -1:
    cdef Attention job = with_operands(given, views + 4)
    return differentiate_by_blocks(views, views[3], &job)


cdef bint by_cudnn(const View** out, const View* grad, const Attention* given) except -1:
    """It takes 16-bit operands only, and would draw other numbers for dropout."""
    if given.bias != NULL or given.dropout.reals[0] != 0 or out[0].dtype == compute_dtype(out[0].dtype):
        return False
    cdef View[7] batches
    cdef const View* views[7]
    cdef int index, written = 3 if grad else 1, count = 7 if grad else 4
    cdef list copies = []
    for index in range(written):
        views[index] = out[index]
    views[written] = grad
    views[count - 3], views[count - 2], views[count - 1] = given.query, given.key, given.value
    for index in range(count):
        batches[index] = as_batch(views[index], &out[0].layout.shape, copies)
        views[index] = &batches[index]
    if grad:
        return offload("attention_gradient", (given.causal, given.scale), views, written, count, own_gradient, given)
    return offload("attention", (given.causal, given.scale), views, written, count, own_attention, given)


cdef int attend(const View* out, const Attention* given) except -1:
    return 0 if uses_cudnn and by_cudnn(&out, NULL, given) else attend_by_blocks(out, given)


cdef int attend_gradient(const View** out, const View* grad, const Attention* given) except -1:
    return 0 if uses_cudnn and by_cudnn(out, grad, given) else differentiate_by_blocks(out, grad, given)


table.attend = attend
table.attend_gradient = attend_gradient
