"""Sorting and what is read off an order, searching, and counting into bins."""

from libc.math cimport isfinite
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

from ..backend cimport MAXIMUM, MINIMUM, MOST_FREQUENT, View, cpu
from ..dtypes cimport FLOAT64, INT64, itemsize
from ..layout cimport ceil_div, product, set_dense, vector_shape
from .blocks cimport BLOCK
from .loops cimport LOOPS
from .memory cimport Scratch, new_scratch
from .threads cimport parallel, threads_for

cdef extern from "cpu/plain/selection.h" nogil:
    cdef struct Runs:
        int64_t* sizes
        const int64_t* starts

    void count_values(int64_t* counts, uint64_t length, const int64_t* bins, int64_t n, int64_t low)
    void measure_runs(void*, int64_t, int64_t, char*) noexcept
    int64_t position_of_rank(int dtype, const char* row, int64_t n, int statistic, int64_t k, char* scratch)
    int64_t position_of_mode(int dtype, const char* row, const int64_t* order, int64_t n)
    void sort_rows(int dtype, int64_t* order, const char* rows, int64_t count, int64_t width)
    int64_t number_runs(int dtype, int64_t*, int64_t*, const int64_t*, const char*, int64_t, int64_t)
    void search_row(int dtype, int64_t*, const char*, int64_t, const char*, int64_t, bint)
    double add_up_weights(int dtype, double* sums, const char* row, int64_t n)

cdef extern from "cpu/plain/shuffle.h" nogil:
    cdef struct Shuffle:
        int64_t* out
        const int64_t* keys
        int64_t* next
        int64_t count, parts, buckets, largest

    void plan_shuffle(Shuffle*)
    void count_parts "deal_parts<true>"(void*, int64_t, int64_t, char*) noexcept
    void place_buckets(Shuffle*)
    void deal_parts "deal_parts<false>"(void*, int64_t, int64_t, char*) noexcept
    void order_buckets(void*, int64_t, int64_t, char*) noexcept


cdef struct Lines:
    int64_t* out
    const char* x
    const char* sorted
    int64_t count, length, row_bytes, other  # `other` is a rank, or the length of `sorted` or of a row of `out`
    int dtype, option


cdef Lines lines_of(const View* out, const View* x, int option) noexcept:
    cdef Lines job
    cdef int last = max(x.layout.shape.ndim - 1, 0)
    job.out, job.x, job.dtype, job.option = <int64_t*>out.data, x.data, x.dtype, option
    job.count = product(&x.layout.shape, 0, last)
    job.length = product(&x.layout.shape, last, x.layout.shape.ndim)
    job.row_bytes = job.length * itemsize(x.dtype)
    return job


cdef void sort_lines(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef const Lines* job = <Lines*>data
    for row in range(begin, end):
        LOOPS[job.dtype].argsort(
            job.out + row * job.other, job.other, job.x + row * job.row_bytes, job.length, job.option, scratch
        )


cdef int argsort(const View* out, const View* x, bint descending) except -1:
    if out.layout.count == 0:
        return 0
    cdef Lines job = lines_of(out, x, descending)
    job.other = out.layout.count // job.count
    cdef double cost = 20.0 * job.count + x.layout.count + 10.0 * out.layout.count
    return parallel(sort_lines, &job, job.count, cost, (8 if job.other == job.length else 16) * job.length)


cdef int order_random_keys(const View* out, const View* x) except -1:
    cdef Lines lines = lines_of(out, x, 0)
    cdef Shuffle job
    job.count, job.parts = lines.length, threads_for(0.5 * lines.length)
    plan_shuffle(&job)
    cdef Scratch places = new_scratch(8 * job.parts * job.buckets)
    job.next = <int64_t*>places.data
    for row in range(lines.count):
        job.out, job.keys = lines.out + row * lines.length, <const int64_t*>lines.x + row * lines.length
        parallel(count_parts, &job, job.parts, job.count, 0)
        place_buckets(&job)
        parallel(deal_parts, &job, job.parts, 2.0 * job.count, 0)
        parallel(order_buckets, &job, job.buckets, 3.0 * job.count, 8 * job.largest)
    return 0


cdef void select_lines(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef const Lines* job = <Lines*>data
    for row in range(begin, end):
        x = job.x + row * job.row_bytes
        if job.option == MOST_FREQUENT:
            LOOPS[job.dtype].argsort(<int64_t*>scratch, job.length, x, job.length, False, scratch + 8 * job.length)
            job.out[row] = position_of_mode(job.dtype, x, <int64_t*>scratch, job.length)
        else:
            job.out[row] = position_of_rank(job.dtype, x, job.length, job.option, job.other, scratch)


cdef int find_rank(const View* out, const View* x, int statistic, int64_t rank) except -1:
    cdef Lines job = lines_of(out, x, statistic)
    job.other = rank
    if statistic == MOST_FREQUENT:
        return parallel(select_lines, &job, job.count, 12.0 * x.layout.count, 16 * job.length)
    return parallel(select_lines, &job, job.count, 4.0 * x.layout.count, 2 * job.row_bytes)


cdef void search_blocks(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef const Lines* job = <Lines*>data
    cdef int64_t unit, size = itemsize(job.dtype), blocks = ceil_div(job.length, BLOCK)
    for unit in range(begin, end):
        row, column = unit // blocks, unit % blocks * BLOCK
        search_row(
            job.dtype, job.out + row * job.length + column, job.sorted + row * job.other * size, job.other,
            job.x + row * job.row_bytes + column * size, min(<int64_t>BLOCK, job.length - column), job.option,
        )


cdef int search(const View* out, const View* sorted, const View* values, bint right) except -1:
    cdef Lines job = lines_of(out, values, right)
    job.sorted, job.other = sorted.data, sorted.layout.shape.sizes[sorted.layout.shape.ndim - 1]
    return parallel(search_blocks, &job, job.count * ceil_div(job.length, BLOCK), 6.0 * out.layout.count, 0)


cdef struct Choices:
    Lines weights
    const double* points
    double culprit  # a weight, or the largest of a row of zeros


cdef void choose_lines(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef Choices* job = <Choices*>data
    cdef const Lines* lines = &job.weights
    cdef double* sums = <double*>scratch
    cdef double* points = sums + lines.length
    for row in range(begin, end):
        found = add_up_weights(lines.dtype, sums, lines.x + row * lines.row_bytes, lines.length)
        if not (found > 0 and isfinite(found)):
            job.culprit = found
            return
        for i in range(lines.other):
            points[i] = job.points[row * lines.other + i] * sums[lines.length - 1]
        search_row(FLOAT64, lines.out + row * lines.other, scratch, lines.length, <char*>points, lines.other, True)


cdef int choose(const View* out, const View* weights, const View* points, object error, str message) except -1:
    cdef Choices job = Choices(lines_of(out, weights, 0), <double*>points.data, 1)
    job.weights.other = points.layout.shape.sizes[points.layout.shape.ndim - 1]
    cdef double cost = 2.0 * weights.layout.count + 6.0 * out.layout.count
    parallel(choose_lines, &job, job.weights.count, cost, 8 * (job.weights.length + job.weights.other))
    if job.culprit != 1:
        raise error(f"{message}, got {job.culprit if job.culprit != 0 else 'a row of zeros'}")
    return 0


cdef int find_distinct(
    const View* found, const View* firsts, const View* counts, const View* inverse, const View* x, bint sort
) except -1:
    cdef int64_t run, runs, rows = x.layout.shape.sizes[0], width = x.layout.shape.sizes[1]
    cdef Scratch memory = new_scratch(8 * rows) if sort else None
    cdef int64_t* order = <int64_t*>memory.data if sort else <int64_t*>NULL
    cdef int64_t* starts = <int64_t*>firsts.data
    cdef int64_t* numbers = <int64_t*>NULL if inverse == NULL else <int64_t*>inverse.data
    cdef Runs found_runs
    cdef View line = x[0], places = firsts[0]
    if sort and width == 1:
        line.layout, places.data = firsts.layout, memory.data
        argsort(&places, &line, False)
    elif sort:
        sort_rows(x.dtype, order, x.data, rows, width)
    runs = (<int64_t*>found.data)[0] = number_runs(x.dtype, numbers, starts, order, x.data, rows, width)
    if counts != NULL and runs:
        found_runs = Runs(<int64_t*>counts.data, starts)
        parallel(measure_runs, &found_runs, runs - 1, 0.25 * runs, 0)
        found_runs.sizes[runs - 1] = rows - starts[runs - 1]
    for run in range(runs if sort else 0):
        starts[run] = order[starts[run]]
    return 0


cdef inline const char* block_as(int dtype, const View* x, int64_t start, int64_t n, void* buffer) noexcept:
    cdef const char* source = x.data + start * itemsize(x.dtype)
    if x.dtype == dtype:
        return source
    LOOPS[dtype].load[x.dtype](<char*>buffer, 1, source, 1, n)
    return <char*>buffer


cdef int count_bins(const View* out, const View* x, const View* weights, int64_t low) except -1:
    cdef int64_t whole[BLOCK]
    cdef double real[BLOCK]
    cdef int64_t block, i, n
    cdef uint64_t slot, length = out.layout.count
    cdef double* totals = <double*>out.data
    memset(out.data, 0, 8 * length)
    for block in range(ceil_div(x.layout.count, BLOCK)):
        n = min(<int64_t>BLOCK, x.layout.count - block * BLOCK)
        bins = <const int64_t*>block_as(INT64, x, block * BLOCK, n, whole)
        if weights == NULL:
            count_values(<int64_t*>out.data, length, bins, n, low)
            continue
        terms = <const double*>block_as(FLOAT64, weights, block * BLOCK, n, real)
        for i in range(n):
            slot = bins[i] - low
            if slot < length:
                totals[slot] += terms[i]
    return 0


cdef int count_equal_bins(const View* out, const View* x, double low, double high) except -1:
    cdef double real[BLOCK]
    cdef double value
    cdef int64_t block, n, bins = out.layout.count
    cdef int64_t* counts = <int64_t*>out.data
    cdef View end = out[0]
    if low == high and x.layout.count:
        end.layout.shape, end.dtype, end.data = vector_shape(1), FLOAT64, <char*>&low
        set_dense(&end.layout, &end.layout.shape)
        cpu.reduce(MINIMUM, &end, x, 1, 1, False)
        end.data = <char*>&high
        cpu.reduce(MAXIMUM, &end, x, 1, 1, False)
        if not isfinite(high - low):
            raise RuntimeError("histc: the range of the data is not finite")
    if low == high:
        low, high = low - 1, high + 1
    memset(counts, 0, 8 * bins)
    for block in range(ceil_div(x.layout.count, BLOCK)):
        n = min(<int64_t>BLOCK, x.layout.count - block * BLOCK)
        for value in (<const double*>block_as(FLOAT64, x, block * BLOCK, n, real))[:n]:
            if low <= value <= high:
                value = (value - low) * bins / (high - low)
                counts[<int64_t>value if value < bins else bins - 1] += 1
    return 0


cpu.argsort = argsort
cpu.order_random_keys = order_random_keys
cpu.find_rank = find_rank
cpu.choose = choose
cpu.search = search
cpu.find_distinct = find_distinct
cpu.count_bins = count_bins
cpu.count_equal_bins = count_equal_bins
