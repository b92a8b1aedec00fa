"""Reductions: chunks that depend on the shape alone leave partial totals, which are folded in turn."""

from libc.stdint cimport int64_t

from ..backend cimport SUM, SUM_OF_MAGNITUDES, Reduction, View
from ..dtypes cimport FLOAT64, INT64, is_float
from ..layout cimport ceil_div, matrix_shape
from ..streams cimport Stream, add_outer_dim, begin_stream, open_stream
from .launching cimport THREADS, by_value, launch, pack_of, table
from .memory cimport Temporary, temporary

cdef enum:
    MOST_STEPS = 64  # packs that a thread takes
    FEWEST_STEPS = 8
    ENOUGH_BLOCKS = 1024  # to fill a large GPU
    WORTH_SPREADING = 1 << 16  # elements; fewer are not worth a second launch
    COLUMN_LANES = 8  # leaves a warp of neighbouring packs


cdef int reduce(Reduction kind, const View* out, const View* source, int mask, double divisor, bint root) except -1:
    cdef int64_t results = out.layout.count, lanes = 1
    if results == 0:
        return 0
    cdef Stream kept, folded, target
    cdef int64_t rows = source.layout.count // results
    cdef bint along = False
    begin_stream(&kept, source.data, source.dtype)
    begin_stream(&folded, source.data, source.dtype)
    for d in range(source.layout.shape.ndim - 1, -1, -1):
        add_outer_dim(&folded if mask >> d & 1 else &kept, source.layout.shape.sizes[d], source.layout.strides[d])
        along |= folded.sizes[0] > 1 and kept.sizes[0] == 1
    # What threads take one at a time: either the rows or the results are packs.
    cdef int64_t down = ceil_div(rows, pack_of(source.dtype)) if along else rows
    cdef int64_t across = results if along else ceil_div(results, pack_of(source.dtype))
    cdef int64_t most_lanes = THREADS if along else max(<int64_t>COLUMN_LANES, THREADS // round_to_power(across))
    while 4 * lanes < down and lanes < most_lanes:
        lanes *= 2
    cdef int64_t width = min(THREADS // lanes, round_to_power(across)), steps = MOST_STEPS
    while (
        source.layout.count > WORTH_SPREADING and steps > FEWEST_STEPS
        and ceil_div(across, width) * ceil_div(down, lanes * steps) < ENOUGH_BLOCKS
    ):
        steps //= 2
    cdef int64_t chunks = ceil_div(down, lanes * steps)
    cdef Temporary partials = None
    if chunks > 1:
        partials = temporary(out.backend, FLOAT64 if is_float(source.dtype) else INT64, matrix_shape(results, chunks))
        open_stream(&target, &partials.view, &partials.view.layout.shape)
    else:
        open_stream(&target, out, &out.layout.shape)
    launch(
        source, "reduce", "reduce", ceil_div(across, width) * chunks, width * lanes,
        (
            by_value(&target), by_value(&kept), by_value(&folded), <int>kind, results, rows, steps, lanes, along,
            divisor if chunks == 1 else 1.0, root and chunks == 1,
        ),
    )
    if chunks == 1:
        return 0
    return reduce(SUM if kind <= SUM_OF_MAGNITUDES else kind, out, &partials.view, 0b10, divisor, root)


cdef int64_t round_to_power(int64_t count) noexcept:
    cdef int64_t power = 1
    while power < count:
        power *= 2
    return power


table.reduce = reduce
