cdef dict swap_targets(dict targets)
cdef object call_casting(str rule, object function, tuple args, dict kwargs)
