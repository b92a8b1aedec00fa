"""Keeps the zeros of a gradient from meeting an infinity. A factor that is not finite is rare, so these look first."""

from ..backend cimport LEFT, Chained, View, cpu
from ..buffers cimport add_into, surely_finite, tensor_on
from ..tensor cimport Tensor, new_tensor


cdef int mend(const View* out, const View* grad, const View* factor, object repair) except -1:
    # A bad value shows in both, so the smaller is checked.
    if surely_finite(factor if factor.layout.count < out.layout.count else out):
        return 0
    cdef Tensor mended = repair(tensor_on(out), tensor_on(grad), tensor_on(factor))
    return cpu.copy(out, &mended.view)


cdef int add_product(const View* out, const View* a, const View* b, Chained chained, object repair) except -1:
    cdef const View* grad = a if chained == LEFT else b
    cdef const View* factor = b if chained == LEFT else a
    if surely_finite(factor):
        return cpu.multiply(out, a, b, NULL, True)
    cdef Tensor term = new_tensor(&out.layout.shape, out.dtype, &cpu)
    cpu.multiply(&term.view, a, b, NULL, False)
    mend(&term.view, grad, factor, repair)
    return add_into(out, out, &term.view)


cpu.mend = mend
cpu.add_product = add_product
