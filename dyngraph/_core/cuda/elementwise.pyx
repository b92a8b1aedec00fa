"""Pointwise kernels, copies and fills."""

from libc.stdint cimport int64_t
from libc.string cimport memcpy

from ..backend cimport Map, View
from ..dtypes cimport BOOL, FLOAT64, INT64, Scalar, is_float, itemsize, real_scalar
from ..layout cimport broadcast_stride, ceil_div, same_shape
from ..streams cimport Stream, add_outer_dim, begin_stream, open_stream, scalar_source
from .launching cimport (
    THREADS, Card, by_value, card_of, find_kernel, in_packs, is_common, launch, launch_each, pack_of, submit, table,
)
from .memory cimport Temporary, temporary
from .offloading cimport offload, uses_cudnn

from ..tables.formulas import ROWS

cdef extern from "cuda/kernels/jobs.h":
    cdef struct DeviceStream:
        pass

    cdef struct MapJob:
        long long count, packs
        double params[3]
        DeviceStream out
        DeviceStream inputs[4]

# For each kernel of the table, its module and its name.
cdef list NAMES = [
    (f"map.{row.name}", f"map_{row.kernel + index}") for row in ROWS.values() for index in range(1 + len(row.gradients))
]
# The kernels that cuDNN has too: each row's value and gradient. `relu6` is a `hardtanh`.
cdef dict ACTIVATIONS = {
    ROWS[name].kernel + index: name for name in ("relu", "hardtanh", "sigmoid", "tanh") for index in range(2)
}
cdef int WHERE = ROWS["where"].kernel


cdef inline void open_value(Stream* stream, const Scalar* scalar) noexcept:
    source, dtype = scalar_source(scalar)
    begin_stream(stream, NULL, dtype)
    memcpy(&stream.strides[0], source, itemsize(dtype))


cdef inline bint open_operand(DeviceStream* stream, const View* view, const Map* job) noexcept:
    """Return whether it can be read in packs."""
    cdef Stream* own = <Stream*>stream
    open_stream(own, view, &job.out.layout.shape)
    return in_packs(own, pack_of(job.dtype)) and (own.strides[0] == 0 or is_common(view.dtype, job.dtype))


cdef int launch_map(const Map* job) except -1:
    cdef MapJob call
    cdef void* argument = &call
    call.count = job.out.layout.count
    if call.count == 0:
        return 0
    cdef bint packed = open_operand(&call.out, job.out, job)
    for i in range(job.count):
        if job.inputs[i] == NULL:
            open_value(<Stream*>&call.inputs[i], &job.scalars[i])
        else:
            packed &= open_operand(&call.inputs[i], job.inputs[i], job)
    for i in range(3):
        call.params[i] = job.params[i]
    call.packs = call.count // pack_of(job.dtype) if packed else 0
    cdef int64_t threads = call.packs or call.count
    cdef Card card = card_of(job.out.backend)
    module, name = <tuple>NAMES[job.kernel]
    cdef size_t kernel = find_kernel(card, module, job.dtype, name)
    return submit(
        card, kernel, ceil_div(threads, THREADS), min(<int64_t>THREADS, ceil_div(threads, 32) * 32), &argument
    )


cdef int own_activation(const View** views, const void* given) except -1:
    cdef Map job = (<const Map*>given)[0]
    job.out = views[0]
    for i in range(job.count):
        job.inputs[i] = views[1 + i]
    return launch_map(&job)


cdef bint by_cudnn(const Map* job) except -1:
    name = ACTIVATIONS.get(job.kernel)
    if name is None or not is_float(job.out.dtype) or job.out.layout.count == 0:
        return False
    if name == "hardtanh" and not job.params[0] == 0 < job.params[1]:
        return False
    cdef const View* views[3]
    for i in range(job.count):
        given = job.inputs[i]
        views[1 + i] = given
        if given == NULL or given.dtype != job.out.dtype or not same_shape(&given.layout.shape, &job.out.layout.shape):
            return False
    options = (name, job.params[1] if name == "hardtanh" else 0.0)
    if job.count == 1:
        views[0] = job.out
        return offload("activation", options, views, 1, 2, own_activation, job)
    cdef Temporary plain = temporary(job.out.backend, job.out.dtype, job.out.layout.shape)
    views[0] = &plain.view
    if not offload("activation", options, views, 1, 3, own_activation, job):
        return False
    # A gradient of zero stays zero, even against a NaN.
    cdef Map select = job[0]
    select.kernel, select.count, select.scalars[2] = WHERE, 3, real_scalar(0)
    select.inputs[1] = &plain.view
    select.inputs[2] = NULL
    launch_map(&select)
    return True


cdef int map_elements(const Map* job) except -1:
    return 0 if uses_cudnn and by_cudnn(job) else launch_map(job)


cdef bint copy_transposed(const View* out, const View* source) except -1:
    """Go through shared memory if the source runs along another dimension than the result, and both are long."""
    cdef int ndim = out.layout.shape.ndim, last = ndim - 1, row_dim = ndim - 2
    cdef const int64_t* sizes = &out.layout.shape.sizes[0]
    while row_dim >= 0 and broadcast_stride(&source.layout, row_dim, ndim) != 1:
        row_dim -= 1
    if row_dim < 0 or out.layout.strides[last] != 1 or min(sizes[row_dim], sizes[last]) < 16:
        return False
    cdef Stream outs, sources
    begin_stream(&outs, out.data, out.dtype)
    begin_stream(&sources, source.data, source.dtype)
    for d in range(last - 1, -1, -1):
        if d != row_dim:
            add_outer_dim(&outs, sizes[d], out.layout.strides[d])
            add_outer_dim(&sources, sizes[d], broadcast_stride(&source.layout, d, ndim))
    cdef int64_t matrices = out.layout.count // (sizes[row_dim] * sizes[last])
    launch(
        source, "copy", "transpose", matrices * ceil_div(sizes[row_dim], 32) * ceil_div(sizes[last], 32), THREADS,
        (
            by_value(&outs), by_value(&sources), matrices, sizes[row_dim], sizes[last], out.layout.strides[row_dim],
            broadcast_stride(&source.layout, last, ndim),
        ),
    )
    return True


cdef int copy_stream(const View* out, const Stream* source, int dtype) except -1:
    cdef Stream target
    cdef View on = out[0]
    on.dtype = dtype
    open_stream(&target, out, &out.layout.shape)
    cdef int pack = pack_of(dtype)
    cdef int64_t count = out.layout.count
    cdef int64_t packs = count // pack if in_packs(&target, pack) and (not source.data or in_packs(source, pack)) else 0
    return launch_each(&on, "copy", "copy", packs or count, (by_value(&target), by_value(source), count, packs))


cdef int copy(const View* out, const View* source) except -1:
    cdef Stream stream
    if out.layout.count == 0 or copy_transposed(out, source):
        return 0
    open_stream(&stream, source, &out.layout.shape)
    return copy_stream(out, &stream, source.dtype)


cdef int fill(const View* out, const Scalar* value) except -1:
    cdef Stream stream
    open_value(&stream, value)
    return copy_stream(out, &stream, FLOAT64 if out.dtype == BOOL else out.dtype)


cdef int count_up(const View* out, int64_t first, const Scalar* start, const Scalar* step) except -1:
    cdef Stream stream
    cdef View computed = out[0]
    open_stream(&stream, out, &out.layout.shape)
    computed.dtype = FLOAT64 if start.dtype == FLOAT64 else INT64
    cdef list line = [start.real, step.real] if start.dtype == FLOAT64 else [start.whole, step.whole]
    cdef int64_t count = out.layout.count
    return launch_each(&computed, "copy", "count_up", count, (by_value(&stream), count, first, *line))


table.map = map_elements
table.copy = copy
table.fill = fill
table.count_up = count_up
