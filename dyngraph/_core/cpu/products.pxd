from libc.stdint cimport int64_t

from .loops cimport Loops

cdef enum:
    # A product is summed in chains of this length, on every CPU. Changing it changes results.
    DEPTH_BLOCK = 256


cdef void pack_panels(
    Loops* loops, char* panels, const char* b, int64_t depth_step, int64_t column_step, int64_t depth, int64_t columns
) noexcept nogil
