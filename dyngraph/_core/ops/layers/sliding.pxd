from libc.stdint cimport int64_t

from ...backend cimport Sliding, View
from ...tensor cimport Tensor


cdef int parse_axes(str op, str name, object value, int rank, int64_t lowest, int64_t* axes) except -1
cdef int check_images(str op, Tensor input, int rank) except -1
cdef View on_three_axes(const View* view, int rank) noexcept


cdef inline int64_t reach(const Sliding* window, int axis) noexcept:
    """How many elements a dilated window spans."""
    return (window.size[axis] - 1) * window.dilation[axis] + 1
