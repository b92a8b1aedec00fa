"""Sharing memory with other libraries through DLPack capsules."""

from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid, PyCapsule_New, PyCapsule_SetName
from cpython.ref cimport Py_INCREF, Py_XDECREF, PyObject
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free

from ...backend cimport View, cpu, parse_device, read
from ...dtypes cimport DTYPES, itemsize
from ...layout cimport check_rank, set_dense
from ...tensor cimport Tensor, alias
from .arrays cimport wrap_memory

cdef extern from "Python.h":
    bint Py_IsInitialized() nogil
    bint capsule_is "PyCapsule_IsValid"(PyObject*, const char*)
    void* capsule_pointer "PyCapsule_GetPointer"(PyObject*, const char*)

cdef enum:
    DL_CPU = 1
    DL_CUDA = 2
    DL_CUDA_HOST = 3
    DL_CUDA_MANAGED = 13
    READ_ONLY = 1
    IS_COPIED = 2

cdef dict DTYPE_CODES = {(dtype.element.dlpack, 8 * dtype.itemsize, 1): dtype.code for dtype in DTYPES}


cdef struct DLTensor:
    void* data
    int32_t device_type, device_id, ndim
    uint8_t code, bits
    uint16_t lanes
    int64_t* shape
    int64_t* strides
    uint64_t byte_offset


cdef struct Plain:
    DLTensor tensor
    PyObject* owner
    void (*deleter)(Plain*) noexcept nogil


cdef struct Versioned:
    uint32_t major, minor
    PyObject* owner
    void (*deleter)(Versioned*) noexcept nogil
    uint64_t flags
    DLTensor tensor


cdef void drop(void* managed, PyObject* owner) noexcept nogil:
    # A consumer may let go on any thread, and even after Python has ended.
    if Py_IsInitialized():
        with gil:
            Py_XDECREF(owner)
    free(managed)


cdef void delete_plain(Plain* managed) noexcept nogil:
    drop(managed, managed.owner)


cdef void delete_versioned(Versioned* managed) noexcept nogil:
    drop(managed, managed.owner)


cdef void delete_unused(PyObject* capsule) noexcept:
    """A consumer renames the capsule when it takes over."""
    if capsule_is(capsule, "dltensor"):
        delete_plain(<Plain*>capsule_pointer(capsule, "dltensor"))
    elif capsule_is(capsule, "dltensor_versioned"):
        delete_versioned(<Versioned*>capsule_pointer(capsule, "dltensor_versioned"))


ctypedef void (*Destructor)(object) noexcept


def to_capsule(Tensor tensor not None, bint versioned, bint copied=False, bint frozen=False):
    """A copy that nobody asked for is `frozen`, since writes to it would be lost."""
    if tensor.storage.read_only and not versioned:
        raise BufferError("__dlpack__: the tensor is read-only, which only DLPack 1.0 and later can say")
    # The capsule points into this alias, whose layout nothing can change.
    cdef Tensor kept = alias(tensor)
    for d in range(kept.view.layout.shape.ndim):
        if kept.view.layout.shape.sizes[d] == 1 or kept.view.layout.count == 0:
            kept.view.layout.strides[d] = abs(kept.view.layout.strides[d])
    cdef char* address = read("__dlpack__", &kept.view, True)
    cdef void* data = <void*>address if kept.view.layout.count else NULL
    cdef DLTensor described = DLTensor(
        data, DL_CPU if kept.view.backend == &cpu else DL_CUDA, kept.device.index or 0,
        kept.view.layout.shape.ndim, kept.dtype.element.dlpack, 8 * itemsize(kept.view.dtype), 1,
        &kept.view.layout.shape.sizes[0], &kept.view.layout.strides[0], 0,
    )
    cdef void* managed = calloc(1, sizeof(Versioned))
    if managed == NULL:
        raise MemoryError
    Py_INCREF(kept)
    if versioned:
        flags = READ_ONLY * (frozen or tensor.storage.read_only) + IS_COPIED * copied
        (<Versioned*>managed)[0] = Versioned(1, 0, <PyObject*>kept, delete_versioned, flags, described)
        return PyCapsule_New(managed, "dltensor_versioned", <Destructor>delete_unused)
    (<Plain*>managed)[0] = Plain(described, <PyObject*>kept, delete_plain)
    return PyCapsule_New(managed, "dltensor", <Destructor>delete_unused)


cdef class Loan:
    """Another library's memory, given back when the last tensor on it goes."""

    cdef Plain* plain
    cdef Versioned* versioned

    def __dealloc__(self):
        if self.plain != NULL and self.plain.deleter != NULL:
            self.plain.deleter(self.plain)
        if self.versioned != NULL and self.versioned.deleter != NULL:
            self.versioned.deleter(self.versioned)


cdef View view_of(const DLTensor* source) except *:
    cdef View view
    cdef tuple element = (source.code, source.bits, source.lanes)
    if element not in DTYPE_CODES:
        raise BufferError(f"from_dlpack: no dtype has DLPack's (code, bits, lanes) of {element}")
    if source.device_type not in (DL_CPU, DL_CUDA_HOST, DL_CUDA, DL_CUDA_MANAGED):
        raise BufferError(f"from_dlpack: DLPack's device type {source.device_type} is neither the CPU nor CUDA")
    if source.ndim < 0:
        raise BufferError(f"from_dlpack: the tensor claims {source.ndim} dimensions")
    check_rank("from_dlpack", source.ndim)
    view.backend = &cpu
    if source.device_type in (DL_CUDA, DL_CUDA_MANAGED):
        view.backend = parse_device("from_dlpack", source.device_id, &cpu)
    view.data = <char*>source.data + source.byte_offset
    view.dtype = DTYPE_CODES[element]
    view.layout.shape.ndim = source.ndim
    for d in range(source.ndim):
        view.layout.shape.sizes[d] = source.shape[d]
    set_dense(&view.layout, &view.layout.shape)
    for d in range(source.ndim if source.strides != NULL else 0):
        view.layout.strides[d] = source.strides[d]
    return view


def from_capsule(capsule):
    cdef Loan loan = Loan()
    if PyCapsule_IsValid(capsule, "dltensor"):
        loan.plain = <Plain*>PyCapsule_GetPointer(capsule, "dltensor")
        PyCapsule_SetName(capsule, "used_dltensor")
        return wrap_memory("from_dlpack", view_of(&loan.plain.tensor), loan, False)
    if not PyCapsule_IsValid(capsule, "dltensor_versioned"):
        raise TypeError(f"from_dlpack: expected an object with __dlpack__ or an unused capsule, got {capsule!r}")
    loan.versioned = <Versioned*>PyCapsule_GetPointer(capsule, "dltensor_versioned")
    PyCapsule_SetName(capsule, "used_dltensor_versioned")
    if loan.versioned.major != 1:
        raise BufferError(f"from_dlpack: expected DLPack 1.x, got {loan.versioned.major}.{loan.versioned.minor}")
    return wrap_memory("from_dlpack", view_of(&loan.versioned.tensor), loan, loan.versioned.flags & READ_ONLY)
