"""Kernels that treat each row on its own: softmax, cross-entropy, sorting and scans."""

from libc.stdint cimport int64_t

from ..backend cimport View
from ..dtypes cimport FLOAT64, INT64, is_float
from ..layout cimport ceil_div, matrix_shape, product, settle
from .launching cimport at, fault_arguments, launch, launch_each, pack_of, table, threads_for_row, threads_to_keep
from .memory cimport Temporary, temporary


cdef (int64_t, int64_t) rows_of(const View* x) noexcept:
    cdef int last = max(x.layout.shape.ndim - 1, 0)
    return product(&x.layout.shape, 0, last), product(&x.layout.shape, last, x.layout.shape.ndim)


cdef int launch_rows(const View* x, str module, str name, tuple before, tuple after) except -1:
    """With a block for each row. The count and length of the rows go between the two groups of arguments."""
    rows, length = rows_of(x)
    return launch(x, module, name, rows, threads_for_row(length), (*before, rows, length, *after))


cdef int launch_softmax(const View* x, str name, tuple before, tuple after) except -1:
    rows, length = rows_of(x)
    threads = threads_to_keep(ceil_div(length, pack_of(x.dtype)))
    return launch(x, "softmax", name, rows, threads, (*before, rows, length, *after))


cdef int softmax(const View* out, const View* x, bint logarithm) except -1:
    return launch_softmax(x, "softmax", (at(out), at(x)), (logarithm,))


cdef int softmax_gradient(const View* out, const View* grad, const View* y, bint logarithm) except -1:
    return launch_softmax(y, "softmax_gradient", (at(out), at(grad), at(y)), (logarithm,))


cdef int cross_entropy(
    const View* out, const View* stats, const View* x, const View* target, int64_t ignored
) except -1:
    fault = fault_arguments(x, "cross_entropy: target {} is out of range for {} classes")
    return launch_softmax(x, "cross_entropy", (at(out), at(stats), at(x), at(target)), (ignored, *fault))


cdef int cross_entropy_gradient(
    const View* out, const View* grad, const View* stats, const View* x, const View* target, int64_t ignored
) except -1:
    return launch_softmax(x, "cross_entropy_gradient", (at(out), at(grad), at(stats), at(x), at(target)), (ignored,))


cdef int argsort(const View* out, const View* x, bint descending) except -1:
    cdef int64_t length = rows_of(x)[1], count = x.layout.count
    cdef Temporary spare = temporary(x.backend, INT64, x.layout.shape)
    if out.layout.count < count:
        argsort(&spare.view, x, descending)
        spare.view.layout.shape = out.layout.shape
        settle(&spare.view.layout)
        return table.copy(out, &spare.view)
    cdef int rounds = 1
    while 1LL << rounds < length:
        rounds += 1
    order = 0
    for done in range(rounds):
        # The two arrays take turns, so that the last round writes the result.
        merged = at(out if (rounds - done) % 2 else &spare.view)
        launch_each(x, "order", "merge_runs", count, (merged, order, at(x), count, length, 1LL << done, descending))
        order = merged
    return 0


cdef int scan_lines(
    const View* out, const View* x, int64_t rows, int64_t length, int64_t inner, bint reverse
) except -1:
    cdef int threads = threads_for_row(4 * length)
    cdef int64_t tiles = ceil_div(length, threads)
    cdef tuple lines = (at(x), rows, length, inner, reverse)
    if tiles <= 1:
        return launch(x, "order", "scan_tiles", rows * tiles, threads, (at(out), 0, 0, *lines))
    cdef Temporary totals = temporary(x.backend, FLOAT64 if is_float(x.dtype) else INT64, matrix_shape(rows, tiles))
    launch(x, "order", "scan_tiles", rows * tiles, threads, (0, at(&totals.view), 0, *lines))
    scan_lines(&totals.view, &totals.view, rows, tiles, 1, False)
    return launch(x, "order", "scan_tiles", rows * tiles, threads, (at(out), 0, at(&totals.view), *lines))


cdef int cumsum(const View* out, const View* x, bint reverse) except -1:
    cdef const int64_t* sizes = &x.layout.shape.sizes[0]
    return scan_lines(out, x, sizes[0] * sizes[2], sizes[1], sizes[2], reverse)


cdef int running_extreme(const View* out, const View* positions, const View* x, bint largest) except -1:
    cdef const int64_t* sizes = &x.layout.shape.sizes[0]
    cdef tuple arguments = (at(out), at(positions), at(x), sizes[0] * sizes[2], sizes[1], sizes[2], largest)
    return launch(x, "order", "running_extreme", sizes[0] * sizes[2], threads_for_row(sizes[1]), arguments)


cdef int search(const View* out, const View* sorted, const View* values, bint right) except -1:
    cdef tuple arguments = (
        at(out), at(sorted), at(values), out.layout.count, rows_of(values)[1], rows_of(sorted)[1], right
    )
    return launch_each(values, "order", "search", out.layout.count, arguments)


include "table_launchers.pxi"

table.softmax = softmax
table.softmax_gradient = softmax_gradient
table.cross_entropy = cross_entropy
table.cross_entropy_gradient = cross_entropy_gradient
table.argsort = argsort
table.cumsum = cumsum
table.running_extreme = running_extreme
table.search = search
