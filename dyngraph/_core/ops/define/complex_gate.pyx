"""Keeps complex arguments from a function that was written for real ones."""

cimport cython
from cpython.complex cimport PyComplex_Check
from cpython.ref cimport PyObject

from ...dtypes cimport COMPLEX128, check_real, is_complex
from ...tensor cimport Tensor

cdef extern from "python_api.h":
    ctypedef object (*Vectorcall "vectorcallfunc")(PyObject*, PyObject* const*, size_t, PyObject*)
    object PyObject_Vectorcall(object callable, PyObject* const* args, size_t count, PyObject* names)
    object PyVectorcall_Call(object callable, tuple args, dict kwargs)
    Py_ssize_t PyVectorcall_NARGS(size_t count)
    void dg_use_vectorcall(object instance, Vectorcall* slot)


@cython.final
cdef class ComplexGate:
    """Calls `real` unless an argument is complex. Then it calls `complex` or, if that is None, refuses."""

    cdef Vectorcall vectorcall
    cdef str name
    cdef object real, complex

    def __cinit__(self, str name, real, complex):
        self.vectorcall, self.name, self.real, self.complex = call, name, real, complex

    def __call__(self, *args, **kwargs):
        return PyVectorcall_Call(self, args, kwargs)


cdef object call(PyObject* gate, PyObject* const* args, size_t count, PyObject* names):
    cdef Py_ssize_t index
    cdef int dtype
    for index in range(PyVectorcall_NARGS(count) + (0 if names == NULL else len(<tuple>names))):
        if isinstance(<object>args[index], Tensor):
            dtype = (<Tensor>args[index]).view.dtype
        elif type(<object>args[index]) is int or not PyComplex_Check(<object>args[index]):
            continue
        else:
            dtype = COMPLEX128
        if is_complex(dtype):
            if (<ComplexGate>gate).complex is None:
                check_real((<ComplexGate>gate).name, dtype)
            return PyObject_Vectorcall((<ComplexGate>gate).complex, args, count, names)
    return PyObject_Vectorcall((<ComplexGate>gate).real, args, count, names)


cdef ComplexGate probe = ComplexGate("", None, None)
dg_use_vectorcall(probe, &probe.vectorcall)
