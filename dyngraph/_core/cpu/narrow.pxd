from ..backend cimport Sliding, View


cdef bint suits(const View* out, const View* weight, const Sliding* window) noexcept
cdef int convolve(const View* out, const View* x, const View* weight, const View* bias, const Sliding* window) except -1
