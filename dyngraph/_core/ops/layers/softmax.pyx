"""Softmax, its logarithm, and cross-entropy against class indices."""

from libc.stdint cimport int64_t

from ...backend cimport View
from ...buffers cimport around, converted, dense, kernel_dtype
from ...dtypes cimport FLOAT64, INT64, UINT8, compute_dtype, is_float, parse_dtype
from ...layout cimport Shape, matrix_shape, parse_dim, parse_int, product, same_shape
from ...tensor cimport (
    RESULT, Gradients, Node, Scope, Tensor, as_operand, check_devices, new_like, new_tensor, node_of, protect, records,
    state_of, view_or_null,
)
from ..create.copy cimport cast, contiguous_as
from ..shape.views cimport swap_with_last

from .. import define
from ..create.constructors import count_up
from ..pointwise.operation import chain

cdef int MIN_COLUMNS = 8  # from here on, a middle dimension is not worth moving to the end


cdef struct SoftmaxState:
    bint logarithm
    int axis  # -1 if the kernel ran along the last dimension


cdef int run_across(Tensor result, Tensor grad, Tensor x, int axis, bint logarithm) except -1:
    cdef View columns = around(x, axis)
    return x.view.backend.softmax_across(&result.view, view_or_null(grad), &columns, logarithm)


cdef Tensor compute_softmax(str op, object input, object dim, object dtype, bint logarithm):
    cdef Scope scope
    protect(&scope, input, None, None)
    cdef Tensor x = as_operand(op, input)
    cdef int axis = parse_dim(op, dim, x.view.layout.shape.ndim)
    x = cast(x, parse_dtype(op, dtype, x.view.dtype))
    if not is_float(x.view.dtype):
        raise RuntimeError(f"{op}: expected a floating-point input, got {x.dtype.name}")
    cdef bint across = (
        x.view.backend.softmax_across != NULL and x.view.layout.contiguous and x.view.layout.count > 0
        and product(&x.view.layout.shape, axis + 1, x.view.layout.shape.ndim) >= MIN_COLUMNS
    )
    if not across:
        x = swap_with_last(x, axis)
    cdef Tensor rows = dense(x, kernel_dtype(x))
    cdef Tensor result = new_like(rows)
    cdef Node node
    if across:
        run_across(result, None, rows, axis, logarithm)
    else:
        x.view.backend.softmax(&result.view, &rows.view, logarithm)
    result = converted(result, x.view.dtype)
    if records(x, None, None):
        node = node_of(op, softmax_rule, x)
        state_of[SoftmaxState](node)[0] = SoftmaxState(logarithm=logarithm, axis=axis if across else -1)
        node.save(RESULT, result)
        node.attach(result)
    return result if across else contiguous_as(swap_with_last(result, axis), x.view.dtype)


cdef int softmax_rule(Node node, Tensor grad, Gradients inputs) except -1:
    cdef Tensor y = node.saved(RESULT)
    cdef bint logarithm = state_of[SoftmaxState](node).logarithm
    cdef int axis = state_of[SoftmaxState](node).axis
    if inputs.recording and logarithm:
        return inputs.add(0, grad - chain(grad.sum(axis, True), y.exp()))
    if inputs.recording:
        return inputs.add(0, chain(grad - chain(grad, y).sum(axis, True), y))
    y = dense(y, kernel_dtype(y))
    grad = dense(grad, y.view.dtype)
    cdef Tensor result = grad if inputs.may_overwrite else new_like(y)
    if axis >= 0:
        run_across(result, grad, y, axis, logarithm)
    else:
        y.view.backend.softmax_gradient(&result.view, &grad.view, &y.view, logarithm)
    return inputs.add(0, result)


@define.op(out=True, autocast="float32 on cuda", complex=True)
def softmax(input, dim=None, dtype=None):
    """exp(input), scaled to add up to one along `dim`. With `dtype`, the input is cast first."""
    return compute_softmax("softmax", input, dim, dtype, False)


@define.op(out=True, autocast="float32 on cuda", complex=True)
def log_softmax(input, dim=None, dtype=None):
    """log(softmax(input)), computed without overflow or underflow."""
    return compute_softmax("log_softmax", input, dim, dtype, True)


cdef struct CrossEntropyState:
    int64_t ignore_index


def cross_entropy_rows(input, target, ignore_index):
    """-log_softmax(input)[target] along the last dimension, in float32 or float64. It is 0 for an ignored target."""
    cdef Scope scope
    protect(&scope, input, target, None)
    cdef Tensor x = as_operand("cross_entropy", input), labels = as_operand("cross_entropy", target)
    cdef Shape shape = x.view.layout.shape
    shape.ndim -= 1
    if not same_shape(&shape, &labels.view.layout.shape):
        raise ValueError(
            f"cross_entropy: logits of shape {tuple(x.shape)} do not fit targets of shape {tuple(labels.shape)}"
        )
    if not is_float(x.view.dtype) or labels.view.dtype not in (INT64, UINT8):
        raise RuntimeError(
            "cross_entropy: expected floating-point logits and int64 targets, "
            f"got {x.dtype.name} and {labels.dtype.name}"
        )
    check_devices("cross_entropy", x, labels)
    ignored = parse_int("cross_entropy", "ignore_index", ignore_index)
    x = contiguous_as(x, kernel_dtype(x))
    labels = dense(labels, INT64)
    cdef Shape pairs = matrix_shape(labels.view.layout.count, 2)
    cdef Tensor stats = new_tensor(&pairs, FLOAT64, x.view.backend)
    cdef Tensor result = new_tensor(&shape, compute_dtype(x.view.dtype), x.view.backend)
    cdef Node node
    x.view.backend.cross_entropy(&result.view, &stats.view, &x.view, &labels.view, ignored)
    if records(x, None, None):
        node = node_of("cross_entropy", cross_entropy_rule, x)
        node.connect(None)
        node.save(0, x)
        node.save(1, labels)
        node.context = stats
        state_of[CrossEntropyState](node).ignore_index = ignored
        node.attach(result)
    return result


cdef int cross_entropy_rule(Node node, Tensor grad, Gradients inputs) except -1:
    cdef Tensor x = node.saved(0), labels = node.saved(1), stats = node.saved_context()
    cdef int64_t ignore_index = state_of[CrossEntropyState](node).ignore_index
    if inputs.recording:
        x = cast(x, node.dtype)
        ignored = (labels == ignore_index).unsqueeze(-1)
        chosen = labels.unsqueeze(-1) == count_up("cross_entropy", x.size(-1), x.device)
        errors = softmax(x.masked_fill(ignored, 0), -1) - chosen.to(x.dtype)
        return inputs.add(0, chain(grad.unsqueeze(-1).masked_fill(ignored, 0), errors))
    cdef Tensor result = new_like(x)
    grad = dense(grad, node.dtype)
    x.view.backend.cross_entropy_gradient(&result.view, &grad.view, &stats.view, &x.view, &labels.view, ignore_index)
    return inputs.add(0, result)
