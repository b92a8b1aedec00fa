"""Convolution: the choice of method, and the direct one, whose vector lanes run over output channels."""

from libc.stdint cimport INT64_MAX, int64_t
from libc.string cimport memset

from ..backend cimport SUM, Sliding, View, cpu
from ..buffers cimport reshaped
from ..layout cimport Layout, Shape, append_dim, ceil_div, matrix_shape, product, round_up, set_dense, settle, swap_dims
from ..streams cimport Stream
from . cimport depthwise, narrow, winograd
from .loops cimport CHAIN, LOOPS, Loops, fitted_loops
from .memory cimport Scratch, new_scratch
from .products cimport pack_panels
from .threads cimport parallel, threads_for
from .windows cimport (
    PIXEL_BLOCK, Gathered, Geometry, cost_of, lay_out, multiply_gathered, padded_image, padded_size, pixel_stream,
    write_pixels,
)

cdef enum:
    PART_CHANNELS = 128  # of the output, that one unit of work computes
    MAX_BATCH_CHUNKS = 16
    MAX_STACKED_PIXELS = 4096  # with their padding, of which each thread holds a copy
    MAX_PARTIAL_BYTES = 1 << 24


cdef struct Forward:
    Geometry geometry
    const char* weight  # dense
    const char* bias
    char* panels  # for each group, the weights and then the bias
    int64_t group_bytes
    Stream pixels  # of the output's first channel
    int64_t channel_step, block_pixels, part_channels


cdef inline Loops* loops_for(const View* weight) noexcept:
    return fitted_loops(weight.dtype, weight.layout.shape.sizes[1], INT64_MAX)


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


cdef int64_t stack_for(const View* x, const View* output, const View* weight, const Sliding* window) noexcept:
    """Small images go through the tile several at a time, which then reads the weights less often."""
    cdef int64_t pixels = product(&output.layout.shape, 2, 5), batch = x.layout.shape.sizes[0]
    cdef double padded = 1
    if weight.layout.shape.sizes[0] > 1 or product(&x.layout.shape, 2, 5) > 4 * CHAIN:
        return 1
    for axis in range(3):
        padded *= padded_size(window, axis, output.layout.shape.sizes[2 + axis])
    return ceil_div(batch, ceil_div(batch, max(1, min(CHAIN // pixels, <int64_t>(MAX_STACKED_PIXELS / padded)))))


cdef const char* padded_stack(const Geometry* g, int64_t sample, int64_t group, char* buffer) noexcept nogil:
    cdef int64_t more
    for more in range(1, min(g.stack, g.batch - sample)):
        padded_image(g, sample + more, buffer + more * g.padded_bytes)
    return padded_image(g, sample * g.groups + group, buffer)


cdef void convolve_blocks(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef const Forward* job = <Forward*>data
    cdef const Geometry* g = &job.geometry
    cdef Gathered block
    cdef int64_t unit, width = g.loops.itemsize, blocks = ceil_div(g.stack * g.pixels, job.block_pixels)
    cdef int64_t parts = ceil_div(g.outputs, job.part_channels)
    memset(scratch, 0, g.stack * g.padded_bytes)
    block.depth_offsets = g.tap_offsets
    block.depth = g.taps
    block.c = scratch + g.stack * g.padded_bytes
    block.initial_step = 0
    for unit in range(begin, end):
        image = unit // parts // blocks
        sample, group = image // g.groups * g.stack, image % g.groups
        pixel, channel = unit // parts % blocks * job.block_pixels, unit % parts * job.part_channels
        if unit == begin or pixel == channel == 0:
            block.image = padded_stack(g, sample, group, scratch)
        channels = min(job.part_channels, g.outputs - channel)
        weights = job.panels + group * job.group_bytes
        bias = weights + round_up(g.outputs, g.loops.tile_columns) * g.taps * width
        block.columns = block.c_step = round_up(channels, g.loops.vector_lanes)
        block.row_offsets = g.pixel_offsets + pixel
        block.rows = min(job.block_pixels, min(g.stack, g.batch - sample) * g.pixels - pixel)
        block.panels = weights + channel * g.taps * width
        block.initial = bias + channel * width if job.bias else <char*>NULL
        multiply_gathered(g, &block)
        plane = job.pixels.data + (group * g.outputs + channel) * job.channel_step * width
        write_pixels(g.loops, &job.pixels, plane, job.channel_step, sample * g.pixels + pixel, &block, channels)


cdef bint is_pointwise(const View* out, const View* x, const View* weight, const Sliding* window) noexcept:
    """Whether each output pixel reads just its own input pixel, in planes large enough to be a product's rows."""
    for axis in range(3):
        if window.size[axis] != 1 or window.stride[axis] != 1 or window.padding[axis] != 0:
            return False
        if out.layout.shape.sizes[2 + axis] != x.layout.shape.sizes[2 + axis]:
            return False
    return weight.layout.shape.sizes[0] == 1 and out.layout.contiguous and product(&x.layout.shape, 2, 5) >= 128


cdef View as_planes(const View* images) noexcept:
    cdef Shape shape = images.layout.shape
    shape.sizes[2] = product(&shape, 2, 5)
    shape.ndim = 3
    return reshaped(images, shape)


cdef int multiply_planes(const View* out, const View* x, const View* weight, const View* bias) except -1:
    cdef View result = as_planes(out), planes = as_planes(x), column
    cdef View filters = reshaped(weight, matrix_shape(weight.layout.shape.sizes[1], weight.layout.shape.sizes[2]))
    if bias != NULL:
        column = reshaped(bias, matrix_shape(bias.layout.count, 1))
        cpu.copy(&result, &column)
    return cpu.multiply(&result, &filters, &planes, NULL, bias != NULL)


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
    if is_pointwise(out, x, weight, window):
        return multiply_planes(out, x, &dense_weight, bias)
    if depthwise.suits(weight):
        return depthwise.convolve(out, x, &dense_weight, bias, window)
    if narrow.suits(out, weight, window):
        return narrow.convolve(out, x, &dense_weight, bias, window)

    cdef Forward job
    cdef Geometry* g = &job.geometry
    cdef int64_t stack = stack_for(x, out, weight, window)
    memory.append(lay_out(g, loops_for(weight), x, &weight.layout.shape, &out.layout.shape, window, 1, False, stack))
    cdef int64_t width = g.loops.itemsize, columns = round_up(g.outputs, g.loops.tile_columns)
    job.weight = dense_weight.data
    job.bias = <char*>NULL if bias == NULL else bias.data
    job.group_bytes = columns * (g.taps + 1) * width
    memory.append(new_scratch(g.groups * job.group_bytes))
    job.panels = (<Scratch>memory[-1]).data
    parallel(pack_weights, &job, g.groups * columns // g.loops.tile_columns, 0.3 * weight.layout.count, 0)

    job.channel_step = out.layout.strides[1]
    job.pixels = pixel_stream(out)
    job.block_pixels = PIXEL_BLOCK if g.stack == 1 and g.pixels > CHAIN else CHAIN
    cdef int64_t units = ceil_div(g.batch, g.stack) * g.groups * ceil_div(g.stack * g.pixels, job.block_pixels)
    cdef int64_t threads = threads_for(cost_of(g)), parts = ceil_div(g.outputs, PART_CHANNELS)
    if units < 4 * threads and units * parts % threads:
        parts = round_up(parts, threads)
    job.part_channels = round_up(ceil_div(g.outputs, parts), g.loops.tile_columns)
    cdef int64_t scratch = g.stack * g.padded_bytes + job.block_pixels * job.part_channels * width
    return parallel(convolve_blocks, &job, units * ceil_div(g.outputs, job.part_channels), cost_of(g), scratch)


# Each chunk of the batch adds up a partial gradient of its own. Slices of the taps only spread a chunk over threads.
cdef struct Backward:
    Geometry geometry
    const char* grad
    char* partials  # (chunks, groups, taps, padded outputs)
    int64_t chunks, slice_taps, partial_step


cdef void pack_gradient(
    const Backward* job, char* panels, int64_t image, int64_t pixel, int64_t depth
) noexcept nogil:
    """So many pixels of the output's gradient, which may go on into the next samples."""
    cdef const Geometry* g = &job.geometry
    cdef int64_t panel, done, width = g.loops.itemsize, lanes = g.loops.tile_columns, run = min(depth, g.pixels)
    for panel in range(ceil_div(g.outputs, lanes)):
        for done in range(depth // run):
            source = job.grad + (((image + done) * g.outputs + panel * lanes) * g.pixels + pixel) * width
            to = panels + (panel * depth + done * run) * lanes * width
            pack_panels(g.loops, to, source, 1, g.pixels, run, min(lanes, g.outputs - panel * lanes))


cdef void correlate_chunks(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef const Backward* job = <Backward*>data
    cdef const Geometry* g = &job.geometry
    cdef Gathered block
    cdef int64_t width = g.loops.itemsize, slices = ceil_div(g.taps, job.slice_taps)
    cdef int64_t unit, chunk, group, tap, stack, pixel, stacks = ceil_div(g.batch, g.stack)
    memset(scratch, 0, g.stack * g.padded_bytes)
    block.columns = round_up(g.outputs, g.loops.vector_lanes)
    block.c_step = block.initial_step = job.partial_step
    block.panels = scratch + g.stack * g.padded_bytes
    for unit in range(begin, end):
        chunk = unit // slices // g.groups
        group = unit // slices % g.groups
        tap = unit % slices * job.slice_taps
        block.row_offsets = g.tap_offsets + tap
        block.rows = min(job.slice_taps, g.taps - tap)
        block.c = job.partials + (unit // slices * g.taps + tap) * block.c_step * width
        block.initial = NULL
        for stack in range(chunk * stacks // job.chunks, (chunk + 1) * stacks // job.chunks):
            sample = stack * g.stack
            pixels = min(g.stack, g.batch - sample) * g.pixels
            block.image = padded_stack(g, sample, group, scratch)
            pixel = 0
            while pixel < pixels:
                block.depth = min(<int64_t>CHAIN, pixels - pixel)
                block.depth_offsets = g.pixel_offsets + pixel
                pack_gradient(job, <char*>block.panels, sample * g.groups + group, pixel, block.depth)
                multiply_gathered(g, &block)
                block.initial = block.c
                pixel += block.depth


cdef void append_partial(Layout* layout, const Geometry* g, int64_t step) noexcept:
    append_dim(layout, g.groups, g.taps * step)
    append_dim(layout, g.taps, step)
    append_dim(layout, g.outputs, 1)
    settle(layout)


cdef int convolve_weight_gradient(const View* out, const View* x, const View* grad, const Sliding* window) except -1:
    if out.layout.count == 0:
        return 0
    if winograd.suits(grad, out, window) and winograd.weight_gradient(out, x, grad, window):
        return 0
    if depthwise.suits(out):
        return depthwise.weight_gradient(out, x, grad, window)
    cdef Backward job
    cdef Geometry* g = &job.geometry
    cdef int64_t stack = stack_for(x, grad, out, window)
    cdef list memory = [lay_out(g, loops_for(out), x, &out.layout.shape, &grad.layout.shape, window, 1, False, stack)]
    cdef int64_t width = g.loops.itemsize, columns = round_up(g.outputs, g.loops.vector_lanes)
    # Rows that lie a power of two apart would compete for the cache.
    if columns % 128 == 0:
        columns += 16
    job.partial_step = columns
    job.grad = grad.data
    # A chunk should be long enough to pay for adding up its partial result.
    job.chunks = min(g.batch // g.stack, g.batch * g.pixels // 1024, MAX_PARTIAL_BYTES // (out.layout.count * width))
    job.chunks = max(1, min(job.chunks, <int64_t>MAX_BATCH_CHUNKS))
    cdef int64_t threads = threads_for(cost_of(g)), wholes = job.chunks * g.groups
    cdef int64_t slices = 1 if wholes % threads == 0 or wholes > 4 * threads else threads
    job.slice_taps = round_up(ceil_div(g.taps, slices), g.loops.tile_rows)
    memory.append(new_scratch(wholes * g.taps * columns * width))
    job.partials = (<Scratch>memory[-1]).data
    cdef int64_t panel_bytes = CHAIN * round_up(g.outputs, g.loops.tile_columns) * width
    parallel(
        correlate_chunks, &job, wholes * ceil_div(g.taps, job.slice_taps), cost_of(g),
        g.stack * g.padded_bytes + panel_bytes,
    )

    # The chunks add up in the first one's place, and that is transposed into the result.
    cdef View partials = out[0], totals = out[0], filters = out[0]
    partials.data = totals.data = job.partials
    partials.layout.shape.ndim = totals.layout.shape.ndim = 0
    append_dim(&partials.layout, job.chunks, g.groups * g.taps * columns)
    append_partial(&partials.layout, g, columns)
    append_partial(&totals.layout, g, columns)
    if job.chunks > 1:
        cpu.reduce(SUM, &totals, &partials, 1, 1, False)
    swap_dims(&totals.layout, 1, 2)
    set_dense(&filters.layout, &totals.layout.shape)
    return cpu.copy(&filters, &totals)


cpu.convolve = convolve
cpu.convolve_weight_gradient = convolve_weight_gradient
