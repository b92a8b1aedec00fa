"""The fused standardisation under layer norm and batch norm."""

from ...buffers cimport dense, filled, kernel_dtype
from ...dtypes cimport FLOAT64, compute_dtype, is_float
from ...layout cimport Shape, matrix_shape, vector_shape
from ...tensor cimport (
    Gradients, Node, Scope, Tensor, as_operand, check_devices, new_like, new_tensor, node_of, optional_operand, protect,
    records, state_of,
)
from ..create.copy cimport cast, contiguous_as
from ..shape.slicing cimport narrow_dim

from ..pointwise.operation import chain


cdef Tensor per_feature(str op, object given, Tensor x, double default):
    cdef Shape shape = vector_shape(x.view.layout.shape.sizes[1])
    cdef Tensor values = optional_operand(op, given)
    if values is None:
        return filled(&shape, compute_dtype(x.view.dtype), x.view.backend, default)
    if (
        values.view.layout.shape.ndim != 1
        or values.view.layout.count != shape.sizes[0]
        or not is_float(values.view.dtype)
    ):
        raise RuntimeError(
            f"{op}: expected a floating-point weight and bias of {shape.sizes[0]} elements, "
            f"got {values.dtype.name} of shape {tuple(values.shape)}"
        )
    check_devices(op, x, values)
    return contiguous_as(values, compute_dtype(x.view.dtype))


cdef struct StandardizeState:
    double eps


def standardize(str op, input, weight, bias, double eps):
    """Standardise each row of (rows, features), or each channel of (batch, channels, rest); then scale and shift.

    Also returns, unrecorded and in float64, a (mean, biased variance) pair for each row or channel.
    """
    cdef Scope scope
    protect(&scope, input, weight, bias)
    cdef Tensor x = as_operand(op, input)
    cdef int dtype = x.view.dtype, ndim = x.view.layout.shape.ndim
    if not is_float(dtype) or not 2 <= ndim <= 3:
        raise RuntimeError(f"{op}: expected a floating-point input, got {x.dtype.name} of shape {tuple(x.shape)}")
    x = contiguous_as(x, kernel_dtype(x))
    cdef Tensor w = per_feature(op, weight, x, 1), b = per_feature(op, bias, x, 0), result = new_like(x)
    cdef Shape pairs = matrix_shape(x.view.layout.shape.sizes[ndim - 2], 2)
    cdef Tensor stats = new_tensor(&pairs, FLOAT64, x.view.backend)
    cdef Node node
    if x.view.layout.count:
        x.view.backend.normalize(&result.view, &stats.view, &x.view, &w.view, &b.view, eps)
    else:
        stats.zero_()
    if records(x, w, b):
        node = node_of(op, standardize_rule, x)
        node.connect(w)
        node.connect(b)
        node.save(0, x)
        node.save(1, w)
        node.context = stats
        state_of[StandardizeState](node).eps = eps
        node.attach(result)
    return cast(result, dtype), stats


cdef int standardize_rule(Node node, Tensor grad, Gradients inputs) except -1:
    cdef Tensor x = node.saved(0), w = node.saved(1), stats = node.saved_context()
    cdef double eps = state_of[StandardizeState](node).eps
    if inputs.recording or x.view.layout.count == 0:
        return send_composed(inputs, cast(grad, w.view.dtype), cast(x, w.view.dtype), w, eps)
    cdef Shape pair = matrix_shape(2, w.view.layout.count)
    cdef Tensor affine = new_tensor(&pair, w.view.dtype, node.backend)
    cdef Tensor result = grad if inputs.may_overwrite else new_like(x)
    grad = dense(grad, node.dtype)
    node.backend.normalize_gradient(&result.view, &affine.view, &grad.view, &stats.view, &x.view, &w.view, eps)
    inputs.add(1, narrow_dim(affine, 0, 0, 1, False))
    inputs.add(2, narrow_dim(affine, 0, 1, 1, False))
    return inputs.add(0, result)


cdef int send_composed(Gradients inputs, grad, x, weight, double eps) except -1:
    across = [0] if x.ndim == 2 else [0, 2]
    within = [1] if x.ndim == 2 else across
    centred = x - x.mean(within, True)
    scale = (centred.square().mean(within, True) + eps).rsqrt()
    z = centred * scale
    inputs.add(1, chain(grad, z).sum(across))
    inputs.add(2, grad.sum(across))
    dz = chain(grad, weight if x.ndim == 2 else weight.unsqueeze(1))
    tilt = chain(dz, z).mean(within, True)
    return inputs.add(0, chain(dz - dz.mean(within, True) - chain(tilt, z), scale))
