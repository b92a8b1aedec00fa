"""The entries through which values leave the engine: to other libraries, and to CuPy's functions."""

from ..backend cimport View, described, own_address
from ..dtypes cimport NO_DTYPE, itemsize, parse_dtype
from ..layout cimport settle
from . cimport launching
from .launching cimport Card, card_of, table

from threading import get_ident

# CuPy keeps FFT plans, with their scratch memory, for a thread and a device whatever the stream. So a call waits for
# this event, which follows the last one.
cdef dict last_calls = {}


cdef list arrays(const View** views, int count, object owner):
    found = described(views, count, "__cuda_array_interface__", False, owner)
    return [launching.seam.cupy.asarray(each) for each in found]


cdef int store(str op, const View* out, object array) except -1:
    cdef View source = out[0]
    source.data, source.dtype = <char*><size_t>array.data.ptr, parse_dtype(op, array.dtype, NO_DTYPE)
    for d in range(source.layout.shape.ndim):
        source.layout.strides[d] = array.strides[d] // itemsize(source.dtype)
    settle(&source.layout)
    return table.copy(out, &source)


cdef int foreign(str op, object function, const View** outputs, int written, const View** inputs, int count) except -1:
    cdef Card card = card_of(outputs[0].backend)
    seam, key = launching.seam, (get_ident(), card.index)
    with seam.on_device(card.index):
        if key in last_calls:
            seam.wait_for(seam.stream_address(), last_calls[key])
        results = function(launching.seam.cupy, arrays(inputs, count, function), arrays(outputs, written, function))
        for index, result in enumerate(results or ()):
            store(op, outputs[<int>index], result)
        if card.has_streams:
            last_calls[key] = seam.mark()
    return 0


table.read = own_address
table.foreign = foreign
