"""The entries through which values leave the engine: to Python, and to NumPy's functions."""

cimport cython
from cpython.buffer cimport PyBuffer_FillInfo
from libc.stdint cimport int64_t

from ..backend cimport View, cpu, own_address
from ..dtypes cimport DTYPES, itemsize
from ..layout cimport as_tuple, extent

import numpy


cdef object ndarray = numpy.ndarray
cdef dict array_dtypes = {}


@cython.final
cdef class Memory:
    """Lends NumPy some bytes, and keeps their owner alive."""

    cdef char* data
    cdef int64_t size
    cdef bint read_only
    cdef object owner

    def __getbuffer__(self, Py_buffer* buffer, int flags):
        PyBuffer_FillInfo(buffer, self, self.data, self.size, self.read_only, flags)


cdef list arrays(const View** views, int count, bint read_only, object owner):
    cdef list found = []
    cdef Memory memory
    for index in range(count):
        layout, dtype = &views[index].layout, views[index].dtype
        size = itemsize(dtype)
        low, high = extent(layout)
        memory = Memory.__new__(Memory)
        memory.data, memory.size = views[index].data + low * size, (high - low) * size
        memory.read_only, memory.owner = read_only, owner
        strides = None if layout.contiguous else [layout.strides[d] * size for d in range(layout.shape.ndim)]
        if dtype not in array_dtypes:
            array_dtypes[dtype] = numpy.dtype(DTYPES[dtype].name)
        found.append(ndarray(as_tuple(&layout.shape), array_dtypes[dtype], memory, -low * size, strides))
    return found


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
