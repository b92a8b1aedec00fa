from ...tensor cimport Node, Rule


cdef Node new_call_node(str op, Rule rule, Py_ssize_t output_count)
cdef int finish_call(Node call, object tensors) except -1
cdef Node new_output_node(Node call, int output)
