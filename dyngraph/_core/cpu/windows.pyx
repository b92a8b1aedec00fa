"""Sliding windows as a matrix that is never written out.

The tile finds an element of a padded image by adding a pixel's offset to a tap's offset. Two small tables so cover
every stride, dilation and number of axes, and the weight's gradient is the same product with the tables swapped.
"""

from ..layout cimport product, round_up
from ..streams cimport add_outer_dim, begin_stream
from .blocks cimport address, left_in_row
from .loops cimport CHAIN, Tile
from .memory cimport new_scratch


cdef int64_t* enumerate_offsets(int64_t* offsets, int64_t count, const int64_t* sizes, const int64_t* steps) noexcept:
    """Append the offsets of a three-dimensional grid that begins at `count`."""
    cdef int64_t d, h, w
    for d in range(sizes[0]):
        for h in range(sizes[1]):
            for w in range(sizes[2]):
                offsets[0] = count + d * steps[0] + h * steps[1] + w * steps[2]
                offsets += 1
    return offsets


cdef Scratch lay_out(
    Geometry* g, Loops* loops, const View* x, const Shape* weight, const Shape* result, const Sliding* window,
    int64_t lanes, bint copies, int64_t stack,
):
    """Fill in the geometry, and return the memory of its tables. `copies` pads even an image that needs none."""
    cdef int64_t pixel_steps[3]
    cdef int64_t tap_steps[3]
    cdef int64_t channel, plane = lanes
    cdef double volume = 1
    cdef int axis
    g.loops = loops
    g.x = x.data
    g.lanes, g.stack = lanes, stack
    g.batch = x.layout.shape.sizes[0]
    g.groups, g.outputs, g.inputs = weight.sizes[0], weight.sizes[1], weight.sizes[2]
    g.pixels = product(result, 2, 5)
    g.taps = product(weight, 2, 6)
    for axis in range(3):
        g.size[axis] = x.layout.shape.sizes[2 + axis]
        g.padding[axis] = window.padding[axis]
        g.padded[axis] = padded_size(window, axis, result.sizes[2 + axis])
        copies |= g.padding[axis] != 0 or g.padded[axis] > g.size[axis]
        volume *= g.padded[axis]
    if volume * g.inputs > 2.0 ** 40:
        raise RuntimeError(f"convolution: the padded input, of {volume * g.inputs:.3g} elements an image, is too large")
    for axis in range(2, -1, -1):
        pixel_steps[axis] = plane * window.stride[axis]
        tap_steps[axis] = plane * window.dilation[axis]
        plane *= g.padded[axis] if copies else g.size[axis]
    g.padded_bytes = round_up(g.inputs * plane * g.loops.itemsize, 64) if copies else 0

    cdef Scratch tables = new_scratch(8 * (stack * g.pixels + g.taps))
    cdef int64_t* offsets = <int64_t*>tables.data
    cdef int64_t sample, sample_step = g.padded_bytes // g.loops.itemsize if copies else g.inputs * plane
    g.pixel_offsets = offsets
    for sample in range(stack):
        offsets = enumerate_offsets(offsets, sample * sample_step, &result.sizes[2], pixel_steps)
    g.tap_offsets = offsets
    for channel in range(g.inputs):
        offsets = enumerate_offsets(offsets, channel * plane, &window.size[0], tap_steps)
    return tables


cdef const char* padded_image(const Geometry* g, int64_t image, char* buffer) noexcept nogil:
    """A sample's group, and as many more as there are lanes. The buffer's border must be zero already."""
    cdef int64_t width = g.loops.itemsize, channel, d, h, group = g.inputs * g.size[0] * g.size[1] * g.size[2]
    cdef const char* source = g.x + image * group * width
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
    for channel in range(g.inputs):
        for d in range(low[0], low[0] + count[0]):
            corner = ((channel * g.padded[0] + d) * g.padded[1] + low[1]) * g.padded[2] + low[2]
            to = buffer + corner * g.lanes * width
            plane = source + (channel * g.size[0] + d - g.padding[0]) * g.size[1] * g.size[2] * width
            if g.lanes == 1:
                g.loops.copy_matrix(to, g.padded[2], 1, plane, g.size[2], 1, count[1], count[2])
                continue
            for h in range(count[1]):
                g.loops.copy_matrix(
                    to + h * g.padded[2] * g.lanes * width, g.lanes, 1, plane + h * g.size[2] * width, 1, group,
                    count[2], min(g.lanes, g.groups - image % g.groups),
                )
    return buffer


cdef void multiply_gathered(const Geometry* g, const Gathered* job) noexcept nogil:
    """One chain of one panel at a time, which stays in the first-level cache."""
    cdef Loops* loops = g.loops
    cdef Tile tile
    cdef int64_t start, column = 0, width = loops.itemsize
    tile.a, tile.row_offsets, tile.rows = job.image, job.row_offsets, job.rows
    tile.b_step, tile.b_panel = loops.tile_columns, 0
    tile.c_step = job.c_step
    while column < job.columns:
        tile.columns = min(loops.tile_columns, job.columns - column)
        tile.c = job.c + column * width
        tile.initial = job.initial + column * width if job.initial else <char*>NULL
        tile.initial_step = job.initial_step
        start = 0
        while start == 0 or start < job.depth:
            tile.depth = min(<int64_t>CHAIN, job.depth - start)
            tile.depth_offsets = job.depth_offsets + start
            tile.b = job.panels + (column * job.depth + start * loops.tile_columns) * width
            if g.lanes == 1:
                loops.tile(&tile)
            else:
                loops.lanewise_tile(&tile)
            tile.initial, tile.initial_step = tile.c, tile.c_step
            start += CHAIN
        column += loops.tile_columns


cdef Stream pixel_stream(const View* out) noexcept:
    """The pixels of one channel, in all samples."""
    cdef Stream pixels
    begin_stream(&pixels, out.data, out.dtype)
    for d in (4, 3, 2, 0):
        add_outer_dim(&pixels, out.layout.shape.sizes[d], out.layout.strides[d])
    return pixels


cdef void write_pixels(
    Loops* loops, const Stream* pixels, char* plane, int64_t channel_step, int64_t first, const Gathered* block,
    int64_t channels,
) noexcept nogil:
    """The block is (pixels, channels), and the output (channels, pixels)."""
    cdef int64_t run, done = 0
    while done < block.rows:
        run = min(block.rows - done, left_in_row(pixels, first + done))
        loops.copy_matrix(
            plane + (address(pixels, first + done) - pixels.data), channel_step, pixels.strides[0],
            block.c + done * block.c_step * loops.itemsize, 1, block.c_step, channels, run,
        )
        done += run
