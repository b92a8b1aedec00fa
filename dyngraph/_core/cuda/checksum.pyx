"""Checksums that stay on the device, so that the host need not wait for them."""

from ..backend cimport View
from ..buffers cimport filled
from ..dtypes cimport FLOAT32, INT64, itemsize
from ..layout cimport Shape, ceil_div, vector_shape
from ..tensor cimport Tensor
from .launching cimport THREADS, at, launch

cdef enum:
    BLOCKS = 1024


def checksum(tensors):
    """An int64 tensor that depends on all bits of these contiguous tensors. They are private, and on one device."""
    cdef Shape shape = vector_shape(BLOCKS)
    cdef Tensor tensor, sums = None
    cdef View module
    for number, tensor in enumerate(tensors):
        if not tensor.is_cuda:
            raise RuntimeError(f"checksum: expected tensors on a GPU, got one on {tensor.device}")
        if sums is None:
            sums = filled(&shape, INT64, tensor.view.backend, 0)
        module = sums.view
        module.dtype = FLOAT32
        count = tensor.view.layout.count
        arguments = at(&sums.view), at(&tensor.view), count, itemsize(tensor.view.dtype), number
        launch(&module, "checksum", "checksum", min(ceil_div(count, 4 * THREADS), <int>BLOCKS), THREADS, arguments)
    return sums
