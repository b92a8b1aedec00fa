from ..backend cimport Sliding, View


cdef bint suits(const View* weight) noexcept
cdef int convolve(const View* out, const View* x, const View* weight, const View* bias, const Sliding* window) except -1
cdef int weight_gradient(const View* out, const View* x, const View* grad, const Sliding* window) except -1
