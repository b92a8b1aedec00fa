"""Order along one dimension: positions of extremes, sorting and searching."""

from libc.stdint cimport int64_t

from ...buffers cimport converted, dense
from ...dtypes cimport FLOAT64, INT32, INT64, Scalar, check_real, is_float, promote, read_scalar
from ...layout cimport Shape, parse_dim, parse_int
from ...tensor cimport Scope, alias, as_operand, check_devices, new_tensor, protect
from ..index.gather cimport as_vector, checked_index, gather_span, single_dim, take_span
from ..shape.slicing cimport narrow_dim
from ..shape.views cimport swap_with_last

from ...signatures import ValuesAndIndices
from .. import define
from ..reduce.slabs import best_in_slabs, in_slabs, slab_size

cdef object new_tuple = tuple.__new__


cdef object values_and_indices(Tensor values, Tensor indices):
    return new_tuple(ValuesAndIndices, (values, indices))


cdef Tensor to_rows(Tensor input, int axis, int dtype):
    return dense(swap_with_last(alias(input), axis), dtype)


cdef bint goes_in_slabs(Tensor input) except -1:
    """Whether a copy in the kernel's dtype would be both wider and large."""
    return input.view.dtype != compute_dtype(input.view.dtype) and input.view.layout.count > slab_size(input)


cdef Tensor from_rows(Tensor result, int axis, int dtype):
    return dense(swap_with_last(result, axis), dtype)


cdef int axis_of(str op, object input, object dim) except -1:
    check_real(op, as_operand(op, input).view.dtype)
    return parse_dim(op, dim, (<Tensor>input).view.layout.shape.ndim)


cdef Tensor find_extremes(Tensor input, int axis, bint largest):
    cdef Tensor x = to_rows(input, axis, comparison_dtype(input.view.dtype))
    cdef Shape shape = x.view.layout.shape
    if shape.ndim:
        shape.sizes[shape.ndim - 1] = 1
    cdef Tensor result = new_tensor(&shape, INT64, x.view.backend)
    x.view.backend.find_extreme(&result.view, &x.view, largest)
    return from_rows(result, axis, INT64)


def extreme_positions(str op, input, dim, bint largest):
    """Where the first maximum or minimum lies along `dim`, which is kept with size 1."""
    cdef Scope scope
    protect(&scope, input, None, None)
    cdef int axis = axis_of(op, input, dim)
    cdef Tensor x = input
    if x.view.layout.shape.ndim and x.view.layout.shape.sizes[axis] == 0:
        raise IndexError(f"{op}: shape {tuple(input.shape)} has no elements along dim={dim} to choose from")
    if goes_in_slabs(x):
        return best_in_slabs(lambda slab: find_extremes(slab, axis, largest), alias(x), axis, 1)
    return find_extremes(x, axis, largest)


cdef Tensor find_order(Tensor input, int axis, bint descending, object count):
    cdef Tensor x = to_rows(input, axis, comparison_dtype(input.view.dtype))
    cdef Shape shape = x.view.layout.shape
    if count is not None and shape.ndim:
        shape.sizes[shape.ndim - 1] = max(0, min(count, shape.sizes[shape.ndim - 1]))
    cdef Tensor result = new_tensor(&shape, INT64, x.view.backend)
    x.view.backend.argsort(&result.view, &x.view, descending)
    return from_rows(result, axis, INT64)


def sorted_positions(str op, input, dim, bint descending, count=None):
    """The stable order along `dim`, or its first `count` places. NaN counts as the largest value."""
    cdef Scope scope
    protect(&scope, input, None, None)
    cdef int axis = axis_of(op, input, dim)
    if count is not None and goes_in_slabs(input):
        return best_in_slabs(lambda slab: find_order(slab, axis, descending, count), alias(input), axis, count)
    return find_order(input, axis, descending, count)


cdef object in_order(str op, Tensor input, object dim, Tensor order):
    cdef int axis = parse_dim(op, dim, input.view.layout.shape.ndim)
    if input.view.layout.shape.ndim == 0:
        return values_and_indices(take_span(op, as_vector(input), single_dim(0), order), order)
    return values_and_indices(gather_span(op, input, single_dim(axis), order), order)


@define.op(out=True)
def argsort(input, dim=-1, descending=False, stable=False):
    """The indices that sort along a dimension. The order is always stable, and NaN is the largest value."""
    return sorted_positions("argsort", input, dim, descending)


@define.op(out=True)
def sort(input, dim=-1, descending=False, stable=False):
    """The sorted values along a dimension, and their indices. The order is always stable."""
    cdef Scope scope
    protect(&scope, input, None, None)
    cdef Tensor order = sorted_positions("sort", input, dim, descending)
    return in_order("sort", input, dim, order)


@define.op(out=True)
def topk(input, k, dim=-1, largest=True, sorted=True):
    """The k largest or smallest values along a dimension, and their indices. They always come sorted."""
    cdef Scope scope
    protect(&scope, input, None, None)
    cdef int axis = axis_of("topk", input, dim)
    cdef const Shape* shape = &(<Tensor>input).view.layout.shape
    cdef int64_t count = parse_int("topk", "k", k), size = shape.sizes[axis] if shape.ndim else 1
    if not 0 <= count <= size:
        raise RuntimeError(f"topk: k={k} is out of range for a dimension of size {size}")
    return in_order("topk", input, dim, sorted_positions("topk", input, dim, largest, count))


@define.op(out=True)
def msort(input):
    """The values sorted along the first dimension."""
    return sort(input, 0)[0]


cdef Tensor insertion_points(Tensor table, Tensor values, bint right):
    """The table is a vector, or has the leading dimensions of the values."""
    check_devices("searchsorted", table, values)
    cdef int dtype = compute_dtype(promote(table.view.dtype, values.view.dtype))
    check_real("searchsorted", dtype)
    cdef bint ready = table.view.layout.contiguous and table.view.dtype == dtype
    if not ready and table.view.layout.count > 64 * (values.view.layout.count + 1024):
        return bisect(alias(table), alias(values), right)
    cdef Tensor result = new_tensor(&values.view.layout.shape, INT64, values.view.backend)
    table = dense(table, dtype)
    values = dense(as_vector(alias(values)) if table.view.layout.shape.ndim == 1 else values, dtype)
    table.view.backend.search(&result.view, &table.view, &values.view, right)
    return result


cdef Tensor as_values(str op, object value, Tensor other):
    """A number is compared as an operator would: in the tensor's dtype if that is a floating-point one."""
    cdef Scalar scalar
    if isinstance(value, Tensor) or not read_scalar(value, &scalar):
        return as_operand(op, value)
    widest = "float64" if scalar.dtype == FLOAT64 else "int64"
    return other.new_full((), value, dtype=None if is_float(other.view.dtype) else widest)


@define.op(at="dyngraph", out=True)
def searchsorted(sorted_sequence, input, *, out_int32=False, right=False, side=None, sorter=None):
    """For each value, the first place in the sorted last dimension where it would fit; with `right`, the last.

    A sequence that is not sorted comes with `sorter`, the indices that sort it.
    """
    cdef Scope scope
    protect(&scope, sorted_sequence, input, None)
    cdef str op = "searchsorted"
    cdef Tensor table = as_operand(op, sorted_sequence), values = as_values(op, input, table)
    if sorter is not None:
        if checked_index(op, sorter).shape != table.shape:
            raise RuntimeError(f"{op}: a sorter of shape {tuple(sorter.shape)} does not fit shape {tuple(table.shape)}")
        table = alias(table).gather(-1, sorter)
    if side is not None and (side not in ("left", "right") or (right and side == "left")):
        raise RuntimeError(f"{op}: side must be 'left' or 'right' and agree with right={right}, got {side!r}")
    cdef int ndim = table.view.layout.shape.ndim
    cdef bint fits = ndim == 1 or (ndim > 1 and ndim == values.view.layout.shape.ndim)
    for d in range(ndim - 1 if fits else 0):
        fits &= table.view.layout.shape.sizes[d] == values.view.layout.shape.sizes[d]
    if not fits:
        raise RuntimeError(f"{op}: cannot search shape {tuple(table.shape)} for shape {tuple(values.shape)}")
    return converted(insertion_points(table, values, right or side == "right"), INT32 if out_int32 else INT64)


@define.op(at="dyngraph", out=True)
def bucketize(input, boundaries, *, out_int32=False, right=False):
    """For each value, how many of the sorted boundaries lie below it; with `right`, at or below it."""
    cdef Scope scope
    protect(&scope, input, boundaries, None)
    if as_operand("bucketize", boundaries).view.layout.shape.ndim != 1:
        raise RuntimeError(f"bucketize: the boundaries must be a vector, got shape {tuple(boundaries.shape)}")
    cdef Tensor places = insertion_points(boundaries, as_values("bucketize", input, boundaries), right)
    return converted(places, INT32 if out_int32 else INT64)


cdef Tensor among(Tensor values, Tensor table, bint invert):
    cdef Tensor places = insertion_points(narrow_dim(table, 0, 0, table.view.layout.count - 1, True), values, False)
    cdef Tensor nearest = take_span("isin", table, single_dim(0), places)
    return nearest.ne(values) if invert else nearest.eq(values)


@define.op(at="dyngraph", out=True)
def isin(elements, test_elements, *, assume_unique=False, invert=False):
    """Whether each element is among the test elements. `assume_unique` is a hint."""
    cdef Tensor known = elements if isinstance(elements, Tensor) else as_operand("isin", test_elements)
    cdef Tensor values = alias(as_values("isin", elements, known))
    cdef Tensor table = as_vector(alias(as_values("isin", test_elements, known)))
    if table.view.layout.count == 0:
        return values.new_full(values.shape, invert, dtype="bool")
    table = gather_span("isin", table, single_dim(0), find_order(table, 0, False, None))
    if values.view.layout.count <= 1 << 16:
        return among(values, table, invert)
    return in_slabs(lambda slab: among(slab, table, invert), values, None)


cdef Tensor bisect(Tensor table, Tensor values, bint right):
    """Reads only the elements that it probes, so a few values cost no converted copy of a large table."""
    wanted = values.reshape(-1) if table.ndim == 1 else values
    length = table.size(-1)
    passed = wanted.new_zeros(wanted.shape, dtype="int64")
    for bit in reversed(range(length.bit_length())):
        further = (passed + (1 << bit)).clamp_max(length)
        passes = insertion_points(table.gather(-1, further - 1).unsqueeze(-1), wanted.unsqueeze(-1), right)
        passed = further.where(passes.squeeze(-1).bool(), passed)
    return passed.view(values.shape)
