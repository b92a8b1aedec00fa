from cpython.exc cimport PyErr_WarnEx

from ...dtypes cimport BOOL, DTYPES, is_complex


cdef inline int warn_of_lost_part(str op, int source, int target) except -1:
    """For the casts that a program asks for. A gradient's cast to a real input is meant to keep the real part only."""
    if is_complex(source) and not is_complex(target) and target != BOOL:
        message = f"{op}: casting {DTYPES[source].name} to {DTYPES[target].name} discards the imaginary part"
        PyErr_WarnEx(UserWarning, message.encode(), 1)
    return 0
