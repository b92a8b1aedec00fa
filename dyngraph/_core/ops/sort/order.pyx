"""Unrecorded kernels that go along one dimension in order: positions of extremes, sorting, running sums, searching."""

from ...buffers cimport dense
from ...dtypes cimport BOOL, FLOAT32, INT64, check_real, compute_dtype, itemsize, promote
from ...layout cimport Shape, parse_dim, vector_shape
from ...tensor cimport Scope, Tensor, alias, as_operand, check_devices, new_like, new_tensor, protect
from ..shape.views cimport swap_with_last

from ..reduce.slabs import best_in_slabs, in_slabs, slab_size


cdef Tensor to_rows(Tensor input, int axis, int dtype):
    return dense(swap_with_last(alias(input), axis), dtype)


cdef inline int comparison_dtype(int dtype) noexcept:
    """float32 holds every value of a narrower dtype, and has the faster loops."""
    return FLOAT32 if itemsize(dtype) < 4 else compute_dtype(dtype)


cdef inline bint goes_in_slabs(Tensor input) except -1:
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


cdef Tensor add_along(Tensor input, int axis, int dtype):
    cdef Tensor x = to_rows(input, axis, compute_dtype(dtype))
    cdef Tensor result = new_like(x)
    x.view.backend.cumsum(&result.view, &x.view)
    return from_rows(result, axis, dtype)


def running_sums(str op, input, dim):
    cdef Scope scope
    protect(&scope, input, None, None)
    cdef int axis = axis_of(op, input, dim), dtype = (<Tensor>input).view.dtype
    if goes_in_slabs(input):
        return in_slabs(lambda slab: add_along(slab, axis, dtype), alias(input), axis)
    return add_along(input, axis, dtype)


def true_positions(Tensor mask not None):
    """Where a flattened mask is true; None if the back end has no kernel for that."""
    cdef Scope scope
    protect(&scope, mask, None, None)
    if mask.view.backend.list_true == NULL:
        return None
    mask = dense(mask, BOOL)
    cdef Shape shape = vector_shape(mask.view.backend.list_true(NULL, &mask.view))
    cdef Tensor result = new_tensor(&shape, INT64, mask.view.backend)
    mask.view.backend.list_true(&result.view, &mask.view)
    return result


def searchsorted(sorted_sequence, input, *, right=False, side=None):
    """For each value, the first place in the sorted last dimension where it would fit; with `right`, the last."""
    cdef Scope scope
    protect(&scope, sorted_sequence, input, None)
    cdef Tensor table = as_operand("searchsorted", sorted_sequence), values = as_operand("searchsorted", input)
    if side not in (None, "left", "right") or (right and side == "left"):
        raise RuntimeError(f"searchsorted: side must be 'left' or 'right' and agree with right={right}, got {side!r}")
    if table.ndim == 0 or (table.ndim > 1 and (table.ndim != values.ndim or table.shape[:-1] != values.shape[:-1])):
        raise RuntimeError(f"searchsorted: cannot search shape {tuple(table.shape)} for shape {tuple(values.shape)}")
    check_devices("searchsorted", table, values)
    cdef int dtype = compute_dtype(promote(table.view.dtype, values.view.dtype))
    check_real("searchsorted", dtype)
    cdef bint ready = table.view.layout.contiguous and table.view.dtype == dtype
    if not ready and table.view.layout.count > 64 * (values.view.layout.count + 1024):
        return bisect(alias(table), alias(values), right or side == "right")
    cdef Tensor result = new_tensor(&values.view.layout.shape, INT64, values.view.backend)
    table = dense(table, dtype)
    values = dense(alias(values).reshape(-1) if table.ndim == 1 else values, dtype)
    table.view.backend.search(&result.view, &table.view, &values.view, right or side == "right")
    return result


cdef Tensor bisect(Tensor table, Tensor values, bint right):
    """Reads only the elements that it probes, so a few values cost no converted copy of a large table."""
    wanted = values.reshape(-1) if table.ndim == 1 else values
    length = table.size(-1)
    passed = wanted.new_zeros(wanted.shape, dtype="int64")
    for bit in reversed(range(length.bit_length())):
        further = (passed + (1 << bit)).clamp_max(length)
        passes = searchsorted(table.gather(-1, further - 1).unsqueeze(-1), wanted.unsqueeze(-1), right=right)
        passed = further.where(passes.squeeze(-1).bool(), passed)
    return passed.view(values.shape)
