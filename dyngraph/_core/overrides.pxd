from cpython.ref cimport PyObject

from .upcalls cimport OVERRIDES, upward

cdef int note_class(object cls) except -1
cdef int set_tensor_class(object cls) except -1
cdef bint any_overrides(PyObject* const* values, Py_ssize_t count) noexcept
cdef bint discovers(object values) except -1
cdef object dispatch(object function, tuple args, dict kwargs)
cdef object offer(object function, object relevant, tuple args, dict kwargs)
cdef object call_natively(object function, object args, object kwargs)


cdef inline bint is_overridden(object a, object b=None, object c=None) noexcept:
    """Whether a call with these arguments belongs to a `__torch_function__`."""
    cdef PyObject* values[3]
    if not upward.interceptions & OVERRIDES:
        return False
    values[0], values[1], values[2] = <PyObject*>a, <PyObject*>b, <PyObject*>c
    return any_overrides(values, 3)
