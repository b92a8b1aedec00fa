"""What convolution and pooling share: arguments given for each spatial axis, and images of one to three axes."""

from ...dtypes cimport is_float
from ...layout cimport append_dim, parse_int

# Small enough that no product of two overflows.
cdef int64_t LARGEST = 1 << 30


cdef int parse_axes(str op, str name, object value, int rank, int64_t lowest, int64_t* axes) except -1:
    """Read one integer, or one for each axis, into the last `rank` of three axes. The others get `lowest`."""
    values = tuple(value) if isinstance(value, (tuple, list)) else (value,)
    if len(values) not in (1, rank):
        raise RuntimeError(f"{op}: {name} must be one integer or {rank} of them, got {value}")
    for axis in range(3):
        axes[axis] = lowest if axis < 3 - rank else parse_int(op, name, values[(axis - 3 + rank) % len(values)])
        if not lowest <= axes[axis] <= LARGEST:
            raise RuntimeError(f"{op}: {name} must be from {lowest} to {LARGEST}, got {value}")
    return 0


cdef int check_images(str op, Tensor input, int rank) except -1:
    if not 1 <= input.view.layout.shape.ndim - rank <= 2:
        raise RuntimeError(
            f"{op}: expected a {rank + 1}-d input or a {rank + 2}-d batch, got shape {tuple(input.shape)}"
        )
    if not is_float(input.view.dtype):
        raise RuntimeError(f"{op}: expected a floating-point input, got {input.dtype.name}")
    for d in range(input.view.layout.shape.ndim - rank, input.view.layout.shape.ndim):
        if input.view.layout.shape.sizes[d] == 0:
            raise RuntimeError(f"{op}: an input of shape {tuple(input.shape)} has an empty spatial dimension")
    return 0


cdef View on_three_axes(const View* view, int rank) noexcept:
    """The view with axes of size 1 put before its last `rank` dimensions, to make three."""
    cdef View result = view[0]
    cdef int leading = view.layout.shape.ndim - rank
    result.layout.shape.ndim = leading
    for d in range(leading - (3 - rank), view.layout.shape.ndim):
        if d < leading:
            append_dim(&result.layout, 1, 1)
        else:
            append_dim(&result.layout, view.layout.shape.sizes[d], view.layout.strides[d])
    return result
