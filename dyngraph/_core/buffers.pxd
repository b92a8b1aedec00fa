from .backend cimport Backend, View
from .dtypes cimport compute_dtype, is_float
from .layout cimport Layout, Shape, product, set_dense
from .tensor cimport Tensor


cdef Tensor tensor_on(const View* view)
cdef Tensor filled(const Shape* shape, int dtype, Backend* backend, double value)
cdef Tensor copied(Tensor source, int dtype)
cdef int copy_into(Tensor target, Tensor source, bint non_blocking) except -1
cdef Tensor moved(Tensor source, int dtype, Backend* backend, bint non_blocking)
cdef int add_into(const View* out, const View* a, const View* b) except -1
cdef bint surely_finite(const View* view) except -1
cdef int overlapping_dim(const Layout* layout) noexcept
cdef int check_writable(str op, Tensor target) except -1
cdef bint coincide(const View* a, const View* b) noexcept
cdef Tensor apart_from(Tensor source, Tensor target)
cdef void mark_changed(str op, Tensor target) noexcept


cdef inline bint is_pinned(Tensor tensor) except -1:
    return tensor.storage.owner is not None and getattr(tensor.storage.owner, "pinned", False) is True


cdef inline int kernel_dtype(Tensor operand) noexcept:
    """The dtype in which the kernels of products and of layers take an operand."""
    cdef int dtype = operand.view.dtype
    return dtype if operand.view.backend.multiplies_halves and is_float(dtype) else compute_dtype(dtype)


cdef inline Tensor dense(Tensor source, int dtype):
    """The tensor itself if it is None, or contiguous and of that dtype; else such a copy."""
    if source is None or (source.view.layout.contiguous and source.view.dtype == dtype):
        return source
    return copied(source, dtype)


cdef inline Tensor converted(Tensor source, int dtype):
    """The tensor itself if it has that dtype; else such a copy."""
    return source if source.view.dtype == dtype else copied(source, dtype)


cdef inline View reshaped(const View* view, Shape shape) noexcept:
    """A contiguous view under another shape."""
    cdef View result = view[0]
    set_dense(&result.layout, &shape)
    return result


cdef inline View around(Tensor tensor, int dim) noexcept:
    """A contiguous tensor as (before, dim, after)."""
    cdef const Shape* full = &tensor.view.layout.shape
    cdef Shape shape
    shape.ndim = 3
    shape.sizes[0] = product(full, 0, dim)
    shape.sizes[1] = full.sizes[dim]
    shape.sizes[2] = product(full, dim + 1, full.ndim)
    return reshaped(&tensor.view, shape)
