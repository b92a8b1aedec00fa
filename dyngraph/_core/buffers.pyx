"""Unrecorded work on a tensor's memory, and the checks that every in-place write shares."""

from cpython.ref cimport PyObject
from libc.stdint cimport int64_t
from libc.stdlib cimport llabs
from libcpp cimport bool as cpp_bool
from libcpp.vector cimport vector

from .backend cimport Map, cpu, meta, read
from .batches cimport differs
from .dtypes cimport FLOAT64, INT64, Scalar, compute_dtype, is_complex, is_float, itemsize, real_scalar
from .layout cimport as_tuple, extent, same_shape, vector_shape
from .tensor cimport borrow_storage, grad_mode, new_tensor

from .tables.formulas import ROWS
from .tensor import open_journals

cdef int ADD_KERNEL = ROWS["add"].kernel, COMPLEX_ADD_KERNEL = ROWS["complex_add"].kernel
# Keeps alive the names that `Storage.changed_by` points to.
cdef dict writers = {}
cdef list journals = open_journals


cdef Tensor tensor_on(const View* view):
    """A tensor that must not outlive the kernel call whose view this is."""
    cdef Tensor tensor = Tensor.__new__(Tensor)
    low, high = extent(&view.layout)
    size = itemsize(view.dtype)
    tensor.storage = borrow_storage(view.data + low * size, (high - low) * size, view.backend, Tensor)
    tensor.view = view[0]
    return tensor


cdef Tensor filled(const Shape* shape, int dtype, Backend* backend, double value):
    cdef Tensor result = new_tensor(shape, dtype, backend)
    cdef Scalar scalar = real_scalar(value)
    backend.fill(&result.view, &scalar)
    return result


cdef Tensor copied(Tensor source, int dtype):
    cdef Tensor result = new_tensor(&source.view.layout.shape, dtype, source.view.backend)
    source.view.backend.copy(&result.view, &source.view)
    return result


cdef int copy_into(Tensor target, Tensor source, bint non_blocking) except -1:
    """Copy from any device, broadcasting and casting."""
    cdef Backend* backend = target.view.backend
    if backend == source.view.backend:
        return backend.copy(&target.view, &source.view)
    if target.view.layout.count == 0 or backend == &meta:
        return 0
    if source.view.backend == &meta:
        read("copy", &source.view, False)
    cdef bint is_number = source.view.layout.count == 1 and not is_complex(source.view.dtype)
    if source.view.backend == &cpu and is_number and not differs(&source.view):
        return fill_from_host(target, source)
    cdef Tensor staged = dense(source, target.view.dtype), landing = target
    if not target.view.layout.contiguous or target.view.layout.count != staged.view.layout.count:
        landing = new_tensor(&staged.view.layout.shape, staged.view.dtype, backend)
    cdef Tensor host = landing if backend == &cpu else staged
    cdef Backend* carrier = staged.view.backend if backend == &cpu else backend
    carrier.transfer(&landing.view, &staged.view, host.storage if is_pinned(host) else None, non_blocking)
    return 0 if landing is target else backend.copy(&target.view, &landing.view)


cdef int fill_from_host(Tensor target, Tensor element) except -1:
    """One element is passed as a kernel's argument, so the device is not waited for."""
    cdef Scalar scalar = real_scalar(0)
    scalar.dtype = FLOAT64 if is_float(element.view.dtype) else INT64
    cdef Tensor wide = copied(element, scalar.dtype)
    if scalar.dtype == FLOAT64:
        scalar.real = (<double*>read("copy", &wide.view, False))[0]
    else:
        scalar.whole = (<int64_t*>read("copy", &wide.view, False))[0]
    return target.view.backend.fill(&target.view, &scalar)


cdef Tensor moved(Tensor source, int dtype, Backend* backend, bint non_blocking):
    cdef Tensor result = new_tensor(&source.view.layout.shape, dtype, backend)
    copy_into(result, source, non_blocking)
    return result


cdef int add_into(const View* out, const View* a, const View* b) except -1:
    cdef Map job
    job.kernel = COMPLEX_ADD_KERNEL if is_complex(out.dtype) else ADD_KERNEL
    job.dtype = compute_dtype(out.dtype)
    job.predicate = False
    job.count = 2
    job.out = out
    job.inputs[0] = a
    job.inputs[1] = b
    return out.backend.map(&job)


cdef bint surely_finite(const View* view) except -1:
    """For a back end with `all_finite`."""
    cdef Tensor copy
    low, high = extent(&view.layout)
    if high - low != view.layout.count or view.dtype != compute_dtype(view.dtype):
        copy = new_tensor(&view.layout.shape, compute_dtype(view.dtype), view.backend)
        view.backend.copy(&copy.view, view)
        return surely_finite(&copy.view)
    cdef View memory = reshaped(view, vector_shape(high - low))
    memory.data += low * itemsize(memory.dtype)
    return memory.backend.all_finite(&memory)


cdef int overlapping_dim(const Layout* layout) noexcept:
    """-1 if no two elements share an address, since each stride is beyond the reach of the shorter ones.

    Else the smallest of the dimensions that are involved.
    """
    cdef int64_t reach, stride, other
    cdef int d, e, smallest
    if layout.contiguous:
        return -1
    for d in range(layout.shape.ndim):
        stride = llabs(layout.strides[d])
        reach = 0
        smallest = d
        for e in range(layout.shape.ndim):
            other = llabs(layout.strides[e])
            if (other < stride or (other == stride and e < d)) and layout.shape.sizes[e] > 1:
                reach += other * (layout.shape.sizes[e] - 1)
                smallest = e if layout.shape.sizes[e] < layout.shape.sizes[smallest] else smallest
        if layout.shape.sizes[d] > 1 and stride <= reach:
            return smallest
    return -1


cdef bint repeats_an_address(const Layout* layout) except -1:
    """The exact test, for strides that interleave."""
    low, high = extent(layout)
    if layout.count > high - low:
        return True
    cdef vector[cpp_bool] taken = vector[cpp_bool](high - low)
    cdef int64_t element, rest, offset
    for element in range(layout.count):
        rest, offset = element, -low
        for d in range(layout.shape.ndim):
            offset += rest % layout.shape.sizes[d] * layout.strides[d]
            rest //= layout.shape.sizes[d]
        if taken[offset]:
            return True
        taken[offset] = True
    return False


cdef inline bint has_history(Tensor tensor) noexcept:
    """Unlike `on_tape`, this refreshes no view."""
    return tensor is not None and tensor.tracked and not tensor.node.forward_only


cdef int check_writable(str op, Tensor target) except -1:
    """Every write begins here."""
    if target.storage.read_only:
        raise RuntimeError(f"{op}: the tensor's memory is read-only; clone it first")
    if overlapping_dim(&target.view.layout) >= 0 and repeats_an_address(&target.view.layout):
        raise RuntimeError(
            f"{op}: elements of the tensor overlap in memory (shape {as_tuple(&target.view.layout.shape)}, "
            f"strides {target.stride()}); clone it first"
        )
    if target.unrecorded_view and has_history(target) and has_history(target.base) and grad_mode():
        raise RuntimeError(
            f"{op}: a view of an input or of another output, which a Function returned, cannot be changed in place; "
            "clone it first"
        )
    if journals:
        for journal in tuple(journals):
            journal.note_write(target)
    return 0


cdef bint coincide(const View* a, const View* b) noexcept:
    cdef int d
    if a.data != b.data or a.dtype != b.dtype or not same_shape(&a.layout.shape, &b.layout.shape):
        return False
    for d in range(a.layout.shape.ndim):
        if a.layout.strides[d] != b.layout.strides[d]:
            return False
    return True


cdef Tensor apart_from(Tensor source, Tensor target):
    """The source or, if an elementwise write to the target could change it before it is read, a copy."""
    cdef const View* a = &source.view
    cdef const View* b = &target.view
    a_low, a_high = extent(&a.layout)
    b_low, b_high = extent(&b.layout)
    cdef bint overlap = (
        a.data + a_low * itemsize(a.dtype) < b.data + b_high * itemsize(b.dtype)
        and b.data + b_low * itemsize(b.dtype) < a.data + a_high * itemsize(a.dtype)
    )
    return copied(source, a.dtype) if overlap and not coincide(a, b) else source


cdef void mark_changed(str op, Tensor target) noexcept:
    target.storage.version += 1
    if target.storage.changed_by != <PyObject*>op:
        op = writers.setdefault(op, op)
        target.storage.changed_by = <PyObject*>op
