from libc.stdint cimport int64_t

from ...layout cimport Layout
from ...tensor cimport Gradients, Node, Tensor


cdef Tensor view_of(Tensor source)
cdef Tensor free_view(str op, Tensor input, Tensor laid_out)
cdef Node window_node(str name, Node input, const Layout* window, int64_t offset)
cdef int pass_through(Node node, Tensor grad, Gradients inputs) except -1
cdef int stand_in_rule(Node node, Tensor grad, Gradients inputs) except -1
cdef bint begin_write(str op, Tensor target, bint source_needs_grad) except -1
cdef int end_write(str op, Tensor target, Node node) except -1
cdef int record_write(str op, Tensor target, Node node) except -1
cdef bint still_a_view(Tensor view) noexcept
