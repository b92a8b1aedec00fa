"""Sums and means."""

from libc.stdint cimport int64_t

from ...backend cimport SUM, View
from ...buffers cimport filled
from ...dtypes cimport DTYPES, FLOAT64, INT64, category, is_complex, is_inexact, parse_dtype
from ...layout cimport MAX_DIMS, DimMask, append_dim, dim_bit, parse_dims, settle
from ...tensor cimport Gradients, Node, Scope, as_operand, new_tensor, node_of, protect, records, state_of
from ..create.casts cimport warn_of_lost_part
from ..create.copy cimport cast
from ..shape.complex_views cimport IMAGINARY, REAL, part_of
from ..shape.views cimport expand_to, reshape_to
from ..tape.tangents cimport declare_tangent
from .axes cimport reduced_shape, run_reduction

from .. import define


cdef int sum_parts(const View* result, const View* input, DimMask mask, double divisor) except -1:
    cdef View out, source
    if input.layout.contiguous and input.layout.shape.ndim < MAX_DIMS and result.layout.shape.ndim < MAX_DIMS:
        # The parts are one more dimension, which is kept.
        out, source = part_of(result, REAL), part_of(input, REAL)
        append_dim(&out.layout, 2, 1)
        append_dim(&source.layout, 2, 1)
        settle(&out.layout)
        settle(&source.layout)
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
