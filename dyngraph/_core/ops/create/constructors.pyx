"""New tensors: empty, filled, counted, or copied from Python data."""

from ... cimport dtypes
from ...backend cimport cpu, parse_device
from ...buffers cimport moved
from ...dtypes cimport (
    BOOL, COMPLEX128, DTYPES, FLOAT64, INT64, NO_DTYPE, Scalar, check_finite, check_fits, is_complex, is_inexact,
    is_integer, natural_dtype, parse_dtype, promote, read_scalar,
)
from ...layout cimport Shape, check_rank, check_shape, parse_int, parse_shape, product, vector_shape
from ...tensor cimport Scope, alias, new_tensor, protect
from ...upcalls cimport upward
from ..exchange.arrays cimport as_array, share_array
from .casts cimport warn_of_lost_part

import numpy

from ...tensor import open_journals
from .. import define

cdef Backend* default_backend = &cpu
cdef list journals = open_journals


cdef Tensor set_requires_grad(Tensor tensor, object requires_grad):
    return tensor if requires_grad is False else tensor.requires_grad_(requires_grad)


def make_filled(str op, size, value, dtype, device, requires_grad):
    """A tensor full of `value`, or uninitialised if that is None. Without a dtype, the value decides."""
    cdef Shape shape
    cdef Scalar scalar
    parse_shape(op, size, &shape)
    cdef Backend* backend = parse_device(op, device, default_backend)
    if value is None and journals:
        # A checkpoint's two runs must find the same bytes, even those that nothing reads.
        value = 0.0
    if value is None:
        empty = new_tensor(&shape, parse_dtype(op, dtype, dtypes.default_float), backend)
        return set_requires_grad(empty, requires_grad)
    if not read_scalar(value, &scalar):
        raise TypeError(f"{op}: the value must be a number, got {type(value).__name__}")
    cdef int code = parse_dtype(op, dtype, natural_dtype(scalar.dtype))
    check_fits(op, value, &scalar, code)
    if product(&shape, 0, shape.ndim) > 1:
        check_finite(op, value, &scalar, code)
    cdef Tensor result = new_tensor(&shape, code, backend)
    backend.fill(&result.view, &scalar)
    return set_requires_grad(result, requires_grad)


cdef Tensor new_vector(str op, int64_t count, int dtype, object device):
    cdef Shape shape = vector_shape(count)
    check_shape(op, &shape)
    return new_tensor(&shape, dtype, parse_device(op, device, default_backend))


def count_up(str op, count, device):
    """The int64 tensor 0, 1, ..., count - 1."""
    cdef Tensor result = new_vector(op, parse_int(op, "a size", count), INT64, device)
    cdef Scalar zero = Scalar(0, 0, 0, INT64, False), one = Scalar(1, 0, 1, INT64, False)
    result.view.backend.count_up(&result.view, 0, &zero, &one)
    return result


cdef object to_nested_lists(str op, object data, int* dtype, int depth, int* ndim):
    """Nested lists that NumPy can read. Meanwhile `dtype` is promoted with that of each leaf.

    The first leaf settles `ndim`. A tensor of one element counts as a number, unless that leaf lay deeper.
    """
    cdef Scalar scalar
    if isinstance(data, Tensor):
        data = alias(data)
        dtype[0] = promote(dtype[0], (<Tensor>data).view.dtype)
        array = as_array(op, data, False)
        if ndim[0] < 0:
            ndim[0] = depth if array.size == 1 else depth + array.ndim
        return array.reshape(()) if array.size == 1 and depth == ndim[0] else array
    if isinstance(data, (numpy.ndarray, numpy.generic)):
        dtype[0] = promote(dtype[0], parse_dtype(op, data.dtype, NO_DTYPE))
        ndim[0] = depth + data.ndim if ndim[0] < 0 else ndim[0]
        return data
    if read_scalar(data, &scalar):
        dtype[0] = promote(dtype[0], natural_dtype(scalar.dtype))
        ndim[0] = depth if ndim[0] < 0 else ndim[0]
        return data
    if isinstance(data, (str, bytes, dict)) or not hasattr(data, "__getitem__"):
        raise TypeError(f"{op}: cannot make a tensor from {'None' if data is None else type(data).__name__}")
    check_rank(op, depth + 1)
    return [to_nested_lists(op, item, dtype, depth + 1, ndim) for item in data]


cdef inline int staging_dtype(int found, int wanted) noexcept:
    """What NumPy reads nested lists as. An integer dtype is its to fill, since it refuses numbers that do not fit."""
    if is_complex(found):
        return COMPLEX128
    if is_integer(wanted):
        return wanted
    return FLOAT64 if is_inexact(promote(found, wanted)) else INT64


cdef Tensor from_data(str op, object data, int dtype, Backend* backend):
    cdef Scope scope
    protect(&scope, data, None, None)
    cdef Tensor source
    cdef int found = BOOL, ndim = -1
    if isinstance(data, Tensor):
        source = data
    elif isinstance(data, numpy.ndarray):
        if data.dtype.kind == "u" and data.dtype.itemsize > 1 and dtype != NO_DTYPE:
            data = data.astype(numpy.float64 if is_inexact(dtype) else numpy.int64)
        if not (data.dtype.isnative and data.flags.aligned):
            data = data.astype(data.dtype.newbyteorder("="))
        # NumPy aligns a complex number only as it does the parts.
        if data.dtype.kind == "c" and any([step % data.itemsize for step in (data.ctypes.data, *data.strides)]):
            data = data.copy()
        source = share_array(op, data)
    else:
        data = to_nested_lists(op, data, &found, 0, &ndim)
        if is_complex(found) and dtype != NO_DTYPE and dtype != BOOL and not is_complex(dtype):
            raise TypeError(f"{op}: complex numbers cannot be converted to {DTYPES[dtype].name}")
        wide = DTYPES[staging_dtype(found, found if dtype == NO_DTYPE else dtype)].name
        try:
            source = share_array(op, numpy.array(data, wide))
        except OverflowError as error:
            raise RuntimeError(f"{op}: a value cannot be converted to {wide} without overflow: {error}") from None
        except ValueError as error:
            raise ValueError(f"{op}: the data is not a regular array of {wide}: {error}") from None
        if dtype == NO_DTYPE:
            dtype = dtypes.default_float if found == BOOL and source.view.layout.count == 0 else found
    dtype = source.view.dtype if dtype == NO_DTYPE else dtype
    warn_of_lost_part(op, source.view.dtype, dtype)
    return moved(source, dtype, backend, False)


@define.op(at="dyngraph")
def tensor(data, dtype=None, device=None, requires_grad=False):
    """A new tensor with a copy of the data: a number, nested sequences, a NumPy array or a tensor."""
    cdef Backend* backend = (<Tensor>data).view.backend if isinstance(data, Tensor) else default_backend
    backend = parse_device("tensor", device, backend)
    return set_requires_grad(from_data("tensor", data, parse_dtype("tensor", dtype, NO_DTYPE), backend), requires_grad)


def set_default_device(device):
    """Set where new tensors are made when no device is named. None means the CPU."""
    global default_backend
    default_backend = parse_device("set_default_device", device, &cpu)


def get_default_device():
    """Where new tensors are made when no device is named."""
    return <object>default_backend.device


upward.get_default_device, upward.set_default_device = get_default_device, set_default_device
