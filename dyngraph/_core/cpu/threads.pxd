from libc.stdint cimport int64_t

# Does the units from `begin` to `end`. Results must not depend on how the units are shared out.
ctypedef void (*Task)(void* job, int64_t begin, int64_t end, char* scratch) noexcept nogil

cdef int threads_for(double cost) noexcept nogil
cdef int parallel(Task task, void* job, int64_t units, double cost, int64_t scratch_size) except -1
