"""The entries through which values leave the engine: to Python, and to NumPy's functions."""

from ..backend cimport View, cpu, described, own_address

import numpy


cdef list arrays(const View** views, int count, bint read_only, object owner):
    return [numpy.asarray(each) for each in described(views, count, "__array_interface__", read_only, owner)]


cdef int foreign(str op, object function, const View** outputs, int written, const View** inputs, int count) except -1:
    cdef list targets = arrays(outputs, written, False, function)
    for target, result in zip(targets, function(numpy, arrays(inputs, count, True, function), targets) or ()):
        numpy.copyto(target, result, casting="unsafe")
    return 0


cdef int require(const View* valid, object error, str message) except -1:
    if not valid.data[0]:
        raise error(message)
    return 0


cpu.read = own_address
cpu.foreign = foreign
cpu.require = require
