"""Convolution as im2col in bounded chunks and a matrix product, or directly; and pooling, which shares its windows."""

from libc.stdint cimport int64_t

from ..backend cimport SUM, Pooling, Sliding, View
from ..buffers cimport add_into, reshaped
from ..dtypes cimport compute_dtype, itemsize
from ..layout cimport append_dim, ceil_div, matrix_shape, product, round_up
from ..streams cimport Stream, add_outer_dim, begin_stream, open_stream
from .launching cimport DG_KEPT, THREADS, at, by_value, launch, launch_each, pack_of, table, threads_to_keep
from .memory cimport Temporary, temporary
from .offloading cimport Own, offload, uses_cudnn
from .products cimport batch_shape, multiply_as, narrowed, transposed

from .settings import cuda_convolution_settings

cdef extern from "cuda/kernels/jobs.h":
    cdef struct Windows:
        long long input[3]
        long long output[3]
        long long size[3]
        long long stride[3]
        long long padding[3]
        long long dilation[3]

    cdef struct Filters:
        Windows windows
        long long images, groups, inputs, outputs, chained

cdef enum:
    ROW_ALIGNMENT = 8  # elements, for tensor cores
    FEW_PAIRS = 16  # of channels in a group, which make too thin a matrix product

CHUNK_BYTES = 1 << 27


cdef Windows windows_of(const View* input, const View* output, const Sliding* window) noexcept:
    """Without a window, adaptive ones."""
    cdef Windows g
    cdef int axis, first = input.layout.shape.ndim - 3
    for axis in range(3):
        g.input[axis] = input.layout.shape.sizes[first + axis]
        g.output[axis] = output.layout.shape.sizes[first + axis]
        g.size[axis] = window.size[axis] if window else 0
        g.stride[axis] = window.stride[axis] if window else 1
        g.padding[axis] = window.padding[axis] if window else 0
        g.dilation[axis] = window.dilation[axis] if window else 1
    return g


cdef bytes filters_of(const View* output, const View* x, const View* weight, const Sliding* window):
    cdef const int64_t* sizes = &weight.layout.shape.sizes[0]
    cdef Filters job
    job.windows = windows_of(x, output, window)
    job.images, job.groups, job.outputs, job.inputs = x.layout.shape.sizes[0], sizes[0], sizes[1], sizes[2]
    job.chained = window.chained
    return (<char*>&job)[:sizeof(Filters)]


cdef inline bint is_depthwise(const View* weight) noexcept:
    return weight.layout.shape.sizes[0] > 1 and product(&weight.layout.shape, 1, 3) <= FEW_PAIRS


cdef Temporary new_matrices(const View* like, int dtype, int64_t groups, int64_t rows, int64_t columns):
    cdef int64_t step = round_up(columns, ROW_ALIGNMENT)
    cdef Temporary matrices = temporary(like.backend, dtype, batch_shape(groups, rows, step))
    matrices.view = narrowed(matrices.view, 2, 0, columns)
    return matrices


cdef int run_chunks(
    const View* output, const View* x, const View* weight, const View* bias, const Sliding* window, bint to_weight
) except -1:
    """Compute the output from a dense weight or, with `to_weight`, the weight's gradient from the output's."""
    cdef int64_t groups = weight.layout.shape.sizes[0], outputs = weight.layout.shape.sizes[1]
    cdef int64_t taps = product(&weight.layout.shape, 2, 6), channels = x.layout.shape.sizes[1]
    cdef int64_t total = output.layout.count // (groups * outputs), first = 0, columns, packs
    cdef int wide = compute_dtype(x.dtype), matrix_dtype = wide if bias else x.dtype
    cdef int64_t column_bytes = groups * (taps * itemsize(x.dtype) + outputs * itemsize(matrix_dtype))
    cdef int64_t most = max(1, CHUNK_BYTES // (column_bytes * ROW_ALIGNMENT)) * ROW_ALIGNMENT
    cdef bint tf32 = cuda_convolution_settings.allow_tf32
    cdef View filters = reshaped(weight, batch_shape(groups, outputs, taps)), patches
    cdef Temporary unfolded, matrix, sums = None
    cdef Stream pixels
    cdef tuple chunk
    if to_weight and most < total and wide != x.dtype:
        sums = temporary(x.backend, wide, filters.layout.shape)
    begin_stream(&pixels, output.data, output.dtype)
    for d in (4, 3, 2, 0):
        add_outer_dim(&pixels, output.layout.shape.sizes[d], output.layout.strides[d])
    job = filters_of(output, x, weight, window)
    while first < total:
        columns = min(most, total - first)
        packs = ceil_div(columns, pack_of(x.dtype))
        unfolded = matrix = None
        unfolded = new_matrices(x, x.dtype, groups, taps, columns)
        matrix = new_matrices(x, matrix_dtype, groups, outputs, columns)
        chunk = (first, columns, round_up(columns, ROW_ALIGNMENT))
        launch_each(x, "convolution", "unfold", channels * packs, (at(&unfolded.view), at(x), job, *chunk))
        places = (by_value(&pixels), output.layout.strides[1], at(&matrix.view))
        if to_weight:
            launch_each(x, "convolution", "read_columns", groups * outputs * packs, (*places, groups * outputs, *chunk))
            patches = transposed(unfolded.view)
            multiply_as(&filters if sums is None else &sums.view, &matrix.view, &patches, first > 0, tf32)
        else:
            multiply_as(&matrix.view, &filters, &unfolded.view, False, tf32)
            arguments = (*places, at(bias), groups * outputs, *chunk)
            launch_each(x, "convolution", "write_columns", groups * outputs * packs, arguments)
        first += columns
    return 0 if sums is None else table.copy(&filters, &sums.view)


cdef int convolve_directly(
    const View* out, const View* x, const View* weight, const View* bias, const Sliding* window, bint mends
) except -1:
    cdef Stream target
    open_stream(&target, out, &out.layout.shape)
    arguments = (by_value(&target), at(x), at(weight), at(bias), filters_of(out, x, weight, window), mends)
    return launch_each(x, "convolution", "convolve_directly", out.layout.count, arguments)


cdef bint by_cudnn(str kind, const View* out, const View* x, const View* other, Sliding window, Own own) except -1:
    cdef const View* views[3]
    views[0], views[1], views[2] = out, x, other
    tf32 = cuda_convolution_settings.allow_tf32
    options = (tuple(window.stride), tuple(window.padding), tuple(window.dilation), tf32)
    return offload(kind, options, views, 1, 3, own, &window)


cdef int own_convolution(const View** views, const void* window) except -1:
    return run_chunks(views[0], views[1], views[2], NULL, <const Sliding*>window, False)


cdef int own_weight_gradient(const View** views, const void* window) except -1:
    return run_chunks(views[2], views[1], views[0], NULL, <const Sliding*>window, True)


cdef int add_bias(const View* out, const View* bias) except -1:
    cdef View by_channel = bias[0]
    for _ in range(3):
        append_dim(&by_channel.layout, 1, 1)
    return add_into(out, out, &by_channel)


cdef int convolve(
    const View* out, const View* x, const View* weight, const View* bias, const Sliding* window
) except -1:
    cdef Temporary dense
    if out.layout.count == 0:
        return 0
    if not weight.layout.contiguous:
        dense = temporary(x.backend, x.dtype, weight.layout.shape)
        table.copy(&dense.view, weight)
        weight = &dense.view
    if uses_cudnn and weight.layout.count and by_cudnn("convolution", out, x, weight, window[0], own_convolution):
        if bias != NULL:
            add_bias(out, bias)
    elif is_depthwise(weight):
        return convolve_directly(out, x, weight, bias, window, False)
    else:
        run_chunks(out, x, weight, bias, window, False)
    return convolve_directly(out, x, weight, bias, window, True) if window.chained else 0


cdef int correlate_directly(const View* out, const View* x, const View* grad, const Sliding* window) except -1:
    cdef int64_t columns = grad.layout.count // grad.layout.shape.sizes[1]
    cdef int threads = min(threads_to_keep(columns), <int>THREADS)
    cdef int64_t chunks = ceil_div(columns, threads * DG_KEPT)
    cdef Temporary parts = temporary(x.backend, compute_dtype(x.dtype), matrix_shape(out.layout.count, chunks))
    arguments = (at(&parts.view), at(x), at(grad), filters_of(grad, x, out, window), chunks)
    launch(x, "convolution", "correlate_directly", product(&out.layout.shape, 0, 3) * chunks, threads, arguments)
    return table.reduce(SUM, out, &parts.view, 0b10, 1, False)


cdef int convolve_weight_gradient(const View* out, const View* x, const View* grad, const Sliding* window) except -1:
    if out.layout.count == 0:
        return 0
    if not (uses_cudnn and by_cudnn("weight_gradient", out, x, grad, window[0], own_weight_gradient)):
        if is_depthwise(out):
            return correlate_directly(out, x, grad, window)
        run_chunks(grad, x, out, NULL, window, True)
    arguments = (at(out), at(x), at(grad), filters_of(grad, x, out, window))
    return launch_each(x, "convolution", "mend_weight_gradient", out.layout.count, arguments) if window.chained else 0


cdef bytes pooling_windows(const View* unpooled, const View* pooled, const Pooling* pooling):
    cdef Windows g = windows_of(unpooled, pooled, <const Sliding*>NULL if pooling.adaptive else &pooling.window)
    return (<char*>&g)[:sizeof(Windows)]


cdef int max_pool(const View* out, const View* positions, const View* x, const Pooling* pooling) except -1:
    cdef tuple arguments = (at(out), at(positions), at(x), pooling_windows(x, out, pooling), out.layout.count)
    return launch_each(x, "pool", "max_pool", out.layout.count, arguments)


cdef int max_unpool(const View* out, const View* pooled, const View* positions, const Pooling* pooling) except -1:
    cdef tuple arguments = (at(out), at(pooled), at(positions), pooling_windows(out, pooled, pooling), out.layout.count)
    return launch_each(out, "pool", "max_unpool", out.layout.count, arguments)


cdef int average_pool(const View* pooled, const View* unpooled, const Pooling* pooling, bint backward) except -1:
    cdef const View* out = unpooled if backward else pooled
    cdef tuple arguments = (
        at(out), at(pooled if backward else unpooled), pooling_windows(unpooled, pooled, pooling), out.layout.count,
        pooling.count_padding, pooling.divisor,
    )
    return launch_each(out, "pool", "average_unpool" if backward else "average_pool", out.layout.count, arguments)


table.convolve = convolve
table.convolve_weight_gradient = convolve_weight_gradient
table.max_pool = max_pool
table.max_unpool = max_unpool
table.average_pool = average_pool
