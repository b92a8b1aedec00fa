"""Convolution as im2col in bounded chunks and a matrix product; and pooling, which shares its windows."""

from libc.stdint cimport int64_t

from ..backend cimport Pooling, Sliding, View
from ..buffers cimport add_into
from ..dtypes cimport itemsize
from ..layout cimport Shape, product, set_dense, swap_dims
from ..streams cimport Stream, add_outer_dim, begin_stream
from .launching cimport at, by_value, launch_each, table
from .memory cimport Temporary, temporary

cdef extern from "cuda/kernels/jobs.h":
    cdef struct Windows:
        long long input[3]
        long long output[3]
        long long size[3]
        long long stride[3]
        long long padding[3]
        long long dilation[3]

cdef int64_t CHUNK_BYTES = 1 << 27


cdef bytes windows_of(const View* input, const View* output, const Sliding* window):
    """Without a window, adaptive ones."""
    cdef Windows g
    cdef int first = input.layout.shape.ndim - 3
    for axis in range(3):
        g.input[axis] = input.layout.shape.sizes[first + axis]
        g.output[axis] = output.layout.shape.sizes[first + axis]
        g.size[axis] = window.size[axis] if window else 0
        g.stride[axis] = window.stride[axis] if window else 1
        g.padding[axis] = window.padding[axis] if window else 0
        g.dilation[axis] = window.dilation[axis] if window else 1
    return (<char*>&g)[:sizeof(Windows)]


cdef Shape batch_shape(int64_t batch, int64_t rows, int64_t columns) noexcept:
    cdef Shape shape
    shape.ndim = 3
    shape.sizes[0], shape.sizes[1], shape.sizes[2] = batch, rows, columns
    return shape


cdef int run_chunks(
    const View* output, const View* x, const View* weight, const View* bias, const Sliding* window, bint to_weight
) except -1:
    """Compute the output from a dense weight or, with `to_weight`, the weight's gradient from the output's."""
    cdef int64_t groups = weight.layout.shape.sizes[0], outputs = weight.layout.shape.sizes[1]
    cdef int64_t taps = product(&weight.layout.shape, 2, 6), channels = x.layout.shape.sizes[1]
    cdef int64_t total = output.layout.count // (groups * outputs), first = 0, columns
    cdef int64_t most = max(1, CHUNK_BYTES // (groups * (taps + outputs) * itemsize(x.dtype)))
    cdef View filters = weight[0]
    cdef Shape shape = batch_shape(groups, outputs, taps)
    cdef Temporary unfolded, matrix, share
    cdef View* target
    cdef Stream pixels
    cdef tuple sources, places, counts
    set_dense(&filters.layout, &shape)
    begin_stream(&pixels, output.data, output.dtype)
    for d in (4, 3, 2, 0):
        add_outer_dim(&pixels, output.layout.shape.sizes[d], output.layout.strides[d])
    windows = windows_of(x, output, window)
    while first < total:
        columns = min(most, total - first)
        unfolded = matrix = None
        unfolded = temporary(x.backend, x.dtype, batch_shape(groups, taps, columns))
        matrix = temporary(x.backend, x.dtype, batch_shape(groups, outputs, columns))
        sources = (at(&unfolded.view), at(x), windows)
        launch_each(x, "convolution", "unfold", channels * columns, (*sources, channels, first, columns))
        places = (by_value(&pixels), output.layout.strides[1], at(&matrix.view))
        counts = (groups * outputs, first, columns)
        if to_weight:
            launch_each(x, "convolution", "read_columns", matrix.view.layout.count, (*places, *counts))
            swap_dims(&unfolded.view.layout, 1, 2)
            # Each chunk's share is mended before it is added to the others.
            share = temporary(x.backend, x.dtype, shape) if first else None
            target = &share.view if first else &filters
            table.multiply(target, &matrix.view, &unfolded.view, NULL, False)
            table.mend_product(target, &matrix.view, &unfolded.view, window.chained)
            if first:
                add_into(&filters, &filters, target)
        else:
            table.multiply(&matrix.view, &filters, &unfolded.view, NULL, False)
            table.mend_product(&matrix.view, &filters, &unfolded.view, window.chained)
            launch_each(x, "convolution", "write_columns", matrix.view.layout.count, (*places, at(bias), *counts))
        first += columns
    return 0


cdef int convolve(
    const View* out, const View* x, const View* weight, const View* bias, const Sliding* window
) except -1:
    if out.layout.count == 0:
        return 0
    if weight.layout.contiguous:
        return run_chunks(out, x, weight, bias, window, False)
    cdef Temporary dense = temporary(x.backend, x.dtype, weight.layout.shape)
    table.copy(&dense.view, weight)
    return run_chunks(out, x, &dense.view, bias, window, False)


cdef int convolve_weight_gradient(const View* out, const View* x, const View* grad, const Sliding* window) except -1:
    return run_chunks(grad, x, out, NULL, window, True) if out.layout.count else 0


cdef bytes pooling_windows(const View* unpooled, const View* pooled, const Pooling* pooling):
    return windows_of(unpooled, pooled, <const Sliding*>NULL if pooling.adaptive else &pooling.window)


cdef int max_pool(const View* out, const View* positions, const View* x, const Pooling* pooling) except -1:
    cdef tuple arguments = (at(out), at(positions), at(x), pooling_windows(x, out, pooling), out.layout.count)
    return launch_each(x, "pool", "max_pool", out.layout.count, arguments)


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
table.average_pool = average_pool
