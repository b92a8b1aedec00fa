"""Convolution without an im2col buffer.

Vector lanes run over output channels. The tile broadcasts single elements of a padded image, which it finds by adding
a pixel's offset to a tap's offset. Two small tables so cover every stride, dilation and number of axes, and the
weight's gradient is the same product with the tables swapped.
"""

from libc.stdint cimport int64_t
from libc.string cimport memset

from ..backend cimport SUM, Sliding, View, cpu
from ..layout cimport Shape, append_dim, ceil_div, product, round_up, set_dense, settle
from ..streams cimport Stream, add_outer_dim, begin_stream
from .blocks cimport address, left_in_row
from .loops cimport LOOPS, Loops, Tile
from .memory cimport Scratch, new_scratch
from .products cimport DEPTH_BLOCK, pack_panels
from .threads cimport parallel, threads_for

cdef enum:
    PIXEL_BLOCK = 96  # a multiple of every tile's height
    MAX_BATCH_CHUNKS = 16
    MAX_PARTIAL_BYTES = 1 << 24


cdef struct Geometry:
    Loops* loops
    const char* x
    int64_t batch, groups, inputs, outputs  # channels count within a group
    int64_t size[3]
    int64_t padded[3]
    int64_t padding[3]
    int64_t padded_bytes  # of one group of one image; 0 if it is read where it lies
    int64_t pixels, taps
    const int64_t* pixel_offsets
    const int64_t* tap_offsets


cdef int64_t* enumerate_offsets(int64_t* offsets, int64_t count, const int64_t* sizes, const int64_t* steps) noexcept:
    """Append the offsets of a three-dimensional grid that begins at `count`."""
    cdef int64_t d, h, w
    for d in range(sizes[0]):
        for h in range(sizes[1]):
            for w in range(sizes[2]):
                offsets[0] = count + d * steps[0] + h * steps[1] + w * steps[2]
                offsets += 1
    return offsets


cdef Scratch lay_out(Geometry* g, const View* x, const Shape* weight, const Shape* result, const Sliding* window):
    """Fill in the geometry, and return the memory of its tables."""
    cdef int64_t pixel_steps[3]
    cdef int64_t tap_steps[3]
    cdef int64_t channel, plane = 1
    cdef double volume = 1
    cdef bint copies = False
    cdef int axis
    g.loops = LOOPS[x.dtype]
    g.x = x.data
    g.batch = x.layout.shape.sizes[0]
    g.groups, g.outputs, g.inputs = weight.sizes[0], weight.sizes[1], weight.sizes[2]
    g.pixels = product(result, 2, 5)
    g.taps = product(weight, 2, 6)
    for axis in range(3):
        g.size[axis] = x.layout.shape.sizes[2 + axis]
        g.padding[axis] = window.padding[axis]
        g.padded[axis] = (
            (result.sizes[2 + axis] - 1) * window.stride[axis] + (window.size[axis] - 1) * window.dilation[axis] + 1
        )
        copies |= g.padding[axis] != 0 or g.padded[axis] > g.size[axis]
        volume *= g.padded[axis]
    if volume * g.inputs > 2.0 ** 40:
        raise RuntimeError(f"convolution: the padded input, of {volume * g.inputs:.3g} elements an image, is too large")
    for axis in range(2, -1, -1):
        pixel_steps[axis] = plane * window.stride[axis]
        tap_steps[axis] = plane * window.dilation[axis]
        plane *= g.padded[axis] if copies else g.size[axis]
    g.padded_bytes = round_up(g.inputs * plane * g.loops.itemsize, 64) if copies else 0

    cdef Scratch tables = new_scratch(8 * (g.pixels + g.taps))
    g.pixel_offsets = <int64_t*>tables.data
    cdef int64_t* offsets = enumerate_offsets(<int64_t*>tables.data, 0, &result.sizes[2], pixel_steps)
    g.tap_offsets = offsets
    for channel in range(g.inputs):
        offsets = enumerate_offsets(offsets, channel * plane, &window.size[0], tap_steps)
    return tables


cdef const char* padded_image(const Geometry* g, int64_t image, char* buffer) noexcept nogil:
    """One group of one image. Only the buffer's inside is written, so its border must be zero already."""
    cdef int64_t width = g.loops.itemsize, channel, d
    cdef const char* source = g.x + image * g.inputs * g.size[0] * g.size[1] * g.size[2] * width
    cdef int64_t low[3]
    cdef int64_t count[3]
    cdef int axis
    if g.padded_bytes == 0:
        return source
    for axis in range(3):
        low[axis] = max(g.padding[axis], 0)
        count[axis] = min(g.padded[axis], g.padding[axis] + g.size[axis]) - low[axis]
        if count[axis] <= 0:
            return buffer
    source += ((low[1] - g.padding[1]) * g.size[2] + low[2] - g.padding[2]) * width
    cdef char* inside = buffer + (low[1] * g.padded[2] + low[2]) * width
    for channel in range(g.inputs):
        for d in range(low[0], low[0] + count[0]):
            g.loops.copy_matrix(
                inside + (channel * g.padded[0] + d) * g.padded[1] * g.padded[2] * width, g.padded[2], 1,
                source + (channel * g.size[0] + d - g.padding[0]) * g.size[1] * g.size[2] * width, g.size[2], 1,
                count[1], count[2],
            )
    return buffer


# c = initial + a b, where a's rows and depth are lists of offsets into an image, and b lies in panels.
cdef struct Gathered:
    const char* image
    const int64_t* row_offsets
    const int64_t* depth_offsets
    int64_t rows, depth, columns
    const char* panels
    char* c  # its rows are padded to whole vectors
    const char* initial
    int64_t initial_step


cdef void multiply_gathered(Loops* loops, const Gathered* job) noexcept nogil:
    cdef Tile tile
    cdef int64_t row, start, column = 0, width = loops.itemsize
    tile.a = job.image
    tile.b_step = loops.tile_columns
    tile.c_step = job.columns
    while column < job.columns:
        tile.columns = min(loops.tile_columns, job.columns - column)
        start = 0
        while start == 0 or start < job.depth:
            tile.depth = min(<int64_t>DEPTH_BLOCK, job.depth - start)
            tile.depth_offsets = job.depth_offsets + start
            tile.b = job.panels + (column * job.depth + start * loops.tile_columns) * width
            tile.initial_step = job.columns if start else job.initial_step
            row = 0
            while row < job.rows:
                tile.rows = min(loops.tile_rows, job.rows - row)
                tile.row_offsets = job.row_offsets + row
                tile.c = job.c + (row * job.columns + column) * width
                if start:
                    tile.initial = tile.c
                else:
                    tile.initial = (
                        job.initial + (row * job.initial_step + column) * width if job.initial else <char*>NULL
                    )
                loops.tile(&tile)
                row += loops.tile_rows
            start += DEPTH_BLOCK
        column += loops.tile_columns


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
    cdef int64_t unit, image, pixel, done, run
    cdef char* plane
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
        multiply_gathered(g.loops, &block)

        # The block is (pixels, channels), and the output (channels, pixels).
        plane = address(&job.planes, image * g.outputs)
        done = 0
        while done < block.rows:
            run = min(block.rows - done, left_in_row(&job.pixels, pixel + done))
            g.loops.copy_matrix(
                plane + (address(&job.pixels, pixel + done) - job.pixels.data), job.channel_step, job.pixels.strides[0],
                block.c + done * block.columns * width, 1, block.columns, g.outputs, run,
            )
            done += run


cdef double cost_of(const Geometry* g) noexcept:
    return (g.outputs + 8.0) * (g.taps + 16.0) * g.pixels * g.batch * g.groups * g.loops.itemsize / 160


cdef int convolve(
    const View* out, const View* x, const View* weight, const View* bias, const Sliding* window
) except -1:
    if out.layout.count == 0:
        return 0
    cdef Forward job
    cdef Geometry* g = &job.geometry
    cdef list memory = [lay_out(g, x, &weight.layout.shape, &out.layout.shape, window)]
    cdef int64_t width = g.loops.itemsize, columns = round_up(g.outputs, g.loops.tile_columns)
    cdef View dense_weight = weight[0]
    cdef int d
    if not weight.layout.contiguous:
        memory.append(new_scratch(weight.layout.count * width))
        dense_weight.data = (<Scratch>memory[-1]).data
        set_dense(&dense_weight.layout, &weight.layout.shape)
        cpu.copy(&dense_weight, weight)
    job.weight = dense_weight.data
    job.bias = <char*>NULL if bias == NULL else bias.data
    job.group_bytes = columns * (g.taps + 1) * width
    memory.append(new_scratch(g.groups * job.group_bytes))
    job.panels = (<Scratch>memory[-1]).data
    parallel(pack_weights, &job, g.groups * columns // g.loops.tile_columns, 0.3 * weight.layout.count, 0)

    job.channel_step = out.layout.strides[1]
    begin_stream(&job.planes, out.data, out.dtype)
    begin_stream(&job.pixels, out.data, out.dtype)
    for d in range(4, -1, -1):
        add_outer_dim(&job.pixels if d >= 2 else &job.planes, out.layout.shape.sizes[d], out.layout.strides[d])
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
                block.depth = min(<int64_t>DEPTH_BLOCK, g.pixels - pixel)
                block.depth_offsets = g.pixel_offsets + pixel
                pack_panels(
                    g.loops, <char*>block.panels, job.grad + (image * g.outputs * g.pixels + pixel) * width,
                    1, g.pixels, block.depth, g.outputs,
                )
                multiply_gathered(g.loops, &block)
                block.initial = block.c
                pixel += block.depth


cdef int convolve_weight_gradient(const View* out, const View* x, const View* grad, const Sliding* window) except -1:
    if out.layout.count == 0:
        return 0
    cdef Backward job
    cdef Geometry* g = &job.geometry
    cdef list memory = [lay_out(g, x, &out.layout.shape, &grad.layout.shape, window)]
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
    cdef int64_t panel_bytes = DEPTH_BLOCK * round_up(g.outputs, g.loops.tile_columns) * width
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
