from libc.stdint cimport int64_t


cdef char* take(int64_t size) except NULL
cdef void give_back(char* data, int64_t size) noexcept


# Memory that lives as long as the object, for a kernel's temporary arrays.
cdef class Scratch:
    cdef char* data
    cdef int64_t size


cdef Scratch new_scratch(int64_t size)
