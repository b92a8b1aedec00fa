"""A tensor's whole storage, as a flat tensor of bytes."""

from cpython.ref cimport PyObject
from libc.stdint cimport int64_t

from ...dtypes cimport UINT8, itemsize, parse_dtype
from ...layout cimport append_dim, settle
from ...tensor cimport Storage, Tensor, alias, borrow_storage, references


cdef Tensor spread_over(Storage storage, Tensor tensor, int dtype):
    tensor.storage, tensor.seen_version = storage, storage.version
    tensor.view.data, tensor.view.dtype, tensor.view.layout.shape.ndim = storage.data, dtype, 0
    append_dim(&tensor.view.layout, storage.size // itemsize(dtype), 1)
    settle(&tensor.view.layout)
    return tensor


def storage_bytes(Tensor tensor not None):
    """The whole storage as a flat uint8 tensor, and a number that tells it from others on the same memory."""
    return spread_over(tensor.storage, alias(tensor), UINT8), id(tensor.storage)


def storage_elements(str op, Tensor tensor not None, dtype):
    """As many elements of that dtype as the storage holds."""
    cdef int code = parse_dtype(op, dtype, UINT8)
    if <size_t>tensor.storage.data % itemsize(code) and tensor.storage.size:
        raise RuntimeError(f"{op}: the storage is not aligned for {dtype}; clone it first")
    return spread_over(tensor.storage, alias(tensor), code)


def storage_part(Tensor tensor not None, int64_t start, int64_t stop):
    """These bytes of the storage, as a storage of their own on the same memory."""
    cdef Storage whole = tensor.storage
    if not 0 <= start <= stop <= whole.size:
        raise IndexError(f"storage: bytes {start} to {stop} are not among {whole.size}")
    owner = whole if whole.owner is None else whole.owner
    cdef Storage part = borrow_storage(whole.data + start, stop - start, whole.backend, owner)
    part.read_only = whole.read_only
    return spread_over(part, alias(tensor), UINT8)


def memory_id(Tensor tensor not None):
    """The same for a storage and for what `.data` borrows from it."""
    owner = tensor.storage.owner
    return id(owner if type(owner) is Storage and (<Storage>owner).size == tensor.storage.size else tensor.storage)


def is_borrowed(Tensor tensor not None):
    """Whether the memory is that of an array, a file or another process, or only a part of a storage."""
    return tensor.storage.owner is not None and memory_id(tensor) == id(tensor.storage)


def is_sole_user(Tensor tensor not None):
    """Whether no other tensor, graph or array can show the memory. A base that only this view refers to is none."""
    cdef Py_ssize_t known = 1
    if tensor.base is not None and tensor.base.storage is tensor.storage:
        known += references(<PyObject*>tensor.base) == 1
    return references(<PyObject*>tensor.storage) == known and (
        tensor.storage.owner is None or references(<PyObject*>tensor.storage.owner) == 1
    )


def placed_on(Tensor whole not None, Tensor model not None):
    """A tensor that lies in the storage of `whole` as the model does in its own, which is as large."""
    if whole.storage.size != model.storage.size or whole.view.backend != model.view.backend:
        raise RuntimeError("deepcopy: another thread has given the tensor other memory")
    cdef Tensor result = alias(whole)
    result.view = model.view
    result.view.data = whole.storage.data + (model.view.data - model.storage.data)
    return result
