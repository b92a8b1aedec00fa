cimport cython
from cpython.ref cimport PyObject
from libc.stdint cimport int64_t
from libcpp.vector cimport vector

from ..backend cimport View


cdef struct Instruction:
    int op
    int source, target  # slots; an instruction that loads several values fills those after `target` too
    Py_ssize_t number
    PyObject* operand


# All that operations can tell of a tensor, but for its values and its address.
cdef struct Form:
    int flags
    bint has_gradient_guard
    int64_t offset  # in its storage; -1 for any
    View view


@cython.final
cdef class Guard:
    cdef vector[Instruction] instructions
    cdef list operands
    cdef vector[Form] forms
    cdef vector[char*] addresses  # of the tensors that the last check met
    cdef vector[int] distinct  # the slots whose objects must all differ
    cdef vector[PyObject*] identities  # which those had when they last did
    cdef list initial
    cdef readonly list values
    cdef readonly list tensors
    cdef public bint pins_identities
    cdef readonly int failed

    cdef int add(self, int op, int source, object operand, Py_ssize_t number, int loads) except -1
    cdef bint holds(self, const Instruction* instruction, list values) except -1
    cdef bint are_distinct(self, list values) except -1
    cdef list check(self, object function, tuple args, dict kwargs)
