from ..backend cimport Sliding, View


cdef bint suits(const View* output, const View* weight, const Sliding* window) noexcept

# Both say whether their result is finite. If not, it is useless: a NaN spreads to pixels that do not depend on it.
cdef bint convolve(
    const View* out, const View* x, const View* weight, const View* bias, const Sliding* window
) except -1
cdef bint weight_gradient(const View* out, const View* x, const View* grad, const Sliding* window) except -1
