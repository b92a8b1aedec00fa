"""Sharing memory with NumPy, and reading values into Python."""

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_FillInfo, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int64_t

from ... cimport buffers
from ...backend cimport cpu, parse_device, read
from ...buffers cimport converted, moved
from ...dtypes cimport BFLOAT16, BOOL, DTYPES, FLOAT32, FLOAT64, INT64, is_complex, is_float, itemsize, parse_dtype
from ...layout cimport Layout, append_dim, as_tuple, check_rank, check_shape, extent, parse_shape, set_dense, settle
from ...tensor cimport Scope, Storage, alias, borrow_storage, needs_grad, protect, recording

import numpy

from .. import define

cdef dict NUMPY_DTYPES = {dtype.code: numpy.dtype(dtype.name) for dtype in DTYPES if dtype.code != BFLOAT16}
cdef dict CODES = {dtype: code for code, dtype in NUMPY_DTYPES.items()}


cdef object numpy_dtype(int code):
    if code not in NUMPY_DTYPES:
        import ml_dtypes

        NUMPY_DTYPES[code] = numpy.dtype(ml_dtypes.bfloat16)
    return NUMPY_DTYPES[code]


cdef class Memory:
    """A storage's bytes, which an array keeps alive."""

    cdef Storage storage
    cdef char* data

    def __getbuffer__(self, Py_buffer* buffer, int flags):
        if self.storage is None:
            raise BufferError("this object holds no memory")
        PyBuffer_FillInfo(buffer, self, self.data, self.storage.size, self.storage.read_only, flags)


cdef Tensor share_array(str op, object array):
    if not isinstance(array, numpy.ndarray):
        raise TypeError(f"{op}: expected a NumPy array, got {'None' if array is None else type(array).__name__}")
    if not (array.dtype.isnative and array.flags.aligned):
        raise ValueError(f"{op}: a byte-swapped or unaligned array ({array.dtype.str}) cannot be shared; use tensor()")
    check_rank(op, array.ndim)
    cdef View view
    view.backend = &cpu
    view.dtype = CODES[array.dtype] if array.dtype in CODES else parse_dtype(op, array.dtype, BOOL)
    cdef Py_buffer buffer
    PyObject_GetBuffer(array.view(numpy.uint16) if view.dtype == BFLOAT16 else array, &buffer, PyBUF_STRIDES)
    view.data = <char*>buffer.buf
    view.layout.shape.ndim = 0
    cdef bint whole = True
    for d in range(buffer.ndim):
        append_dim(&view.layout, buffer.shape[d], buffer.strides[d] // itemsize(view.dtype))
        whole &= buffer.strides[d] % itemsize(view.dtype) == 0 or buffer.shape[d] < 2
    cdef bint read_only = buffer.readonly
    PyBuffer_Release(&buffer)
    if not whole:
        raise ValueError(f"{op}: strides {array.strides} fall between the elements of {array.dtype}; use tensor()")
    return wrap_memory(op, view, first_owner(array), read_only)


cdef object first_owner(object array):
    """What lent the memory to the tensor behind an array, if there is one. So round trips leave no chain of owners."""
    base = array
    while isinstance(base, numpy.ndarray):
        base = base.base
    lender = (<Memory>base).storage.owner if isinstance(base, Memory) else None
    return array if lender is None else lender


cdef Tensor wrap_memory(str op, View view, object owner, bint read_only):
    """A tensor on memory that `owner` keeps alive. The view's sizes and strides are set, and nothing that follows."""
    cdef Tensor tensor = Tensor.__new__(Tensor)
    cdef int64_t width = itemsize(view.dtype)
    check_shape(op, &view.layout.shape)
    settle(&view.layout)
    if <size_t>view.data % width and view.layout.count:
        raise ValueError(f"{op}: the address {<size_t>view.data:#x} is not aligned for {DTYPES[view.dtype].name}")
    low, high = extent(&view.layout)
    tensor.view = view
    tensor.storage = borrow_storage(view.data + low * width, (high - low) * width, view.backend, owner)
    tensor.storage.read_only = read_only
    return tensor


cdef Tensor on_host(str op, Tensor tensor):
    if tensor.view.backend == &cpu:
        return tensor
    # So that a refusal names the operation.
    read(op, &tensor.view, False)
    return moved(tensor, tensor.view.dtype, &cpu, False)


cdef object as_array(str op, Tensor tensor, bint lasting):
    """An array on the tensor's memory or, for a tensor on another device, on a copy."""
    tensor = on_host(op, tensor)
    cdef const View* view = &tensor.view
    shape = as_tuple(&view.layout.shape)
    if view.layout.count == 0:
        return numpy.empty(shape, numpy_dtype(view.dtype))
    cdef Memory memory = Memory.__new__(Memory)
    memory.storage = tensor.storage
    memory.data = read(op, view, lasting) - (view.data - tensor.storage.data)
    strides = [view.layout.strides[d] * itemsize(view.dtype) for d in range(view.layout.shape.ndim)]
    return numpy.ndarray(shape, numpy_dtype(view.dtype), memory, view.data - tensor.storage.data, strides)


@define.op(at="dyngraph")
def from_numpy(ndarray):
    """A tensor on the array's own memory, whatever its strides. A read-only array gives a read-only tensor."""
    return share_array("from_numpy", ndarray)


@define.op(name="numpy", at="Tensor")
def to_numpy(Tensor self not None, *, force=False):
    """An array on the tensor's own memory. `force` allows it for a tensor that requires a gradient.

    For a tensor on a GPU, `force` gives a copy.
    """
    cdef Scope scope
    protect(&scope, self, None, None)
    if self.view.backend != &cpu and not force:
        advice = "use cpu().numpy()" if self.is_cuda else "it has no values"
        raise TypeError(f"numpy: the tensor is on {self.device}; {advice}")
    if needs_grad(self) and recording() and not force:
        raise RuntimeError("numpy: the tensor requires a gradient; use detach().numpy()")
    return as_array("numpy", self, True)


@define.op(at="Tensor")
def tolist(Tensor self not None):
    """The values as nested lists of Python numbers."""
    cdef Scope scope
    protect(&scope, self, None, None)
    return as_array("tolist", converted(self, FLOAT32) if self.view.dtype == BFLOAT16 else self, False).tolist()


@define.op(at="Tensor")
def item(Tensor self not None):
    """The one element, as a Python number."""
    cdef Scope scope
    protect(&scope, self, None, None)
    if self.view.layout.count != 1:
        raise RuntimeError(f"item: a tensor of shape {tuple(self.shape)} has {self.numel()} elements, not one")
    self = on_host("item", self)
    if self.view.dtype == FLOAT32:
        return (<float*>read("item", &self.view, False))[0]
    if is_complex(self.view.dtype):
        return as_array("item", self, False).item()
    cdef Tensor wide = converted(self, FLOAT64 if is_float(self.view.dtype) else INT64)
    cdef const char* element = read("item", &wide.view, False)
    if wide.view.dtype == FLOAT64:
        return (<double*>element)[0]
    if self.view.dtype == BOOL:
        return (<int64_t*>element)[0] != 0
    return (<int64_t*>element)[0]


def is_read_only(Tensor tensor not None):
    return tensor.storage.read_only


@define.op(at="Tensor")
def is_pinned(Tensor self not None):
    """Whether the tensor lies in page-locked host memory."""
    return buffers.is_pinned(self)


cdef int read_layout(str op, Layout* layout, object shape, object strides) except -1:
    parse_shape(op, tuple(shape), &layout.shape)
    set_dense(layout, &layout.shape)
    if strides is not None:
        for d, stride in zip(range(layout.shape.ndim), strides, strict=True):
            layout.strides[d] = stride
        settle(layout)
    return 0


def from_address(str op, size_t address, shape, strides, dtype, device, owner not None, bint read_only=False):
    """A tensor on memory that `owner` keeps alive. Strides count elements; None means row-major."""
    cdef View view
    view.data = <char*>address
    view.backend = parse_device(op, device, &cpu)
    view.dtype = parse_dtype(op, dtype, BOOL)
    read_layout(op, &view.layout, shape, strides)
    return wrap_memory(op, view, owner, read_only)


def strided_view(Tensor tensor not None, int64_t offset, shape, strides, str op="strided_view"):
    """An unrecorded alias with any layout, `offset` elements from the tensor's first."""
    cdef Scope scope
    protect(&scope, tensor, None, None)
    cdef Tensor result = alias(tensor)
    cdef int64_t width = itemsize(tensor.view.dtype)
    read_layout(op, &result.view.layout, shape, strides)
    # Python's integers, since a damaged file can hold strides that overflow.
    reaches = [(size - 1) * stride for size, stride in zip(shape, strides)]
    start = tensor.storage_offset() + offset
    low, high = start + sum([min(each, 0) for each in reaches]), start + sum([max(each, 0) for each in reaches])
    if result.view.layout.count:
        if low < 0 or high >= tensor.storage.size // width:
            raise RuntimeError(f"{op}: shape {shape}, strides {strides} and offset {offset} leave the storage")
        result.view.data += offset * width
    return result
