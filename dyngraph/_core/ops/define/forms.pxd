cdef object deliver(str op, object result, object out)
cdef object in_place_form(object kind, str name, object function)
cdef object on_a_copy(str name, object function)
cdef object operator_form(str special, object operation)
cdef bint is_operand(object value) except -1
