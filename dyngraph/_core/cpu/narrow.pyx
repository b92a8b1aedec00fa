"""Convolution with too few output channels to fill a vector. Lanes run along the padded image, row ends and all."""

from libc.stdint cimport int64_t
from libc.string cimport memset

from ..layout cimport ceil_div, product
from .loops cimport LOOPS, Tile
from .threads cimport parallel
from .windows cimport Geometry, cost_of, lay_out, padded_image

cdef enum:
    MAX_OUTPUTS = 6
    BAND = 1024  # pixels, roughly, of whole rows
    SMALL_VOLUME = 1 << 20  # elements
    MARGIN = 64  # bytes after the image, which the last vector reaches into


cdef struct Job:
    Geometry geometry
    const View* out
    const char* weight
    const char* bias
    int64_t rows  # of a band


cdef bint suits(const View* out, const View* weight, const Sliding* window) noexcept:
    cdef int64_t width = out.layout.shape.sizes[4]
    cdef int64_t volume = weight.layout.shape.sizes[2] * product(&out.layout.shape, 2, 5)
    # Each thread copies a whole image. The direct method does so too if there is padding.
    if out.layout.shape.sizes[2] > 1 and (window.stride[0] > 1 or (volume > SMALL_VOLUME and not window.padding[2])):
        return False
    return (
        weight.layout.shape.sizes[1] <= MAX_OUTPUTS and weight.layout.count > 0
        and window.stride[1] == window.stride[2] == 1 and width >= max(8, (window.size[2] - 1) * window.dilation[2])
    )


cdef void convolve_bands(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef const Job* job = <Job*>data
    cdef const Geometry* g = &job.geometry
    cdef const int64_t* steps = &job.out.layout.strides[0]
    cdef const int64_t* sizes = &job.out.layout.shape.sizes[0]
    cdef int64_t slices = sizes[2], height = sizes[3], width = sizes[4]
    cdef int64_t unit, output, size = g.loops.itemsize, bands = ceil_div(height, job.rows)
    cdef Tile tile
    memset(scratch, 0, g.padded_bytes + MARGIN)
    tile.row_offsets = NULL
    tile.depth_offsets, tile.depth, tile.rows = g.tap_offsets, g.taps, g.outputs
    tile.a_row, tile.a_depth, tile.b_step, tile.b_panel = g.taps, 1, 0, g.loops.tile_columns
    tile.c, tile.c_step = scratch + g.padded_bytes + MARGIN, job.rows * g.padded[2]
    tile.initial, tile.initial_step = tile.c if job.bias else <char*>NULL, tile.c_step
    for unit in range(begin, end):
        image, depth, top = unit // bands // slices, unit // bands % slices, unit % bands * job.rows
        channel, rows = image % g.groups * g.outputs, min(job.rows, height - top)
        if unit == begin or depth == top == 0:
            padded_image(g, image, scratch)
        tile.a = job.weight + channel * g.taps * size
        tile.b = scratch + (depth * g.padded[1] + top) * g.padded[2] * size
        tile.columns = (rows - 1) * g.padded[2] + width
        if job.bias:
            g.loops.copy_matrix(tile.c, tile.c_step, 1, job.bias + channel * size, 1, 0, g.outputs, tile.columns)
        g.loops.tile(&tile)
        corner = image // g.groups * steps[0] + depth * steps[2] + top * steps[3]
        for output in range(g.outputs):
            to = job.out.data + (corner + (channel + output) * steps[1]) * size
            sums = tile.c + output * tile.c_step * size
            g.loops.copy_matrix(to, steps[3], steps[4], sums, g.padded[2], 1, rows, width)


cdef int convolve(
    const View* out, const View* x, const View* weight, const View* bias, const Sliding* window
) except -1:
    """The weight is dense."""
    cdef Job job
    cdef Geometry* g = &job.geometry
    _tables = lay_out(g, LOOPS[x.dtype], x, &weight.layout.shape, &out.layout.shape, window, 1, True, 1)
    job.out, job.weight = out, weight.data
    job.bias = <char*>NULL if bias == NULL else bias.data
    job.rows = ceil_div(BAND, g.padded[2])
    cdef int64_t units = g.batch * g.groups * out.layout.shape.sizes[2] * ceil_div(out.layout.shape.sizes[3], job.rows)
    cdef int64_t scratch = g.padded_bytes + MARGIN + g.outputs * job.rows * g.padded[2] * g.loops.itemsize
    return parallel(convolve_bands, &job, units, cost_of(g) / 2, scratch)
