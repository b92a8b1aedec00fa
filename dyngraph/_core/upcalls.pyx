"""The one table through which a layer calls those above it."""

cimport cython

cdef object importer


@cython.final
cdef class Upcalls:
    @property
    def find_module(self):
        """For files, which name the classes of any layer."""
        return importer

    @find_module.setter
    def find_module(self, function):
        global importer
        importer = function


# Cython code says `upward`, and Python code `UPWARD`.
UPWARD = upward = Upcalls()
