"""Convolution with many groups of few channels. Vector lanes run over the groups, each with an image of its own."""

from libc.stdint cimport int64_t
from libc.string cimport memset

from ..backend cimport SUM, cpu
from ..layout cimport ceil_div, matrix_shape, set_dense
from ..streams cimport Stream
from .loops cimport CHAIN, Loops, fitted_loops
from .memory cimport Scratch, new_scratch
from .products cimport pack_panels, panel_bytes
from .threads cimport parallel
from .windows cimport (
    PIXEL_BLOCK, Gathered, Geometry, cost_of, lay_out, multiply_gathered, padded_image, pixel_stream, write_pixels,
)

cdef enum:
    MIN_GROUPS = 8  # fewer would leave most of the interleaved image empty
    PANEL_BYTES = 64  # A wider one would reuse nothing more, and its images would leave the cache.
    MAX_CHUNKS = 8  # of the batch, each with a partial gradient


cdef struct Job:
    Geometry geometry
    const char* weight
    const char* bias
    char* images  # the output or its gradient
    int64_t sample_step, channel_step
    Stream pixels
    char* partials  # (chunks, groups, outputs, taps)
    int64_t chunks


cdef bint suits(const View* weight) noexcept:
    cdef int64_t groups = weight.layout.shape.sizes[0], outputs = weight.layout.shape.sizes[1]
    return outputs <= 4 and groups >= MIN_GROUPS and weight.layout.count > 0


cdef Scratch describe(Job* job, const View* images, const View* x, const View* weight, const Sliding* window):
    job.images = images.data
    job.sample_step, job.channel_step = images.layout.strides[0], images.layout.strides[1]
    job.pixels = pixel_stream(images)
    cdef Loops* loops = fitted_loops(x.dtype, weight.layout.shape.sizes[0], PANEL_BYTES)
    cdef int64_t lanes = loops.tile_columns
    return lay_out(&job.geometry, loops, x, &weight.layout.shape, &images.layout.shape, window, lanes, True, 1)


cdef inline char* plane_of(const Job* job, int64_t sample, int64_t channel) noexcept nogil:
    return job.images + (sample * job.sample_step + channel * job.channel_step) * job.geometry.loops.itemsize


cdef void convolve_images(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef const Job* job = <Job*>data
    cdef const Geometry* g = &job.geometry
    cdef Gathered block
    cdef int64_t unit, channel, pixel, width = g.loops.itemsize, across = ceil_div(g.groups, g.lanes)
    cdef char* weights = scratch + g.padded_bytes
    cdef char* bias = weights + panel_bytes(g.loops, g.taps, g.lanes)
    memset(scratch, 0, g.padded_bytes)
    block.depth_offsets, block.depth, block.columns, block.panels = g.tap_offsets, g.taps, g.lanes, weights
    block.c_step = g.lanes
    block.initial, block.initial_step = bias if job.bias else <char*>NULL, 0
    block.c = bias + panel_bytes(g.loops, 1, g.lanes)
    for unit in range(begin, end):
        group = unit % across * g.lanes
        groups = min(g.lanes, g.groups - group)
        block.image = padded_image(g, unit // across * g.groups + group, scratch)
        for channel in range(group * g.outputs, (group + 1) * g.outputs):
            pack_panels(g.loops, weights, job.weight + channel * g.taps * width, 1, g.outputs * g.taps, g.taps, groups)
            if job.bias:
                pack_panels(g.loops, bias, job.bias + channel * width, 0, g.outputs, 1, groups)
            plane = plane_of(job, unit // across, channel)
            for turn in range(ceil_div(g.pixels, PIXEL_BLOCK)):
                pixel = turn * PIXEL_BLOCK
                block.row_offsets = g.pixel_offsets + pixel
                block.rows = min(<int64_t>PIXEL_BLOCK, g.pixels - pixel)
                multiply_gathered(g, &block)
                write_pixels(g.loops, &job.pixels, plane, job.channel_step * g.outputs, pixel, &block, groups)


cdef int convolve(
    const View* out, const View* x, const View* weight, const View* bias, const Sliding* window
) except -1:
    """The weight is dense."""
    cdef Job job
    cdef Geometry* g = &job.geometry
    _tables = describe(&job, out, x, weight, window)
    job.weight = weight.data
    job.bias = <char*>NULL if bias == NULL else bias.data
    cdef int64_t scratch = g.padded_bytes + panel_bytes(g.loops, g.taps + 1 + PIXEL_BLOCK, g.lanes) + 128
    return parallel(convolve_images, &job, g.batch * ceil_div(g.groups, g.lanes), cost_of(g) / 4, scratch)


cdef void correlate_chunks(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef const Job* job = <Job*>data
    cdef const Geometry* g = &job.geometry
    cdef Gathered block
    cdef int64_t unit, sample, output, pixel, width = g.loops.itemsize, across = ceil_div(g.groups, g.lanes)
    cdef int64_t sums = g.outputs * g.taps
    cdef char* grads = scratch + g.padded_bytes
    cdef char* totals = grads + panel_bytes(g.loops, CHAIN, g.lanes)
    memset(scratch, 0, g.padded_bytes)
    block.row_offsets, block.rows, block.panels = g.tap_offsets, g.taps, grads
    block.columns = block.c_step = block.initial_step = g.lanes
    for unit in range(begin, end):
        chunk, group = unit // across, unit % across * g.lanes
        groups = min(g.lanes, g.groups - group)
        memset(totals, 0, sums * g.lanes * width)
        for sample in range(chunk * g.batch // job.chunks, (chunk + 1) * g.batch // job.chunks):
            block.image = padded_image(g, sample * g.groups + group, scratch)
            for output in range(g.outputs):
                block.initial = block.c = totals + output * g.taps * g.lanes * width
                plane = plane_of(job, sample, group * g.outputs + output)
                for turn in range(ceil_div(g.pixels, CHAIN)):
                    pixel = turn * CHAIN
                    block.depth_offsets = g.pixel_offsets + pixel
                    block.depth = min(<int64_t>CHAIN, g.pixels - pixel)
                    pack_panels(g.loops, grads, plane + pixel * width, 1, g.outputs * g.pixels, block.depth, groups)
                    multiply_gathered(g, &block)
        g.loops.copy_matrix(
            job.partials + (chunk * g.groups + group) * sums * width, sums, 1, totals, 1, g.lanes, groups, sums
        )


cdef int weight_gradient(const View* out, const View* x, const View* grad, const Sliding* window) except -1:
    cdef Job job
    cdef Geometry* g = &job.geometry
    _tables = describe(&job, grad, x, out, window)
    job.chunks = min(g.batch, <int64_t>MAX_CHUNKS)
    cdef Scratch memory = new_scratch(job.chunks * out.layout.count * g.loops.itemsize)
    cdef int64_t scratch = g.padded_bytes + panel_bytes(g.loops, CHAIN + g.outputs * g.taps, g.lanes)
    cdef View partials = out[0]
    partials.data = job.partials = memory.data
    parallel(correlate_chunks, &job, job.chunks * ceil_div(g.groups, g.lanes), cost_of(g) / 4, scratch)
    partials.layout.shape = matrix_shape(job.chunks, out.layout.count)
    set_dense(&partials.layout, &partials.layout.shape)
    return cpu.reduce(SUM, out, &partials, 1, 1, False)
