cimport cython
from libc.stdint cimport uint64_t
from libcpp.unordered_set cimport unordered_set

from ...tensor cimport Node, Rule, Tensor

# The tangent of a node's result, from a tangent or None for each input. It may be one that still has to be broadcast
# or cast, or None for zeros. NotImplemented asks for the transpose of the gradient rule.
ctypedef object (*TangentRule)(Node node, list tangents)


@cython.final
cdef class Level:
    cdef readonly Level outer
    cdef uint64_t number
    cdef unsigned long thread
    cdef unordered_set[void*] members  # its living `Tangent`s
    cdef bint is_open


@cython.final
cdef class Tangent:
    cdef Level level
    cdef object value  # None once the level has closed; a list for a call with several outputs


cpdef Level active_level()
cpdef activate(Level level)
cdef tuple switch_modes(Level level, bint grad_enabled)
cdef int restore_modes(tuple modes) except -1
cdef Level newest_level(Node node)
cdef object tangent_at(Node node, Level level)
cdef int add_tangent(Node node, Level level, object value) except -1
cdef Tensor conform(Tensor tangent, Node node)
cdef int declare_tangent(Rule rule, TangentRule tangent_rule) except -1
cdef TangentRule tangent_rule_of(Rule rule) noexcept
cdef object first_tangent(Node node, list tangents)


cdef inline object plus(object total, object term):
    """A sum of tangents, in which None is zero."""
    return term if total is None else total if term is None else total + term
