"""Checksums that stay on the device, so that the host need not wait for them."""

from libc.stdint cimport int64_t

from ..backend cimport View
from ..dtypes cimport FLOAT32, itemsize
from ..layout cimport ceil_div
from .launching cimport THREADS, at, launch, table


cdef int checksum(const View* sums, const View* x, int64_t number) except -1:
    cdef View module = sums[0]
    module.dtype = FLOAT32
    cdef int64_t blocks = min(ceil_div(x.layout.count, 4 * THREADS), sums.layout.count)
    cdef tuple arguments = (at(sums), at(x), x.layout.count, itemsize(x.dtype), number)
    return launch(&module, "checksum", "checksum", blocks, THREADS, arguments)


table.checksum = checksum
