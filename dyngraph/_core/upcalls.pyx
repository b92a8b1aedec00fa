"""The one table through which a layer calls those above it."""

cimport cython


@cython.final
cdef class Upcalls:
    pass


# Cython code says `upward`, and Python code `UPWARD`.
UPWARD = upward = Upcalls()
