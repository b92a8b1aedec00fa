"""Convolution: the choice of method, and the direct one, whose vector lanes run over output channels."""

from libc.stdint cimport int64_t
from libc.string cimport memset

from ..backend cimport SUM, Sliding, View, cpu
from ..layout cimport append_dim, ceil_div, round_up, set_dense, settle
from ..streams cimport Stream, add_outer_dim, begin_stream
from . cimport depthwise, narrow, winograd
from .blocks cimport address
from .loops cimport CHAIN, LOOPS
from .memory cimport Scratch, new_scratch
from .products cimport pack_panels
from .threads cimport parallel, threads_for
from .windows cimport (
    PIXEL_BLOCK, Gathered, Geometry, cost_of, lay_out, multiply_gathered, padded_image, pixel_stream, write_pixels,
)

cdef enum:
    MAX_BATCH_CHUNKS = 16
    MAX_PARTIAL_BYTES = 1 << 24


cdef struct Forward:
    Geometry geometry
    const char* weight  # dense
    const char* bias
    char* panels  # for each group, the weights and then the bias
    int64_t group_bytes
    Stream planes  # of the output's channels
    Stream pixels  # within one of them
    int64_t channel_step


cdef void pack_weights(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef const Forward* job = <Forward*>data
    cdef const Geometry* g = &job.geometry
    cdef int64_t width = g.loops.itemsize, across = ceil_div(g.outputs, g.loops.tile_columns)
    cdef int64_t unit, column, columns, channel
    cdef char* group
    cdef char* bias
    for unit in range(begin, end):
        group = job.panels + unit // across * job.group_bytes
        column = unit % across * g.loops.tile_columns
        columns = min(g.loops.tile_columns, g.outputs - column)
        channel = unit // across * g.outputs + column
        pack_panels(
            g.loops, group + column * g.taps * width, job.weight + channel * g.taps * width, 1, g.taps, g.taps, columns
        )
        if job.bias != NULL:
            bias = group + (across * g.loops.tile_columns * g.taps + column) * width
            pack_panels(g.loops, bias, job.bias + channel * width, 0, 1, 1, columns)


cdef void convolve_blocks(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef const Forward* job = <Forward*>data
    cdef const Geometry* g = &job.geometry
    cdef Gathered block
    cdef int64_t width = g.loops.itemsize, blocks = ceil_div(g.pixels, PIXEL_BLOCK)
    cdef int64_t unit, image, pixel
    memset(scratch, 0, g.padded_bytes)
    block.depth_offsets = g.tap_offsets
    block.depth = g.taps
    block.columns = round_up(g.outputs, g.loops.vector_lanes)
    block.c = scratch + g.padded_bytes
    block.initial_step = 0
    for unit in range(begin, end):
        image = unit // blocks
        pixel = unit % blocks * PIXEL_BLOCK
        if unit == begin or pixel == 0:
            block.image = padded_image(g, image, scratch)
        block.row_offsets = g.pixel_offsets + pixel
        block.rows = min(<int64_t>PIXEL_BLOCK, g.pixels - pixel)
        block.panels = job.panels + image % g.groups * job.group_bytes
        block.initial = (
            block.panels + round_up(g.outputs, g.loops.tile_columns) * g.taps * width if job.bias else <char*>NULL
        )
        multiply_gathered(g, &block)

        write_pixels(
            g.loops, &job.pixels, address(&job.planes, image * g.outputs), job.channel_step, pixel, &block, g.outputs
        )


cdef int convolve(
    const View* out, const View* x, const View* weight, const View* bias, const Sliding* window
) except -1:
    if out.layout.count == 0:
        return 0
    cdef View dense_weight = weight[0]
    cdef list memory = []
    if winograd.suits(out, weight, window) and winograd.convolve(out, x, weight, bias, window):
        return 0
    if not weight.layout.contiguous:
        memory.append(new_scratch(weight.layout.count * LOOPS[x.dtype].itemsize))
        dense_weight.data = (<Scratch>memory[-1]).data
        set_dense(&dense_weight.layout, &weight.layout.shape)
        cpu.copy(&dense_weight, weight)
    if depthwise.suits(weight):
        return depthwise.convolve(out, x, &dense_weight, bias, window)
    if narrow.suits(out, weight, window):
        return narrow.convolve(out, x, &dense_weight, bias, window)

    cdef Forward job
    cdef Geometry* g = &job.geometry
    memory.append(lay_out(g, x, &weight.layout.shape, &out.layout.shape, window, 1, False))
    cdef int64_t width = g.loops.itemsize, columns = round_up(g.outputs, g.loops.tile_columns)
    job.weight = dense_weight.data
    job.bias = <char*>NULL if bias == NULL else bias.data
    job.group_bytes = columns * (g.taps + 1) * width
    memory.append(new_scratch(g.groups * job.group_bytes))
    job.panels = (<Scratch>memory[-1]).data
    parallel(pack_weights, &job, g.groups * columns // g.loops.tile_columns, 0.3 * weight.layout.count, 0)

    job.channel_step = out.layout.strides[1]
    begin_stream(&job.planes, out.data, out.dtype)
    job.pixels = pixel_stream(out)
    for d in range(1, -1, -1):
        add_outer_dim(&job.planes, out.layout.shape.sizes[d], out.layout.strides[d])
    cdef int64_t units = g.batch * g.groups * ceil_div(g.pixels, PIXEL_BLOCK)
    return parallel(convolve_blocks, &job, units, cost_of(g), g.padded_bytes + PIXEL_BLOCK * columns * width)


# Each chunk of the batch adds up a partial gradient of its own. Slices of the taps only spread a chunk over threads.
cdef struct Backward:
    Geometry geometry
    const char* grad
    char* partials  # (chunks, groups, taps, padded outputs)
    int64_t chunks, slice_taps


cdef void correlate_chunks(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef const Backward* job = <Backward*>data
    cdef const Geometry* g = &job.geometry
    cdef Gathered block
    cdef int64_t width = g.loops.itemsize, slices = ceil_div(g.taps, job.slice_taps)
    cdef int64_t unit, chunk, group, tap, sample, image, pixel
    memset(scratch, 0, g.padded_bytes)
    block.columns = block.initial_step = round_up(g.outputs, g.loops.vector_lanes)
    block.panels = scratch + g.padded_bytes
    for unit in range(begin, end):
        chunk = unit // slices // g.groups
        group = unit // slices % g.groups
        tap = unit % slices * job.slice_taps
        block.row_offsets = g.tap_offsets + tap
        block.rows = min(job.slice_taps, g.taps - tap)
        block.c = job.partials + (unit // slices * g.taps + tap) * block.columns * width
        block.initial = NULL
        for sample in range(chunk * g.batch // job.chunks, (chunk + 1) * g.batch // job.chunks):
            image = sample * g.groups + group
            block.image = padded_image(g, image, scratch)
            pixel = 0
            while pixel < g.pixels:
                block.depth = min(<int64_t>CHAIN, g.pixels - pixel)
                block.depth_offsets = g.pixel_offsets + pixel
                pack_panels(
                    g.loops, <char*>block.panels, job.grad + (image * g.outputs * g.pixels + pixel) * width,
                    1, g.pixels, block.depth, g.outputs,
                )
                multiply_gathered(g, &block)
                block.initial = block.c
                pixel += block.depth


cdef int convolve_weight_gradient(const View* out, const View* x, const View* grad, const Sliding* window) except -1:
    if out.layout.count == 0:
        return 0
    if winograd.suits(grad, out, window) and winograd.weight_gradient(out, x, grad, window):
        return 0
    if depthwise.suits(out):
        return depthwise.weight_gradient(out, x, grad, window)
    cdef Backward job
    cdef Geometry* g = &job.geometry
    cdef list memory = [lay_out(g, x, &out.layout.shape, &grad.layout.shape, window, 1, False)]
    cdef int64_t width = g.loops.itemsize, columns = round_up(g.outputs, g.loops.vector_lanes)
    job.grad = grad.data
    # A chunk should be long enough to pay for adding up its partial result.
    job.chunks = min(g.batch, g.batch * g.pixels // 1024, MAX_PARTIAL_BYTES // (out.layout.count * width))
    job.chunks = max(1, min(job.chunks, <int64_t>MAX_BATCH_CHUNKS))
    cdef int64_t threads = threads_for(cost_of(g)), wholes = job.chunks * g.groups
    cdef int64_t slices = 1 if wholes % threads == 0 or wholes > 4 * threads else threads
    job.slice_taps = round_up(ceil_div(g.taps, slices), g.loops.tile_rows)
    memory.append(new_scratch(wholes * g.taps * columns * width))
    job.partials = (<Scratch>memory[-1]).data
    cdef int64_t panel_bytes = CHAIN * round_up(g.outputs, g.loops.tile_columns) * width
    parallel(
        correlate_chunks, &job, wholes * ceil_div(g.taps, job.slice_taps), cost_of(g), g.padded_bytes + panel_bytes
    )

    cdef View partials = out[0], totals = out[0]
    partials.data = job.partials
    partials.layout.shape.ndim = totals.layout.shape.ndim = 0
    append_dim(&partials.layout, job.chunks, g.groups * g.taps * columns)
    append_dim(&partials.layout, g.groups, g.taps * columns)
    append_dim(&partials.layout, g.taps, columns)
    append_dim(&partials.layout, g.outputs, 1)
    settle(&partials.layout)
    append_dim(&totals.layout, g.groups, g.outputs * g.taps)
    append_dim(&totals.layout, g.taps, 1)
    append_dim(&totals.layout, g.outputs, g.taps)
    settle(&totals.layout)
    return cpu.reduce(SUM, &totals, &partials, 1, 1, False)


cpu.convolve = convolve
cpu.convolve_weight_gradient = convolve_weight_gradient
