from libc.stdint cimport int64_t

from ..backend cimport Sliding, View
from ..layout cimport Shape
from ..streams cimport Stream
from .loops cimport Loops
from .memory cimport Scratch

cdef enum:
    PIXEL_BLOCK = 96  # a multiple of every tile's height


cdef struct Geometry:
    Loops* loops
    const char* x
    int64_t batch, groups, inputs, outputs  # channels count within a group
    int64_t lanes  # how many groups are interleaved, element by element, in a padded image
    int64_t stack  # how many samples the pixels' offsets cover, one padded image after another
    int64_t size[3]
    int64_t padded[3]
    int64_t padding[3]
    int64_t padded_bytes  # of that image; 0 if it is read where it lies
    int64_t pixels, taps
    const int64_t* pixel_offsets
    const int64_t* tap_offsets


# c = initial + a b, where a's rows and depth are lists of offsets into an image, and b lies in panels.
cdef struct Gathered:
    const char* image
    const int64_t* row_offsets
    const int64_t* depth_offsets
    int64_t rows, depth, columns
    const char* panels
    char* c  # its rows are padded to whole vectors
    int64_t c_step
    const char* initial
    int64_t initial_step


cdef Scratch lay_out(
    Geometry* g, Loops* loops, const View* x, const Shape* weight, const Shape* result, const Sliding* window,
    int64_t lanes, bint copies, int64_t stack,
)
cdef const char* padded_image(const Geometry* g, int64_t image, char* buffer) noexcept nogil
cdef void multiply_gathered(const Geometry* g, const Gathered* job) noexcept nogil
cdef Stream pixel_stream(const View* out) noexcept
cdef void write_pixels(
    Loops* loops, const Stream* pixels, char* plane, int64_t channel_step, int64_t first, const Gathered* block,
    int64_t channels,
) noexcept nogil


cdef inline double cost_of(const Geometry* g) noexcept:
    return (g.outputs + 8.0) * (g.taps + 16.0) * g.pixels * g.batch * g.groups * g.loops.itemsize / 160


cdef inline int64_t padded_size(const Sliding* window, int axis, int64_t outputs) noexcept nogil:
    """How far so many windows reach along an axis."""
    return (outputs - 1) * window.stride[axis] + (window.size[axis] - 1) * window.dilation[axis] + 1
