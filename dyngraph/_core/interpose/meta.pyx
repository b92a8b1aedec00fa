"""The meta device, whose tensors have a shape and a dtype but no memory. Its kernels do nothing."""

from libc.stdint cimport int64_t

from ..backend cimport (
    Attention, Backend, Chained, Distribution, Draw, Map, Pooling, Recurrence, Reduction, Sliding, Span, Step, View,
    meta,
)
from ..dtypes cimport Scalar

include "table_idle.pxi"

# Addresses still tell which tensors overlap. No processor maps these, and they take years to run out and start again.
cdef size_t FIRST = 1ULL << 61, SPAN = 1ULL << 61
cdef size_t used = 0


cdef char* allocate(Backend* backend, int64_t size) except NULL:
    global used
    cdef size_t start = used
    used = (start + size // 64 * 64 + 64) % SPAN
    return <char*>(FIRST + start)


cdef void release(Backend* backend, char* data, int64_t size) noexcept:
    pass


cdef int64_t read(str op, const View* x, bint lasting) except -1:
    raise NotImplementedError(
        f"{op}: this needs the values of a tensor on the meta device, which has none; "
        "a module gets memory from to_empty() or load_state_dict(assign=True)"
    )


cdef int64_t list_true(const View* out, const View* mask) except -1:
    raise NotImplementedError("nonzero: the result's shape depends on values, and a tensor on the meta device has none")


cdef bint all_finite(const View* x) except -1:
    return True


meta.allocate, meta.release = allocate, release
meta.read, meta.list_true, meta.all_finite = read, list_true, all_finite
