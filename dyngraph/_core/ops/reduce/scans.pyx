"""Running sums, products, log-sums and extremes along a dimension."""

from ...backend cimport View
from ...buffers cimport around, converted, dense
from ...dtypes cimport INT64, compute_dtype, is_complex, is_inexact, parse_dtype
from ...layout cimport parse_dim
from ...tensor cimport (
    Gradients, Node, Scope, Tensor, alias, as_operand, new_like, new_tensor, node_of, protect, records, state_of,
)
from ..create.casts cimport warn_of_lost_part
from ..create.copy cimport cast
from ..index.gather cimport record_gather, single_dim, with_a_dimension
from ..shape.complex_views cimport as_pairs
from ..shape.views cimport reshape_to
from ..sort.order cimport comparison_dtype, goes_in_slabs, values_and_indices
from ..tape.tangents cimport declare_tangent

from .. import define
from ..define.checks import as_inexact_operand
from ..tape.composed import composed_gradients
from .composed_scans import running_log_sums, running_products
from .slabs import in_slabs


cdef struct ScanState:
    int axis
    bint flag  # `reverse` or `logarithm`


cdef Tensor accumulating(str op, object input, object dtype):
    """With a dimension, and in the given dtype or else in int64 for integers and bools."""
    cdef Tensor x = as_operand(op, input)
    cdef int code = parse_dtype(op, dtype, x.view.dtype if is_inexact(x.view.dtype) else INT64)
    warn_of_lost_part(op, x.view.dtype, code)
    return with_a_dimension(cast(x, code))


cdef inline Tensor shaped_like(Tensor result, Tensor input):
    return result if input.view.layout.shape.ndim else reshape_to(result, &input.view.layout.shape)


cdef Tensor add_along(Tensor input, int axis, bint reverse):
    cdef Tensor x = dense(input, compute_dtype(input.view.dtype)), result = new_like(x) if x is input else x
    cdef bint in_parts = is_complex(x.view.dtype)
    cdef View lines = around(as_pairs("cumsum", alias(x)) if in_parts else x, axis), out = lines
    out.data = result.view.data
    x.view.backend.cumsum(&out, &lines, reverse)
    return converted(result, input.view.dtype)


cdef Tensor add_in_slabs(Tensor input, int axis, bint reverse):
    return in_slabs(lambda slab: add_along(slab, axis, reverse), alias(input), axis)


cdef Tensor running_sums(Tensor input, int axis, bint reverse):
    cdef Tensor result = (add_in_slabs if goes_in_slabs(input) else add_along)(input, axis, reverse)
    cdef Node node
    if records(input, None, None):
        node = node_of("cumsum", cumsum_rule, input)
        state_of[ScanState](node)[0] = ScanState(axis=axis, flag=reverse)
        node.attach(result)
    return result


cdef int cumsum_rule(Node node, Tensor grad, Gradients inputs) except -1:
    return inputs.add(0, running_sums(grad, state_of[ScanState](node).axis, not state_of[ScanState](node).flag))


cdef object cumsum_tangent(Node node, list tangents):
    return running_sums(tangents[0], state_of[ScanState](node).axis, state_of[ScanState](node).flag)


declare_tangent(cumsum_rule, cumsum_tangent)


@define.op(in_place=True, out=True, autocast="float32 on cuda", complex=True)
def cumsum(input, dim=None, *, dtype=None):
    """The running sums along a dimension."""
    cdef Scope scope
    protect(&scope, input, None, None)
    cdef Tensor x = accumulating("cumsum", input, dtype)
    return shaped_like(running_sums(x, parse_dim("cumsum", dim, x.view.layout.shape.ndim), False), input)


cdef Tensor run_scan(Tensor input, Tensor grad, int axis, bint logarithm):
    cdef Tensor x = dense(input, compute_dtype(input.view.dtype)), result = new_like(x)
    cdef View lines = around(x, axis), out = around(result, axis), slopes = lines
    if grad is not None:
        grad = dense(grad, x.view.dtype)
        slopes.data = grad.view.data
    x.view.backend.scan(&out, <View*>NULL if grad is None else &slopes, &lines, logarithm)
    return converted(result, input.view.dtype)


cdef Tensor scan(str op, Tensor x, object dim, bint logarithm):
    cdef int axis = parse_dim(op, dim, x.view.layout.shape.ndim)
    if x.view.backend.scan == NULL or is_complex(x.view.dtype):
        return (running_log_sums if logarithm else running_products)(x, axis)
    cdef Tensor result = run_scan(x, None, axis, logarithm)
    cdef Node node
    if records(x, None, None):
        node = node_of(op, scan_rule, x)
        node.save(0, x)
        state_of[ScanState](node)[0] = ScanState(axis=axis, flag=logarithm)
        node.attach(result)
    return result


cdef int scan_rule(Node node, Tensor grad, Gradients inputs) except -1:
    cdef ScanState state = state_of[ScanState](node)[0]
    if not inputs.recording:
        return inputs.add(0, run_scan(node.saved(0), grad, state.axis, state.flag))
    composed = composition(running_log_sums if state.flag else running_products, state.axis)
    return inputs.add(0, composed_gradients(composed, (node.saved(0),), (True,), (grad,))[0])


cdef object composition(function, axis):
    return lambda x: [function(x, axis)]


@define.op(in_place=True, out=True, autocast="float32 on cuda", complex=True)
def cumprod(input, dim, *, dtype=None):
    """The running products along a dimension. Gradients involve no division, so they are exact at zeros."""
    cdef Scope scope
    protect(&scope, input, None, None)
    return shaped_like(scan("cumprod", accumulating("cumprod", input, dtype), dim, False), input)


@define.op(out=True, complex=True)
def logcumsumexp(input, dim):
    """log(cumsum(exp(input))) without overflow. An element of -inf gets a zero gradient."""
    cdef Scope scope
    protect(&scope, input, None, None)
    cdef Tensor x = with_a_dimension(as_inexact_operand("logcumsumexp", input))
    return shaped_like(scan("logcumsumexp", x, dim, True), input)


cdef object running_extreme(str op, object input, object dim, bint largest):
    cdef Scope scope
    protect(&scope, input, None, None)
    cdef Tensor table = with_a_dimension(as_operand(op, input))
    if is_complex(table.view.dtype):
        raise RuntimeError(f"{op}: complex numbers have no order, got {input.dtype.name}")
    cdef int axis = parse_dim(op, dim, table.view.layout.shape.ndim)
    cdef Tensor x = dense(table, comparison_dtype(table.view.dtype)), values = new_like(x)
    cdef Tensor indices = new_tensor(&x.view.layout.shape, INT64, x.view.backend)
    cdef View lines = around(x, axis), out = around(values, axis), positions = around(indices, axis)
    x.view.backend.running_extreme(&out, &positions, &lines, largest)
    values = record_gather(op, converted(values, table.view.dtype), table, single_dim(axis), indices)
    return values_and_indices(shaped_like(values, input), shaped_like(indices, input))


@define.op(out=True)
def cummax(input, dim):
    """The running maxima along a dimension, and where each was last seen."""
    return running_extreme("cummax", input, dim, True)


@define.op(out=True)
def cummin(input, dim):
    """The running minima along a dimension, and where each was last seen."""
    return running_extreme("cummin", input, dim, False)
