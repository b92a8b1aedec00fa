"""Evenly spaced values."""

from libc.math cimport ceil, isfinite
from libc.stdint cimport int64_t

from ... cimport dtypes
from ...backend cimport View
from ...buffers cimport converted, reshaped
from ...dtypes cimport (
    COMPLEX128, DTYPES, FLOAT64, INT64, NO_DTYPE, Scalar, check_fits, complex_dtype, is_complex, is_float, is_integer,
    itemsize, parse_dtype, read_scalar, real_scalar,
)
from ...layout cimport parse_int, vector_shape
from ...tensor cimport Tensor
from .constructors cimport new_vector, set_requires_grad

from numpy import generic

from .. import define
from ..pointwise.operation import OPERATIONS
from ..reduce.slabs import slab_size
from ..shape.cat import stack
from ..shape.complex_views import view_as_complex
from ..tape.examples import is_batched

cdef object POW = OPERATIONS["pow"].run


cdef object as_number(str op, object value, Scalar* scalar):
    if type(value) is not int and isinstance(value, (Tensor, generic)):
        value = value.item()
    if not read_scalar(value, scalar):
        raise TypeError(f"{op}: expected a number, got {'None' if value is None else type(value).__name__}")
    return value


cdef object truncated(object number, Scalar* scalar):
    """For an integer dtype PyTorch cuts the fractions off the arguments, not off the results."""
    return as_number("", int(number), scalar) if scalar.dtype == FLOAT64 and isfinite(scalar.real) else number


cdef int check_ends(str op, object first, object last, int dtype) except -1:
    """The final cast to an integer dtype would wrap silently."""
    cdef Scalar scalar
    for end in (first, last) if is_integer(dtype) else ():
        read_scalar(end, &scalar)
        check_fits(op, end, &scalar, dtype)
    return 0


@define.op(at="dyngraph", out="like")
def arange(start=None, end=None, step=1, *, dtype=None, device=None, requires_grad=False):
    """start, start + step, ... up to but without `end`. A single number is the end."""
    if end is None:
        start, end = None, start
    cdef Scalar low, high, pace
    first, last = as_number("arange", 0 if start is None else start, &low), as_number("arange", end, &high)
    stride = as_number("arange", step, &pace)
    cdef int code = parse_dtype("arange", dtype, NO_DTYPE)
    if COMPLEX128 in (low.dtype, high.dtype, pace.dtype) or (code != NO_DTYPE and is_complex(code)):
        raise RuntimeError(f"arange: complex numbers have no order, got {first}, {last}, {stride} and dtype={dtype}")
    cdef bint fractional = FLOAT64 in (low.dtype, high.dtype, pace.dtype)
    code = code if code != NO_DTYPE else dtypes.default_float if fractional else INT64
    origin, spacing = first, stride
    if fractional and is_integer(code):
        origin, spacing, limit = truncated(first, &low), truncated(stride, &pace), truncated(last, &high)
        if code == INT64:
            # Only there do the truncated numbers also settle the length.
            first, last, stride, fractional = origin, limit, spacing, False
    cdef double steps = (last - first) / stride if spacing != 0 else -1
    if not isfinite(steps) or steps < 0:
        raise RuntimeError(f"arange: a step of {spacing} does not lead from {first} to {last}")
    count = int(ceil(steps)) if fractional else -((first - last) // stride)
    cdef Tensor result = new_vector("arange", parse_int("arange", "the length", count), code, device)
    if count:
        check_ends("arange", origin, origin + (count - 1) * spacing, code)
    # Below 2**53 float64 counts exactly, and converts to other floats faster.
    cdef bint is_exact = max(abs(low.real), abs(high.real)) < 2.0 ** 52 or high.too_large
    if FLOAT64 in (low.dtype, high.dtype, pace.dtype) or low.too_large or (is_exact and not is_integer(code)):
        low, pace = real_scalar(low.real), real_scalar(pace.real)
    result.view.backend.count_up(&result.view, 0, &low, &pace)
    return set_requires_grad(result, requires_grad)


cdef int count_between(const View* out, int64_t position, double start, double end, int64_t steps) except -1:
    """Some of the `steps` values, from this position on. Each half counts from its own end, so both ends are exact."""
    cdef int64_t early = min(max(max(steps // 2, 1) - position, 0), out.layout.count)
    cdef Scalar first = real_scalar(start), last = real_scalar(end)
    cdef Scalar step = real_scalar((end - start) / max(steps - 1, 1))
    cdef View part = reshaped(out, vector_shape(early))
    part.backend.count_up(&part, position, &first, &step)
    part = reshaped(out, vector_shape(out.layout.count - early))
    part.data += early * itemsize(out.dtype)
    return part.backend.count_up(&part, position + early + 1 - steps, &last, &step)


cdef Tensor spaced(str op, double start, double end, int64_t steps, int dtype, object device):
    cdef Tensor result = new_vector(op, steps, dtype, device)
    count_between(&result.view, 0, start, end, steps)
    return result


cdef Tensor powers_between(str op, object base, double start, double end, int64_t steps, int dtype, object device):
    """In float64, a slab at a time."""
    cdef Tensor powers, result = new_vector(op, steps, dtype, device)
    cdef int64_t position = 0, slab = slab_size(result) // 8
    cdef View part
    while position < steps:
        powers = new_vector(op, min(slab, steps - position), FLOAT64, device)
        count_between(&powers.view, position, start, end, steps)
        powers = POW(base, powers)
        part = reshaped(&result.view, powers.view.layout.shape)
        part.data += position * itemsize(dtype)
        part.backend.copy(&part, &powers.view)
        position += slab
    return result


cdef Tensor between_examples(str op, object start, object end, object steps, object dtype, object device, object base):
    """For ends that differ between the examples of a `vmap`, and so cannot be read."""
    cdef Tensor share = between(op, 0, 1, steps, DTYPES[FLOAT64], device, None)
    ends = [each.detach().reshape(()).to(share.device) if isinstance(each, Tensor) else each for each in (start, end)]
    cdef Tensor values = ends[0] * (1 - share) + ends[1] * share
    cdef bint has_parts = is_complex(values.view.dtype)
    cdef int code = parse_dtype(op, dtype, complex_dtype(dtypes.default_float) if has_parts else dtypes.default_float)
    if not (is_complex(code) or (is_float(code) and not has_parts)):
        raise RuntimeError(f"{op}: under vmap, ends that differ between the examples cannot give {DTYPES[code].name}")
    return converted(values if base is None else base ** values, code)


cdef Tensor between(str op, object start, object end, object steps, object dtype, object device, object base):
    if is_batched(start) or is_batched(end):
        return between_examples(op, start, end, steps, dtype, device, base)
    cdef Scalar first, last
    start, end = as_number(op, start, &first), as_number(op, end, &last)
    cdef bint has_parts = COMPLEX128 in (first.dtype, last.dtype)
    cdef int code = parse_dtype(op, dtype, complex_dtype(dtypes.default_float) if has_parts else dtypes.default_float)
    if has_parts and not is_complex(code):
        raise RuntimeError(f"{op}: the complex ends {start} and {end} need a complex dtype, got {DTYPES[code].name}")
    if is_integer(code):
        start, end = truncated(start, &first), truncated(end, &last)
    cdef int64_t count = parse_int(op, "steps", steps)
    if base is not None and is_float(code) and not isinstance(base, complex):
        return powers_between(op, base, first.real, last.real, count, code, device)
    cdef int wide = code if base is None and not is_complex(code) else FLOAT64
    cdef Tensor values = spaced(op, first.real, last.real, count, wide, device)
    if is_complex(code):
        values = view_as_complex(stack([values, spaced(op, first.imag, last.imag, count, wide, device)], 1))
    if base is not None:
        values = base ** values
        start, end = (values[0].item(), values[-1].item()) if count and is_integer(code) else (0, 0)
    if count:
        check_ends(op, start, end if count > 1 else start, code)
    return converted(values, code)


@define.op(at="dyngraph", out="like")
def linspace(start, end, steps, *, dtype=None, device=None, requires_grad=False):
    """`steps` evenly spaced values from `start` to `end`, both included."""
    return set_requires_grad(between("linspace", start, end, steps, dtype, device, None), requires_grad)


@define.op(at="dyngraph", out="like")
def logspace(start, end, steps, base=10.0, *, dtype=None, device=None, requires_grad=False):
    """`base` to the power of each value of `linspace`."""
    cdef Scalar scalar
    base = as_number("logspace", base, &scalar)
    return set_requires_grad(between("logspace", start, end, steps, dtype, device, base), requires_grad)
