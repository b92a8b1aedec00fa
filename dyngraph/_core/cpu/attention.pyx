"""Attention, a strip of queries at a time: memory is linear in the length, and a causal mask skips what it hides.

Backward computes the weights again. The sizes of strips and blocks fix the order of sums, so they fix the results.

A hidden key has a weight of zero, which a NaN or an infinity would spoil. So a result that is not finite is computed
again, `guarded`: without the hidden terms, and otherwise by the same sums.
"""

from libc.math cimport INFINITY, isfinite
from libc.stdint cimport int64_t
from libc.string cimport memset

from ..backend cimport Attention, View, cpu
from ..layout cimport broadcast_stride, ceil_div, product, round_up
from ..streams cimport Stream, add_outer_dim, begin_stream
from .blocks cimport address
from .loops cimport LOOPS, QUERY_STRIP, Ahead, Drawing, Loops, Scores, Tile
from .products cimport (
    Matrix, Panels, ahead_of, count_tiles, flipped, multiply_packed, packed, panel_bytes, panels_from, shifted, tile_of,
)
from .threads cimport parallel

cdef enum:
    STRIP = QUERY_STRIP  # queries that go through the softmax together; their keys are padded to a multiple of it
    BLOCK = 96  # queries whose shares of the keys' and values' gradients are added together
    FEW_QUERIES = 4  # up to here, the keys are not worth packing
    DRAWN = 512  # the most that one call of the dropout loop takes


cdef struct Matrices:
    Stream batch
    int64_t row_step, column_step


cdef struct Job:
    Loops* loops
    Matrices query, key, value, bias, output, d_query, d_key, d_value
    int64_t length, source, width, value_width
    int64_t score_step  # with a margin before each row, which dropout may scribble on
    bint causal, biased
    double scale
    Drawing dropout


# The operands of the next matrix, a pair for each of two products to fetch.
cdef struct Upcoming:
    Ahead keys[2]
    Ahead queries[2]


cdef Matrices describe(const View* view, const View* output) noexcept:
    cdef Matrices result
    cdef int d, ndim = output.layout.shape.ndim
    begin_stream(&result.batch, view.data, view.dtype)
    for d in range(ndim - 3, -1, -1):
        add_outer_dim(&result.batch, output.layout.shape.sizes[d], broadcast_stride(&view.layout, d, ndim))
    result.row_step = broadcast_stride(&view.layout, ndim - 2, ndim)
    result.column_step = broadcast_stride(&view.layout, ndim - 1, ndim)
    return result


cdef inline Matrix matrix_at(const Job* job, const Matrices* matrices, int64_t number, int64_t row) noexcept nogil:
    return shifted(job.loops, Matrix(address(&matrices.batch, number), matrices.row_step, matrices.column_step), row, 0)


cdef inline int64_t size_from_end(const View* view, int place) noexcept:
    return view.layout.shape.sizes[view.layout.shape.ndim - place]


cdef Job new_job(const View* output, const Attention* given) noexcept:
    cdef Job job
    job.loops = LOOPS[output.dtype]
    job.query, job.key = describe(given.query, output), describe(given.key, output)
    job.value, job.output = describe(given.value, output), describe(output, output)
    job.biased = given.bias != NULL
    if job.biased:
        job.bias = describe(given.bias, output)
    job.length, job.value_width = size_from_end(output, 2), size_from_end(output, 1)
    job.source, job.width = size_from_end(given.key, 2), size_from_end(given.key, 1)
    job.score_step = round_up(job.source, STRIP) + STRIP | STRIP
    job.causal, job.scale = given.causal, given.scale
    job.dropout.seed, job.dropout.number = given.dropout.seed, given.dropout.number
    job.dropout.reals[0] = given.dropout.reals[0]
    return job


cdef inline int64_t keys_seen(const Job* job, int64_t queries) noexcept nogil:
    """By the queries before that number."""
    return min(job.source, queries) if job.causal else job.source


cdef inline char* carve(char** scratch, int64_t size) noexcept nogil:
    scratch[0] += size
    return scratch[0] - size


cdef inline int64_t score_bytes(const Job* job, int64_t rows) noexcept nogil:
    return (min(rows, job.length) * job.score_step + STRIP) * job.loops.itemsize


cdef inline Matrix carve_scores(const Job* job, char** scratch, int64_t rows) noexcept nogil:
    return shifted(job.loops, Matrix(carve(scratch, score_bytes(job, rows)), job.score_step, 1), 0, STRIP)


cdef void look_ahead(const Job* job, Upcoming* upcoming, int64_t number) noexcept nogil:
    cdef const Loops* loops = job.loops
    upcoming.keys[0].runs = upcoming.keys[1].runs = upcoming.queries[0].runs = upcoming.queries[1].runs = 0
    if job.length <= STRIP:
        return
    cdef int64_t tiles = count_tiles(loops, job.length, job.width, job.source) // (1 + job.causal)
    upcoming.keys[0] = ahead_of(loops, matrix_at(job, &job.key, number, 0), job.source, job.width, tiles)
    upcoming.keys[1] = ahead_of(loops, matrix_at(job, &job.value, number, 0), job.source, job.value_width, tiles)
    tiles = min(tiles, count_tiles(loops, job.length, job.source, job.value_width))
    upcoming.queries[0] = ahead_of(loops, matrix_at(job, &job.query, number, 0), job.length, job.width, tiles)
    upcoming.queries[1] = ahead_of(loops, matrix_at(job, &job.output, number, 0), job.length, job.value_width, tiles)


cdef void multiply_across_keys(
    const Job* job, Matrix scores, Matrix left, Panels right, int64_t rows, int64_t depth, int64_t seen, Ahead* ahead
) noexcept nogil:
    """Fills whole strips of columns, if only with zeros."""
    cdef int64_t row, columns = min(round_up(seen, STRIP), round_up(job.source, job.loops.tile_columns))
    cdef Tile tile = tile_of(job.loops, scores, left, right, rows, depth, columns, False)
    tile.ahead = ahead
    job.loops.tile(&tile)
    for row in range(rows if columns % STRIP else 0):
        memset(shifted(job.loops, scores, row, columns).data, 0, (STRIP - columns % STRIP) * job.loops.itemsize)


cdef inline double element(const Job* job, Matrix matrix, int64_t row, int64_t column) noexcept nogil:
    cdef char* data = shifted(job.loops, matrix, row, column).data
    return (<float*>data)[0] if job.loops.itemsize == 4 else (<double*>data)[0]


cdef inline void set_element(const Job* job, Matrix matrix, int64_t row, int64_t column, double value) noexcept nogil:
    cdef char* data = shifted(job.loops, matrix, row, column).data
    if job.loops.itemsize == 4:
        (<float*>data)[0] = <float>value
    else:
        (<double*>data)[0] = value


cdef inline bint is_hidden(const Job* job, Matrix bias, int64_t query, int64_t key) noexcept nogil:
    return key >= keys_seen(job, query + 1) or (job.biased and element(job, bias, query, key) == -INFINITY)


cdef inline Matrix bias_at(const Job* job, int64_t number, int64_t row) noexcept nogil:
    return matrix_at(job, &job.bias, number, row) if job.biased else Matrix(NULL, 0, 0)


cdef void zero_hidden(const Job* job, Matrix scores, int64_t number, int64_t first, int64_t rows) noexcept nogil:
    cdef Matrix bias = bias_at(job, number, 0)
    cdef int64_t row, key
    for row in range(rows):
        for key in range(round_up(keys_seen(job, first + rows), STRIP)):
            if is_hidden(job, bias, first + row, key):
                set_element(job, scores, row, key, 0)


cdef void zero_non_finite(const Job* job, Panels panels, int64_t columns) noexcept nogil:
    cdef Matrix memory = Matrix(panels.data, 0, 1)
    cdef int64_t index
    for index in range(panels.depth * round_up(columns, job.loops.tile_columns)):
        if not isfinite(element(job, memory, 0, index)):
            set_element(job, memory, 0, index, 0)


cdef void add_non_finite(
    const Job* job, Matrix output, Matrix value, int64_t number, int64_t first, int64_t rows
) noexcept nogil:
    """A NaN or an infinity shows in the output of each query that sees it, however small its weight."""
    cdef Matrix bias = bias_at(job, number, 0)
    cdef int64_t key, row, column
    for key in range(keys_seen(job, first + rows)):
        if value.column_step == 1 and job.loops.all_finite(shifted(job.loops, value, key, 0).data, job.value_width):
            continue
        for row in range(rows):
            for column in range(0 if is_hidden(job, bias, first + row, key) else job.value_width):
                term = element(job, value, key, column)
                if not isfinite(term):
                    set_element(job, output, row, column, element(job, output, row, column) + term)


cdef inline bint needs_guard(const Job* job, Matrix result, int64_t count) noexcept nogil:
    return (job.biased or job.causal) and not job.loops.all_finite(result.data, count)


cdef inline Scores strip_of(const Job* job, Matrix scores, int64_t first, int64_t rows) noexcept nogil:
    return Scores(scores.data, rows, round_up(keys_seen(job, first + rows), STRIP), scores.row_step, job.scale)


cdef void weigh(const Job* job, Matrix scores, int64_t number, int64_t first, int64_t rows) noexcept nogil:
    cdef Scores strip = strip_of(job, scores, first, rows)
    cdef Matrix bias = bias_at(job, number, first)
    job.loops.attention_weights(&strip, bias.data, bias.row_step, job.source, keys_seen(job, first + 1))


cdef void drop(const Job* job, Matrix weights, int64_t number, int64_t first, int64_t rows) noexcept nogil:
    cdef int64_t row, column, seen = keys_seen(job, first + rows)
    for row in range(rows if job.dropout.reals[0] else 0):
        position = (number * job.length + first + row) * job.source
        # Philox yields four words at a time.
        column = -(position % 4)
        while column < seen:
            data = shifted(job.loops, weights, row, column).data
            job.loops.dropout(data, data, &job.dropout, position + column, min(<int64_t>DRAWN, seen - column))
            column += DRAWN


cdef inline bint packs_keys(const Job* job) noexcept nogil:
    return job.length > FEW_QUERIES or job.query.column_step != 1 or job.key.column_step != 1 or (
        job.value.column_step != 1
    )


cdef void attend_strip(
    const Job* job, Matrix weights, Panels keys, Panels values, int64_t number, int64_t first, int64_t rows,
    bint guarded, Upcoming* upcoming,
) noexcept nogil:
    """If `guarded`, the values are packed, with zeros for what is not finite."""
    cdef Loops* loops = job.loops
    cdef Matrix query = matrix_at(job, &job.query, number, first), output = matrix_at(job, &job.output, number, first)
    cdef Matrix key, value = matrix_at(job, &job.value, number, 0)
    cdef int64_t seen = keys_seen(job, first + rows)
    cdef Tile tile
    if packs_keys(job):
        multiply_across_keys(job, weights, query, keys, rows, job.width, seen, upcoming.keys)
    else:
        key = matrix_at(job, &job.key, number, 0)
        tile = tile_of(loops, weights, query, keys, rows, job.width, seen, False)
        tile.b, tile.b_step = key.data, key.row_step
        loops.dots(&tile)
    if guarded:
        zero_hidden(job, weights, number, first, rows)
    weigh(job, weights, number, first, rows)
    drop(job, weights, number, first, rows)
    tile = tile_of(loops, output, weights, values, rows, seen, job.value_width, False)
    if guarded or packs_keys(job):
        tile.ahead = upcoming.queries
        loops.tile(&tile)
    else:
        tile.b, tile.b_step = value.data, value.row_step
        loops.sweep(&tile)
    if guarded:
        add_non_finite(job, output, value, number, first, rows)


cdef void attend_strips(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef const Job* job = <Job*>data
    cdef Loops* loops = job.loops
    cdef Matrix weights = carve_scores(job, &scratch, STRIP), key, value
    cdef Panels keys = Panels(carve(&scratch, panel_bytes(loops, job.width, job.source)), 0)
    cdef Panels values = Panels(scratch, 0)
    cdef bint guarded = False
    cdef Upcoming upcoming
    cdef int64_t unit, strips = ceil_div(job.length, STRIP)
    for unit in range(begin, end):
        number, turn = unit // strips, unit % strips
        # Early and late strips alternate, so that threads get equal shares of a causal triangle.
        first = STRIP * (strips - 1 - turn // 2 if turn % 2 else turn // 2)
        rows = min(<int64_t>STRIP, job.length - first)
        if unit == begin or turn == 0:
            key, value = matrix_at(job, &job.key, number, 0), matrix_at(job, &job.value, number, 0)
            guarded = False
            look_ahead(job, &upcoming, number + 1)
            if packs_keys(job):
                keys = packed(loops, keys.data, flipped(key), job.width, job.source)
                values = packed(loops, values.data, value, job.source, job.value_width)
        attend_strip(job, weights, keys, values, number, first, rows, guarded, &upcoming)
        if not guarded and needs_guard(job, matrix_at(job, &job.output, number, first), rows * job.value_width):
            guarded = True
            values = packed(loops, values.data, value, job.source, job.value_width)
            zero_non_finite(job, values, job.value_width)
            attend_strip(job, weights, keys, values, number, first, rows, guarded, &upcoming)


cdef inline int64_t key_bytes(const Job* job) noexcept nogil:
    """Room for the keys or the values in panels, either way round."""
    cdef int64_t width = max(job.width, job.value_width)
    return max(panel_bytes(job.loops, width, job.source), panel_bytes(job.loops, job.source, width))


cdef inline double matrix_cost(const Job* job) noexcept:
    return (job.length + 4.0) * (job.source + 16.0) * (job.width + job.value_width + 32) * job.loops.itemsize / 160


cdef int attend(const View* out, const Attention* given) except -1:
    cdef Job job = new_job(out, given)
    cdef int64_t matrices = product(&out.layout.shape, 0, out.layout.shape.ndim - 2)
    cdef int64_t scratch = score_bytes(&job, STRIP) + 2 * key_bytes(&job)
    return parallel(attend_strips, &job, matrices * ceil_div(job.length, STRIP), matrices * matrix_cost(&job), scratch)


cdef void add_to_keys(
    const Job* job, Matrix total, Matrix weights, Matrix operand, int64_t first, int64_t rows, int64_t columns,
    char* scratch,
) noexcept nogil:
    """total += weights.T @ operand, for a block of queries."""
    cdef Panels panels = packed(job.loops, scratch, operand, rows, columns)
    cdef int64_t count, key = 0, seen = keys_seen(job, first + rows)
    while key < seen:
        # A strip of keys on the diagonal is seen from its own strip of queries on.
        hidden = max(key - first, 0) if job.causal else 0
        count = seen if not job.causal else min(seen - key, first + STRIP if key == 0 else <int64_t>STRIP)
        multiply_packed(
            job.loops, shifted(job.loops, total, key, 0), flipped(shifted(job.loops, weights, hidden, key)),
            panels_from(job.loops, panels, hidden, 0), count, rows - hidden, columns, True,
        )
        key += count


cdef void differentiate_matrix(const Job* job, int64_t number, char* scratch, bint guarded) noexcept nogil:
    cdef Loops* loops = job.loops
    cdef Matrix weights = carve_scores(job, &scratch, BLOCK), grads = carve_scores(job, &scratch, BLOCK)
    cdef char* memory = carve(&scratch, 3 * key_bytes(job))
    cdef int64_t block, row
    cdef Upcoming upcoming
    look_ahead(job, &upcoming, number + 1)
    key, value = matrix_at(job, &job.key, number, 0), matrix_at(job, &job.value, number, 0)
    keys_across = packed(loops, memory, flipped(key), job.width, job.source)
    values_across = packed(loops, memory + key_bytes(job), flipped(value), job.value_width, job.source)
    keys_down = packed(loops, memory + 2 * key_bytes(job), key, job.source, job.width)
    if guarded:
        zero_non_finite(job, keys_down, job.width)
    d_key, d_value = matrix_at(job, &job.d_key, number, 0), matrix_at(job, &job.d_value, number, 0)
    memset(d_key.data, 0, job.source * job.width * loops.itemsize)
    memset(d_value.data, 0, job.source * job.value_width * loops.itemsize)
    for turn in range(ceil_div(job.length, BLOCK)):
        block = turn * BLOCK
        count = min(<int64_t>BLOCK, job.length - block)
        query, grad = matrix_at(job, &job.query, number, block), matrix_at(job, &job.output, number, block)
        for strip in range(ceil_div(count, STRIP)):
            row = strip * STRIP
            differentiate_strip(
                job, shifted(loops, weights, row, 0), shifted(loops, grads, row, 0), keys_across, values_across,
                keys_down, number, block + row, guarded, &upcoming,
            )
        add_to_keys(job, d_key, grads, query, block, count, job.width, scratch)
        add_to_keys(job, d_value, weights, grad, block, count, job.value_width, scratch)


cdef void differentiate_matrices(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef const Job* job = <Job*>data
    cdef int64_t number
    for number in range(begin, end):
        differentiate_matrix(job, number, scratch, False)
        # Whatever a hidden key or value spoils, it spoils the queries' gradient too.
        if needs_guard(job, matrix_at(job, &job.d_query, number, 0), job.length * job.width):
            differentiate_matrix(job, number, scratch, True)


cdef void differentiate_strip(
    const Job* job, Matrix weights, Matrix grads, Panels keys_across, Panels values_across, Panels keys_down,
    int64_t number, int64_t first, bint guarded, Upcoming* upcoming,
) noexcept nogil:
    """Write the queries' gradient. Leave the weights after dropout, and the scores' gradient."""
    cdef Loops* loops = job.loops
    cdef int64_t rows = min(<int64_t>STRIP, job.length - first), seen = keys_seen(job, first + rows)
    query, grad = matrix_at(job, &job.query, number, first), matrix_at(job, &job.output, number, first)
    multiply_across_keys(job, weights, query, keys_across, rows, job.width, seen, upcoming.keys)
    if guarded:
        zero_hidden(job, weights, number, first, rows)
    weigh(job, weights, number, first, rows)
    multiply_across_keys(job, grads, grad, values_across, rows, job.value_width, seen, upcoming.queries)
    if guarded:
        zero_hidden(job, grads, number, first, rows)
    drop(job, grads, number, first, rows)
    cdef Scores strip = strip_of(job, grads, first, rows)
    loops.attention_gradient(&strip, weights.data)
    drop(job, weights, number, first, rows)
    multiply_packed(loops, matrix_at(job, &job.d_query, number, first), grads, keys_down, rows, seen, job.width, False)


cdef int attend_gradient(const View** out, const View* grad, const Attention* given) except -1:
    cdef Job job = new_job(grad, given)
    job.d_query, job.d_key, job.d_value = describe(out[0], grad), describe(out[1], grad), describe(out[2], grad)
    cdef int64_t matrices = product(&grad.layout.shape, 0, grad.layout.shape.ndim - 2)
    cdef int64_t scratch = 2 * score_bytes(&job, BLOCK) + 3 * key_bytes(&job)
    scratch += panel_bytes(job.loops, BLOCK, max(job.width, job.value_width))
    return parallel(differentiate_matrices, &job, matrices, 2.5 * matrices * matrix_cost(&job), scratch)


cpu.attend = attend
cpu.attend_gradient = attend_gradient
