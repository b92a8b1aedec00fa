"""Copies that reverse, rotate or shift elements."""

from libc.stdint cimport int64_t

from ...backend cimport View
from ...dtypes cimport itemsize
from ...layout cimport DimMask, Shape, dim_bit, parse_dim, parse_dims, parse_int, parse_ints, settle
from ...tensor cimport Gradients, Node, Scope, Tensor, as_operand, new_like, node_of, protect, records, state_of
from ..index.gather cimport as_vector
from ..tape.tangents cimport declare_tangent
from .views cimport reshape_to, transpose_dims

from .. import define


cdef Tensor with_rank(str op, object input, int least):
    cdef Tensor x = as_operand(op, input)
    if x.view.layout.shape.ndim < least:
        raise RuntimeError(f"{op}: expected {least} or more dimensions, got shape {tuple(x.shape)}")
    return x


cdef Tensor flipped(Tensor input, DimMask mask):
    cdef Scope scope
    protect(&scope, input, None, None)
    cdef Tensor result = new_like(input)
    cdef View source = input.view, out = result.view
    cdef int last = source.layout.shape.ndim - 1
    for d in range(last + 1 if source.layout.count else 0):
        if mask >> d & 1:
            # A transposition is quick only while it reads its rows forwards.
            view = &out if d < last and source.layout.strides[d] == 1 else &source
            view.data += (view.layout.shape.sizes[d] - 1) * view.layout.strides[d] * itemsize(view.dtype)
            view.layout.strides[d] *= -1
            settle(&view.layout)
    source.backend.copy(&out, &source)
    cdef Node node
    if records(input, None, None):
        node = node_of("flip", flip_rule, input)
        state_of[DimMask](node)[0] = mask
        node.attach(result)
    return result


cdef int flip_rule(Node node, Tensor grad, Gradients inputs) except -1:
    return inputs.add(0, flipped(grad, state_of[DimMask](node)[0]))


cdef object flip_tangent(Node node, list tangents):
    return flipped(tangents[0], state_of[DimMask](node)[0])


declare_tangent(flip_rule, flip_tangent)


@define.op
def flip(input, *axes, dims=None):
    """A copy in reverse order along the given dimensions."""
    cdef Tensor x = as_operand("flip", input)
    cdef tuple given = axes if dims is None else (*axes, dims)
    named = tuple(given[0]) if len(given) == 1 and isinstance(given[0], (tuple, list, range)) else given
    return flipped(x, parse_dims("flip", named, x.view.layout.shape.ndim) if named else 0)


@define.op
def fliplr(input):
    """A copy with the columns in reverse order."""
    return flipped(with_rank("fliplr", input, 2), dim_bit(1))


@define.op
def flipud(input):
    """A copy with the rows in reverse order."""
    return flipped(with_rank("flipud", input, 1), dim_bit(0))


@define.op
def rot90(input, k=1, dims=(0, 1)):
    """A copy, turned `k` quarters from the first of two dimensions toward the second."""
    cdef Scope scope
    protect(&scope, input, None, None)
    cdef Tensor x = with_rank("rot90", input, 2)
    plane = [parse_dim("rot90", dim, x.view.layout.shape.ndim) for dim in dims]
    if len(plane) != 2 or plane[0] == plane[1]:
        raise RuntimeError(f"rot90: expected two different dimensions, got {tuple(dims)}")
    cdef int first = plane[0], second = plane[1], turns = parse_int("rot90", "k", k) & 3
    cdef DimMask mask = (dim_bit(first) if 1 <= turns <= 2 else 0) | (dim_bit(second) if turns >= 2 else 0)
    return flipped(transpose_dims(x, first, second) if turns % 2 else x, mask)


cdef int copy_shifted(const View* out, const View* source, const Shape* shifts, int dim) except -1:
    """Each dimension that moves cuts the copy in two."""
    while dim < shifts.ndim and shifts.sizes[dim] == 0:
        dim += 1
    if dim == shifts.ndim:
        return out.backend.copy(out, source)
    cdef View to, taken
    cdef int64_t moved = shifts.sizes[dim], rest = out.layout.shape.sizes[dim] - moved
    for wraps in range(2):
        to, taken = out[0], source[0]
        to.data += (0 if wraps else moved) * to.layout.strides[dim] * itemsize(to.dtype)
        taken.data += (rest if wraps else 0) * taken.layout.strides[dim] * itemsize(to.dtype)
        to.layout.shape.sizes[dim] = taken.layout.shape.sizes[dim] = moved if wraps else rest
        settle(&to.layout)
        settle(&taken.layout)
        copy_shifted(&to, &taken, shifts, dim + 1)
    return 0


cdef Tensor rolled(Tensor input, tuple steps, int64_t sign):
    """There is a step for each dimension."""
    cdef Tensor result = new_like(input)
    cdef Shape shifts = input.view.layout.shape
    cdef Node node
    for d in range(shifts.ndim):
        size = max(shifts.sizes[d], 1)
        shifts.sizes[d] = (<int64_t>steps[d] % size * sign + size) % size
    copy_shifted(&result.view, &input.view, &shifts, 0)
    if records(input, None, None):
        node = node_of("roll", roll_rule, input)
        node.constants, state_of[int64_t](node)[0] = steps, sign
        node.attach(result)
    return result


cdef int roll_rule(Node node, Tensor grad, Gradients inputs) except -1:
    return inputs.add(0, rolled(grad, node.constants, -state_of[int64_t](node)[0]))


@define.op
def roll(input, shifts, dims=None):
    """A copy shifted along dimensions, or as if flat; what leaves at one end comes back at the other."""
    cdef Scope scope
    protect(&scope, input, None, None)
    cdef Shape given, axes
    parse_ints("roll", shifts, &given)
    parse_ints("roll", () if dims is None else dims, &axes)
    cdef Tensor x = with_rank("roll", input, axes.ndim > 0)
    if given.ndim != max(axes.ndim, 1):
        raise RuntimeError(f"roll: shifts {shifts} and dims {dims} must be equally many")
    if axes.ndim == 0:
        return reshape_to(rolled(as_vector(x), (given.sizes[0],), 1), &x.view.layout.shape)
    cdef list steps = [0] * x.view.layout.shape.ndim
    for index in range(axes.ndim):
        d = parse_dim("roll", axes.sizes[index], x.view.layout.shape.ndim)
        steps[d] += given.sizes[index] % max(x.view.layout.shape.sizes[d], 1)
    return rolled(x, tuple(steps), 1)
