"""3x3 convolution in float32 by Winograd's F(4x4, 3x3): 36 matrix products, with a quarter of the multiplications.

A tile is 4x4 output pixels, and a band is one row of an image's tiles. The input is transformed a slab of bands at a
time, and then meets one panel of output channels after another. Where there are enough bands, each thread has a run of
its own, so that no slab travels between cores; otherwise the threads share each slab.
"""

from libc.stdint cimport int64_t
from libc.string cimport memset

from ..dtypes cimport FLOAT32
from ..layout cimport ceil_div, round_up
from .loops cimport Loops, Transform, fitted_loops
from .memory cimport Scratch, new_scratch
from .products cimport Matrix, Panels, multiply_packed, pack_panels
from .threads cimport Task, parallel, threads_for

from ..tables.formulas import ROWS

cdef int ADD_KERNEL = ROWS["add"].kernel
# Its rounding errors reach across a tile, so a result depends on pixels outside its window.
cdef bint enabled = False

cdef enum Kind:
    IMAGE, FILTER, OUTPUT, OUTPUT_GRADIENT, FILTER_GRADIENT

cdef enum:
    MIN_CHANNELS = 16
    PANEL_BYTES = 128  # 36 panels of filters have to stay in the cache
    SLAB_TILES = 256  # The weight's gradient is summed slab by slab, so changing this changes results.
    MAX_RUNS = 8  # So does this.
    BLOCK_TILES = 48  # that go through the products together
    BLOCK_INPUTS = 48  # channels whose filters are transformed together
    SKEW = 16  # elements between arrays, which would otherwise compete for the same sets of the cache


cdef struct Job:
    Loops* loops
    const float* x
    float* output  # or its gradient
    int64_t inputs, outputs, height, width, output_height, output_width, top, left
    int64_t across, down  # tiles
    int64_t lanes  # output channels in a panel

    int64_t all_bands, runs, run  # A run is consecutive bands; the weight's gradient has a total for each.
    Task multiply  # does the `blocks` of a slab's products
    int64_t work_floats  # of scratch, for that and for the transforms

    int64_t first_band, bands, block_bands  # of the slab
    bint opens_run
    float* slab  # (36, tiles, inputs)
    int64_t tile_step, slab_step

    const float* weight
    int64_t output_step, input_step, tap_step
    const float* bias
    float* totals  # of the weight's gradient: (runs, panels, inputs, 9, lanes)
    bint* finite


def set_winograd_enabled(mode):
    """Let 3x3 convolutions on the CPU use Winograd's method, in all threads: faster, but less exact."""
    global enabled
    if not isinstance(mode, bool):
        raise TypeError(f"set_winograd_enabled: expected True or False, got {mode!r}")
    enabled = mode


def is_winograd_enabled():
    """Whether 3x3 convolutions on the CPU may use Winograd's method. At first they may not."""
    return enabled


cdef bint suits(const View* output, const View* weight, const Sliding* window) noexcept:
    cdef const int64_t* sizes = &weight.layout.shape.sizes[0]
    cdef int64_t height = output.layout.shape.sizes[3], width = output.layout.shape.sizes[4]
    for axis in range(3):
        if window.stride[axis] != 1 or window.dilation[axis] != 1 or window.size[axis] != (3 if axis else 1):
            return False
    return (
        enabled and output.dtype == FLOAT32 and output.layout.contiguous
        and output.layout.shape.sizes[2] == 1 and window.padding[0] == 0
        and 0 <= window.padding[1] <= 2 and 0 <= window.padding[2] <= 2
        and sizes[0] == 1 and min(sizes[1], sizes[2]) >= MIN_CHANNELS
        and weight.layout.strides[4] == 3 * weight.layout.strides[5]
        and round_up(height, 4) * round_up(width, 4) <= 2 * height * width
    )


cdef void describe(Job* job, const View* output, const View* x, const Sliding* window) noexcept:
    job.loops = fitted_loops(FLOAT32, output.layout.shape.sizes[1], PANEL_BYTES)
    job.x, job.output = <float*>x.data, <float*>output.data
    job.inputs, job.outputs = x.layout.shape.sizes[1], output.layout.shape.sizes[1]
    job.height, job.width = x.layout.shape.sizes[3], x.layout.shape.sizes[4]
    job.output_height, job.output_width = output.layout.shape.sizes[3], output.layout.shape.sizes[4]
    job.top, job.left = window.padding[1], window.padding[2]
    job.down, job.across = ceil_div(job.output_height, 4), ceil_div(job.output_width, 4)
    job.lanes = job.loops.tile_columns
    job.all_bands = x.layout.shape.sizes[0] * job.down
    job.block_bands = max(1, BLOCK_TILES // job.across)
    job.tile_step = round_up(job.inputs, SKEW) | SKEW
    job.slab_step = slab_bands(job) * job.across * job.tile_step | SKEW
    job.totals = NULL


cdef inline int64_t slab_bands(const Job* job) noexcept nogil:
    return min(job.all_bands, max(1, SLAB_TILES // job.across))


cdef inline void aim(
    Transform* transform, int side, float* pixels, int64_t rows, int64_t columns, int64_t step, int64_t top,
    int64_t left, float* outside,
) noexcept nogil:
    """Point at a square of (rows, columns) pixels that lie `step` apart, and repeat it while it is wholly inside."""
    cdef int64_t row, column
    cdef bint inside
    cdef char** point = &transform.points[0]
    transform.repeats, transform.points_step = 1, 4 * step
    if 0 <= top <= rows - side and 0 <= left <= columns - side:
        transform.repeats += (columns - side - left) // 4
    for row in range(top, top + side):
        for column in range(left, left + side):
            inside = 0 <= row < rows and 0 <= column < columns
            point[0] = <char*>(pixels + (row * columns + column) * step if inside else outside)
            point += 1


cdef inline Transform new_transform(int64_t lanes, int64_t step, int64_t coefficients_step) noexcept nogil:
    cdef Transform transform
    transform.lanes, transform.step, transform.coefficients_step = lanes, step, coefficients_step
    transform.bias = NULL
    return transform


cdef void transform_input(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef const Job* job = <Job*>data
    cdef Transform transform = new_transform(job.inputs, job.slab_step, job.tile_step)
    cdef float* zeros = <float*>scratch
    cdef float* pixels = zeros + job.tile_step
    cdef int64_t band, tile, plane = job.height * job.width
    memset(scratch, 0, 4 * job.tile_step * (1 + 6 * job.width if job.inputs % SKEW else 1))
    for band in range(begin, end):
        sample = (job.first_band + band) // job.down
        top = (job.first_band + band) % job.down * 4 - job.top
        first = max(top, 0)
        rows = max(min(top + 6, job.height) - first, 0)
        job.loops.copy_matrix(
            <char*>pixels, job.tile_step, 1, <char*>(job.x + sample * job.inputs * plane + first * job.width), 1, plane,
            rows * job.width, job.inputs,
        )
        tile = 0
        while tile < job.across:
            aim(&transform, 6, pixels, rows, job.width, job.tile_step, top - first, 4 * tile - job.left, zeros)
            transform.coefficients = <char*>(job.slab + (band * job.across + tile) * job.tile_step)
            job.loops.transform[<int>IMAGE](&transform)
            tile += transform.repeats


cdef bint move_band(
    const Job* job, int64_t band, int64_t channel, float* coefficients, int64_t step, float* pixels, const float* bias,
    Kind kind,
) noexcept nogil:
    """Write one panel of a band's OUTPUT, or read its OUTPUT_GRADIENT. Says whether what was written is finite."""
    cdef Transform transform = new_transform(job.lanes, step, job.lanes)
    cdef int64_t tile = 0, plane = job.output_height * job.output_width
    cdef int64_t channels = min(job.lanes, job.outputs - channel)
    cdef int64_t sample = (job.first_band + band) // job.down, top = (job.first_band + band) % job.down * 4
    cdef int64_t rows = min(4, job.output_height - top), count = rows * job.output_width
    cdef char* output = <char*>(job.output + (sample * job.outputs + channel) * plane + top * job.output_width)
    cdef float* outside = pixels + 4 * job.output_width * job.lanes
    transform.bias = <char*>bias
    if kind == OUTPUT_GRADIENT:
        pack_panels(job.loops, <char*>pixels, output, 1, plane, count, channels)
        memset(outside, 0, 4 * job.lanes)
    while tile < job.across:
        aim(&transform, 4, pixels, rows, job.output_width, job.lanes, 0, 4 * tile, outside)
        transform.coefficients = <char*>(coefficients + tile * job.lanes)
        job.loops.transform[<int>kind](&transform)
        tile += transform.repeats
    if kind == OUTPUT:
        job.loops.copy_matrix(output, plane, 1, <char*>pixels, 1, job.lanes, channels, count)
    return kind != OUTPUT or job.loops.all_finite(<char*>pixels, count * job.lanes)


cdef void move_filters(
    const Job* job, float* filters, int64_t input_step, int64_t tap_step, float* coefficients, int64_t step,
    int64_t inputs, Kind kind,
) noexcept nogil:
    cdef Transform transform = new_transform(job.lanes, step, job.lanes)
    cdef int tap
    for tap in range(9):
        transform.points[tap] = <char*>(filters + tap * tap_step)
    transform.coefficients = <char*>coefficients
    transform.repeats, transform.points_step = inputs, input_step
    job.loops.transform[<int>kind](&transform)


cdef void transform_weights(
    const Job* job, int64_t channel, float* coefficients, int64_t step, float* filters
) noexcept nogil:
    """One panel, as (36, inputs, lanes)."""
    cdef int64_t first, index, channels = min(job.lanes, job.outputs - channel), size = 9 * job.lanes
    # The input's gradient comes with the taps reversed, and the two channel dimensions swapped.
    cdef int64_t last = 8 if job.tap_step < 0 else 0, tap_step = max(job.tap_step, -job.tap_step)
    for block in range(ceil_div(job.inputs, BLOCK_INPUTS)):
        first = block * BLOCK_INPUTS
        inputs = min(<int64_t>BLOCK_INPUTS, job.inputs - first)
        source = job.weight + channel * job.output_step + first * job.input_step + last * job.tap_step
        run = inputs if job.input_step == 9 * tap_step else 1
        for index in range(inputs // run):
            pack_panels(
                job.loops, <char*>(filters + index * size), <char*>(source + index * job.input_step),
                tap_step, job.output_step, 9 * run, channels,
            )
        move_filters(
            job, filters + last * job.lanes, size, -job.lanes if last else job.lanes, coefficients + first * job.lanes,
            step, inputs, FILTER,
        )


cdef inline int64_t pixel_floats(const Job* job) noexcept nogil:
    """Room for a band's pixels, or for a block of filters."""
    return max(4 * job.output_width + 1, 9 * BLOCK_INPUTS) * job.lanes


cdef inline int64_t step_for(const Job* job, int64_t rows) noexcept nogil:
    """From one of 36 (rows, lanes) matrices to the next."""
    return round_up(rows * job.lanes, SKEW) | SKEW


cdef void convolve_blocks(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef Job* job = <Job*>data
    cdef int64_t unit, index, band, blocks = ceil_div(job.bands, job.block_bands)
    cdef int64_t weight_step = step_for(job, job.inputs), product_step = step_for(job, job.block_bands * job.across)
    cdef float* weights = <float*>scratch
    cdef float* products = weights + 36 * weight_step
    cdef float* pixels = products + 36 * product_step
    cdef float* bias = pixels + pixel_floats(job) if job.bias else <float*>NULL
    for unit in range(begin, end):
        channel, first = unit // blocks * job.lanes, unit % blocks * job.block_bands
        bands = min(job.block_bands, job.bands - first)
        if unit == begin or first == 0:
            transform_weights(job, channel, weights, weight_step, pixels)
            if job.bias:
                channels = min(job.lanes, job.outputs - channel)
                pack_panels(job.loops, <char*>bias, <char*>(job.bias + channel), 0, 1, 1, channels)
        block = job.slab + first * job.across * job.tile_step
        for index in range(36):
            multiply_packed(
                job.loops, Matrix(<char*>(products + index * product_step), job.lanes, 1),
                Matrix(<char*>(block + index * job.slab_step), job.tile_step, 1),
                Panels(<char*>(weights + index * weight_step), job.inputs),
                bands * job.across, job.inputs, job.lanes, False,
            )
        for band in range(bands):
            tiles = products + band * job.across * job.lanes
            if not move_band(job, first + band, channel, tiles, product_step, pixels, bias, OUTPUT):
                job.finite[0] = False


cdef inline int64_t total_floats(const Job* job) noexcept nogil:
    return round_up(job.outputs, job.lanes) * 9 * job.inputs


cdef inline double cost_of(const Job* job, int64_t bands) noexcept nogil:
    return 0.8 * (bands * job.across + 8) * job.inputs * job.outputs


cdef int64_t next_slab(Job* job) noexcept nogil:
    """Move on within a run, which begins with no bands. Returns the number of units of its products; 0 at the end."""
    cdef int64_t left
    job.opens_run = job.bands == 0
    job.first_band = job.run * job.all_bands // job.runs if job.opens_run else job.first_band + job.bands
    left = (job.run + 1) * job.all_bands // job.runs - job.first_band
    job.bands = ceil_div(left, ceil_div(left, slab_bands(job))) if left else 0
    if job.totals == NULL or left == 0:
        return ceil_div(job.outputs, job.lanes) * ceil_div(job.bands, job.block_bands)
    return ceil_div(job.outputs, job.lanes) * ceil_div(job.inputs, BLOCK_INPUTS)


cdef void run_apart(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef Job job = (<Job*>data)[0]
    cdef char* work = scratch + 4 * 36 * job.slab_step
    cdef int64_t run
    job.slab, job.bands = <float*>scratch, 0
    for run in range(begin, end):
        job.run = run
        units = next_slab(&job)
        while units:
            transform_input(&job, 0, job.bands, work)
            job.multiply(&job, 0, units, work)
            units = next_slab(&job)


cdef int run_all(Job* job) except -1:
    cdef int64_t threads = threads_for(cost_of(job, job.all_bands)), slab_bytes = 4 * 36 * job.slab_step
    cdef int64_t work_bytes = 4 * max(job.work_floats, job.tile_step * (1 + 6 * job.width))
    if job.runs % threads == 0:
        return parallel(run_apart, job, job.runs, cost_of(job, job.all_bands), slab_bytes + work_bytes)
    cdef Scratch slab = new_scratch(slab_bytes)
    job.slab, job.bands = <float*>slab.data, 0
    for run in range(job.runs):
        job.run = run
        units = next_slab(job)
        while units:
            parallel(transform_input, job, job.bands, 10.0 * job.bands * job.across * job.inputs, work_bytes)
            parallel(job.multiply, job, units, cost_of(job, job.bands), work_bytes)
            units = next_slab(job)
    return 0


cdef bint convolve(
    const View* out, const View* x, const View* weight, const View* bias, const Sliding* window
) except -1:
    cdef Job job
    cdef bint finite = True
    describe(&job, out, x, window)
    job.weight = <float*>weight.data
    job.output_step, job.input_step = weight.layout.strides[1], weight.layout.strides[2]
    job.tap_step = weight.layout.strides[5]
    job.bias = <float*>NULL if bias == NULL else <float*>bias.data
    job.multiply, job.finite = convolve_blocks, &finite
    job.work_floats = 36 * (step_for(&job, job.inputs) + step_for(&job, job.block_bands * job.across))
    job.work_floats += pixel_floats(&job) + job.lanes
    job.runs = threads_for(cost_of(&job, job.all_bands))
    if job.all_bands < 2 * job.runs * job.block_bands:
        job.runs = 1
    run_all(&job)
    return finite


cdef void correlate_blocks(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef const Job* job = <Job*>data
    cdef int64_t unit, index, band, blocks = ceil_div(job.inputs, BLOCK_INPUTS), tiles = job.bands * job.across
    cdef int64_t grad_step = step_for(job, tiles), product_step = step_for(job, BLOCK_INPUTS)
    cdef float* grads = <float*>scratch
    cdef float* products = grads + 36 * grad_step
    cdef float* pixels = products + 36 * product_step
    for unit in range(begin, end):
        channel, first = unit // blocks * job.lanes, unit % blocks * BLOCK_INPUTS
        inputs = min(<int64_t>BLOCK_INPUTS, job.inputs - first)
        for band in range(job.bands if unit == begin or first == 0 else 0):
            row = grads + band * job.across * job.lanes
            move_band(job, band, channel, row, grad_step, pixels, NULL, OUTPUT_GRADIENT)
        for index in range(36):
            multiply_packed(
                job.loops, Matrix(<char*>(products + index * product_step), job.lanes, 1),
                Matrix(<char*>(job.slab + index * job.slab_step + first), 1, job.tile_step),
                Panels(<char*>(grads + index * grad_step), tiles), inputs, tiles, job.lanes, False,
            )
        totals = job.totals + job.run * total_floats(job) + 9 * (channel * job.inputs + first * job.lanes)
        if job.opens_run:
            memset(totals, 0, 4 * 9 * inputs * job.lanes)
        move_filters(job, totals, 9 * job.lanes, job.lanes, products, product_step, inputs, FILTER_GRADIENT)


cdef void write_filters(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef Job* job = <Job*>data
    cdef int64_t panel, run, taps = 9 * job.inputs
    cdef const char* blocks[2]
    for panel in range(begin, end):
        first = panel * job.lanes * taps
        blocks[0] = <char*>(job.totals + first)
        for run in range(1, job.runs):
            blocks[1] = <char*>(job.totals + run * total_floats(job) + first)
            job.loops.map[ADD_KERNEL](<char*>blocks[0], blocks, NULL, job.lanes * taps)
        job.loops.copy_matrix(
            <char*>(job.weight + first), taps, 1, <char*>(job.totals + first), 1, job.lanes,
            min(job.lanes, job.outputs - panel * job.lanes), taps,
        )
        if not job.loops.all_finite(<char*>(job.totals + first), job.lanes * taps):
            job.finite[0] = False


cdef bint weight_gradient(const View* out, const View* x, const View* grad, const Sliding* window) except -1:
    cdef Job job
    cdef bint finite = True
    describe(&job, grad, x, window)
    job.multiply, job.finite = correlate_blocks, &finite
    job.work_floats = 36 * (step_for(&job, slab_bands(&job) * job.across) + step_for(&job, BLOCK_INPUTS))
    job.work_floats += pixel_floats(&job)
    # A run has to pay for a total of its own.
    cdef int64_t affordable = min(job.all_bands, job.all_bands * job.across // max(job.inputs, 2 * BLOCK_TILES))
    job.runs = 1
    while 2 * job.runs <= min(affordable, <int64_t>MAX_RUNS):
        job.runs *= 2
    cdef Scratch totals = new_scratch(4 * job.runs * total_floats(&job))
    job.totals, job.weight = <float*>totals.data, <float*>out.data
    run_all(&job)
    parallel(write_filters, &job, ceil_div(job.outputs, job.lanes), 0.4 * job.runs * out.layout.count, 0)
    return finite
