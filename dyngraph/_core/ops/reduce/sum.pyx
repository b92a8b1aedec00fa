"""Sums and means, and the unrecorded reduction that the other statistics are made from."""

from libc.math cimport NAN
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport llabs

from ...backend cimport MAXIMUM, PRODUCT, SUM, Reduction, View
from ...buffers cimport filled
from ...dtypes cimport DTYPES, FLOAT64, INT64, category, check_real, is_complex, is_inexact, parse_dtype
from ...layout cimport DimMask, dim_bit, parse_dims, set_dense, settle, swap_dims
from ...tensor cimport Gradients, Node, Scope, as_operand, new_tensor, node_of, protect, records, state_of
from ..create.casts cimport warn_of_lost_part
from ..create.copy cimport cast
from ..shape.complex_views cimport IMAGINARY, REAL, part_of
from ..shape.views cimport expand_to, reshape_to
from ..tape.tangents cimport declare_tangent

from .. import define

# In the order of `Reduction`.
cdef tuple KINDS = ("sum", "sum_of_squares", "sum_of_magnitudes", "product", "maximum", "minimum")


cdef int64_t reduced_shape(const Shape* shape, DimMask mask, bint keepdim, Shape* result) noexcept:
    """Find the result's shape, and return how many elements go into each of its own."""
    cdef int64_t count = 1
    result.ndim = 0
    for d in range(shape.ndim):
        if mask >> d & 1:
            count *= shape.sizes[d]
        if keepdim or not mask >> d & 1:
            result.sizes[result.ndim] = 1 if mask >> d & 1 else shape.sizes[d]
            result.ndim += 1
    return count


cdef inline uint64_t spacing(const View* view, int dim) noexcept:
    """An expanded dimension counts as the widest."""
    return <uint64_t>llabs(view.layout.strides[dim]) - 1


cdef int run_reduction(
    Reduction kind, const View* result, const View* input, DimMask mask, double divisor, bint root
) except -1:
    """Run the kernel with the dimensions in the order in which they lie in memory."""
    if input.layout.contiguous:
        return input.backend.reduce(kind, result, input, mask, divisor, root)
    cdef View source = input[0], out = result[0]
    cdef Shape kept
    reduced_shape(&source.layout.shape, mask, True, &kept)
    set_dense(&out.layout, &kept)
    if not result.layout.contiguous:
        # It is one part of a complex result.
        for d in range(kept.ndim):
            out.layout.strides[d] *= 2
        settle(&out.layout)
    for sorted_dims in range(1, kept.ndim):
        d = sorted_dims
        while d > 0 and spacing(&source, d - 1) < spacing(&source, d):
            swap_dims(&source.layout, d - 1, d)
            swap_dims(&out.layout, d - 1, d)
            if (mask >> (d - 1) ^ mask >> d) & 1:
                mask ^= dim_bit(d - 1) | dim_bit(d)
            d -= 1
    return source.backend.reduce(kind, &out, &source, mask, divisor, root)


cdef int sum_parts(const View* result, const View* input, DimMask mask, double divisor) except -1:
    cdef View out, source
    cdef int last = input.layout.shape.ndim - 1
    if last >= 0 and not mask & dim_bit(last) and input.layout.contiguous:
        # The parts lie along a dimension that is kept, so they are just twice as many columns.
        out, source = part_of(result, REAL), part_of(input, REAL)
        out.layout.shape.sizes[out.layout.shape.ndim - 1] *= 2
        source.layout.shape.sizes[last] *= 2
        set_dense(&out.layout, &out.layout.shape)
        set_dense(&source.layout, &source.layout.shape)
        return run_reduction(SUM, &out, &source, mask, divisor, False)
    for part in (REAL, IMAGINARY):
        out, source = part_of(result, part), part_of(input, part)
        run_reduction(SUM, &out, &source, mask, divisor, False)
    return 0


cdef struct SumState:
    DimMask mask
    bint average


cdef Tensor sum_dims(str op, Tensor input, DimMask mask, const Shape* shape, int64_t count, int dtype, bint average):
    cdef Tensor result
    cdef Node node
    if count == 0:
        result = filled(shape, dtype, input.view.backend, 0)
        if average:
            result /= 0
    else:
        result = new_tensor(shape, dtype, input.view.backend)
        if is_complex(dtype):
            sum_parts(&result.view, &input.view, mask, count if average else 1)
        else:
            run_reduction(SUM, &result.view, &input.view, mask, count if average else 1, False)
    if is_inexact(dtype) and records(input, None, None):
        node = node_of(op, sum_rule, input)
        state_of[SumState](node)[0] = SumState(mask=mask, average=average)
        node.attach(result)
    return result


cdef int sum_rule(Node node, Tensor grad, Gradients inputs) except -1:
    cdef const SumState* state = state_of[SumState](node)
    cdef Shape kept
    cdef int64_t count = reduced_shape(&node.first.shape, state.mask, True, &kept)
    if state.average:
        grad = grad / count
    return inputs.add(0, expand_to(node.name, reshape_to(grad, &kept), &node.first.shape))


cdef object sum_tangent(Node node, list tangents):
    cdef const SumState* state = state_of[SumState](node)
    cdef Shape kept
    cdef int64_t count = reduced_shape(&node.first.shape, state.mask, True, &kept)
    return sum_dims(node.name, tangents[0], state.mask, &node.shape, count, node.dtype, state.average)


declare_tangent(sum_rule, sum_tangent)


cdef Tensor sum_to(Tensor input, const Shape* shape):
    """Undo a broadcast from `shape`."""
    cdef const Shape* wide = &input.view.layout.shape
    cdef int extra = wide.ndim - shape.ndim
    cdef DimMask mask = 0
    cdef int64_t count = 1
    for d in range(wide.ndim):
        if d < extra or shape.sizes[d - extra] != wide.sizes[d]:
            mask |= dim_bit(d)
            count *= wide.sizes[d]
    if count == 1:
        return reshape_to(input, shape)
    return sum_dims("sum", input, mask, shape, count, input.view.dtype, False)


cdef Tensor sum_or_mean(str op, object input, object dim, object keepdim, object dtype, bint average):
    cdef Scope scope
    protect(&scope, input, None, None)
    if type(keepdim) is not bool:
        raise TypeError(f"{op}: keepdim must be True or False, got {keepdim!r}; several dimensions go in one tuple")
    cdef Tensor x = as_operand(op, input)
    cdef DimMask mask = parse_dims(op, dim, x.view.layout.shape.ndim)
    cdef int code = parse_dtype(op, dtype, x.view.dtype if is_inexact(x.view.dtype) or average else INT64)
    if average and not is_inexact(code):
        raise RuntimeError(f"mean: expected a floating-point dtype, got {DTYPES[code].name}; pass dtype= or cast first")
    # Totals are wide anyway, so only a cast that can change the elements has to be made.
    if dtype is not None and (category(code) != category(x.view.dtype) or (code != x.view.dtype and code != FLOAT64)):
        warn_of_lost_part(op, x.view.dtype, code)
        x = cast(x, code)
    cdef Shape shape
    cdef int64_t count = reduced_shape(&x.view.layout.shape, mask, keepdim, &shape)
    return sum_dims(op, x, mask, &shape, count, code, average)


@define.op(out=True, autocast="float32 on cuda", complex=True)
def sum(input, dim=None, keepdim=False, *, dtype=None):
    """The sum over some dimensions, or all. Floats are added in float64, and integers in int64."""
    return sum_or_mean("sum", input, dim, keepdim, dtype, False)


@define.op(out=True, complex=True)
def mean(input, dim=None, keepdim=False, *, dtype=None):
    """The mean over some dimensions, or all."""
    return sum_or_mean("mean", input, dim, keepdim, dtype, True)


def reduce_unrecorded(str op, str kind, input, dim, bint keepdim, dtype=None, double divisor=1, bint root=False):
    """An unrecorded reduction of one of KINDS. A float total is divided, and then rooted if `root`."""
    cdef Scope scope
    protect(&scope, input, None, None)
    cdef Tensor x = as_operand(op, input)
    check_real(op, x.view.dtype)
    cdef Reduction reduction = <Reduction><int>KINDS.index(kind)
    cdef DimMask mask = parse_dims(op, dim, x.view.layout.shape.ndim)
    cdef int code = parse_dtype(op, dtype, x.view.dtype)
    cdef Shape shape
    if reduced_shape(&x.view.layout.shape, mask, keepdim, &shape) == 0:
        if reduction >= MAXIMUM:
            error = RuntimeError if dim is None else IndexError
            raise error(f"{op}: shape {tuple(x.shape)} has no elements along dim={dim} to choose from")
        return filled(&shape, code, x.view.backend, NAN if divisor == 0 else reduction == PRODUCT)
    cdef Tensor result = new_tensor(&shape, code, x.view.backend)
    run_reduction(reduction, &result.view, &x.view, mask, divisor, root)
    return result
