"""Unrecorded calls of the kernels that stand for attention and for a recurrent layer, where a back end has them.

Callers have checked the operands, but in Python, where nothing protects a tensor's `.data` from being replaced. So
these work on aliases, which nobody else can reach, and check them again.
"""

from libc.stdint cimport int64_t
from libcpp.vector cimport vector

from ...backend cimport LEFT, Attention, CellKind, Recurrence, View
from ...buffers cimport dense, kernel_dtype
from ...dtypes cimport DTYPES, compute_dtype, is_float
from ...layout cimport Shape, broadcasts_to, parse_shape
from ...tensor cimport Tensor, alias, check_devices, new_tensor, view_or_null

# In the order of `CellKind`.
cdef tuple CELL_KINDS = ("RNN_TANH", "RNN_RELU", "GRU", "LSTM")
cdef tuple GATES = (1, 1, 3, 4)


def has_fused_kernels(Tensor tensor not None):
    return tensor.view.backend.attend != NULL and tensor.view.backend.recur != NULL


def takes_halves(Tensor tensor not None):
    return tensor.view.backend.multiplies_halves


def mends_products(Tensor tensor not None):
    return tensor.view.backend.mend_product != NULL


cdef list aliases(tuple tensors):
    return [None if tensor is None else alias(tensor) for tensor in tensors]


cdef int require_fit(str op, bint fits, tuple tensors) except -1:
    if not fits:
        shapes = [tuple(tensor.shape) for tensor in tensors if tensor is not None]
        raise RuntimeError(f"{op}: an operand changed during the call; the shapes are now {shapes}")
    return 0


cdef Shape matrices(tuple batch, rows, columns) except *:
    cdef Shape shape
    parse_shape("attention", (*batch, rows, columns), &shape)
    return shape


cdef bint fits_matrices(Tensor tensor, tuple batch, rows, columns) except -1:
    cdef Shape shape = matrices(batch, rows, columns)
    return tensor is None or (tensor.view.layout.count > 0 and broadcasts_to(&tensor.view.layout.shape, &shape))


cdef int check_operands(str op, Tensor first, tuple others, bint widened=False) except -1:
    cdef Tensor other
    cdef int dtype = compute_dtype(first.view.dtype) if widened else first.view.dtype
    if not is_float(dtype) or first.view.dtype != kernel_dtype(first):
        raise RuntimeError(f"{op}: the kernel needs float32 or float64, got {first.dtype.name}")
    for other in others:
        check_devices(op, first, other)
        if other is not None and other.view.dtype != dtype:
            raise RuntimeError(f"{op}: the dtypes must be the same, got {DTYPES[dtype].name} and {other.dtype.name}")
    return 0


cdef Tensor new_matrices(Tensor like, tuple batch, rows, columns):
    cdef Shape shape = matrices(batch, rows, columns)
    return new_tensor(&shape, like.view.dtype, like.view.backend)


def attention_kernel(
    Tensor query not None, Tensor key not None, Tensor value not None, Tensor bias, Tensor grad, tuple batch,
    bint causal, double scale, double p, draws,
):
    """The result or, given its gradient, those of the query, key and value, each with the whole batch."""
    query, key, value, bias, grad = aliases((query, key, value, bias, grad))
    check_operands("attention", query, (key, value, grad))
    check_operands("attention", query, (bias,), True)
    length, source, width, value_width = query.size(-2), key.size(-2), key.size(-1), value.size(-1)
    cdef bint fits = (
        query.size(-1) == width and value.size(-2) == source
        and fits_matrices(query, batch, length, width) and fits_matrices(key, batch, source, width)
        and fits_matrices(value, batch, source, value_width) and fits_matrices(bias, batch, length, source)
        and (grad is None or grad.shape == (*batch, length, value_width))
    )
    require_fit("attention", fits, (query, key, value, bias, grad))
    if bias is not None and (bias.size(-1) != key.size(-2) or bias.stride(-1) != 1):
        bias = dense(bias.expand(*bias.shape[:-1], key.size(-2)), bias.view.dtype)
    cdef Attention job
    job.query, job.key, job.value, job.bias = &query.view, &key.view, &value.view, view_or_null(bias)
    job.causal, job.scale = causal, scale
    job.dropout.seed, job.dropout.number, job.dropout.reals[0] = draws.key, draws.counter, p
    cdef Tensor result
    if grad is None:
        result = new_matrices(query, batch, query.size(-2), value.size(-1))
        query.view.backend.attend(&result.view, &job)
        return result
    cdef list results = [new_matrices(query, batch, each.size(-2), each.size(-1)) for each in (query, key, value)]
    cdef const View* views[3]
    for index, result in enumerate(results):
        views[index] = &result.view
    query.view.backend.attend_gradient(views, &grad.view, &job)
    return results


def mend_product(Tensor product not None, Tensor a not None, Tensor b not None):
    """Compute the NaNs of `product`, which is the caller's own `a @ b`, again without the terms where `a` is zero."""
    product, a, b = aliases((product, a, b))
    check_operands("attention", product, (a, b))
    if not product.numel() or not a.numel():
        return
    batch, inner = tuple(product.shape[:-2]), a.size(-1)
    cdef bint fits = (
        a.shape[-2:] == (product.size(-2), inner) and b.shape[-2:] == (inner, product.size(-1))
        and fits_matrices(a, batch, product.size(-2), inner) and fits_matrices(b, batch, inner, product.size(-1))
    )
    require_fit("attention", fits, (product, a, b))
    product.view.backend.mend_product(&product.view, &a.view, &b.view, LEFT)


cdef inline const View* dense_view(Tensor tensor) except? NULL:
    if tensor is not None and not tensor.view.layout.contiguous:
        raise RuntimeError(f"recurrence: expected a contiguous tensor, got strides {tensor.stride()}")
    return view_or_null(tensor)


def recurrence_kernel(
    str kind, vector[int64_t] sizes, bint reverse, Tensor weight not None, Tensor bias, Tensor gates not None,
    Tensor previous not None, Tensor memory not None, Tensor outputs not None, Tensor hidden not None,
    Tensor cell not None, Tensor gates_gradient=None, Tensor memory_gradient=None,
):
    """Run `Recurrence` of backend.pxd on these arrays: backward if it gets the last two."""
    # The other arrays are the caller's own.
    weight, bias, outputs = aliases((weight, bias, outputs))
    cdef tuple per_row = (previous, memory, outputs, memory_gradient)
    check_operands(kind, gates, (weight, bias, hidden, cell, gates_gradient, *per_row))
    cdef list steps = sizes
    width, all_gates = weight.size(1), GATES[CELL_KINDS.index(kind)] * weight.size(1)
    cdef bint fits = (
        width > 0 and weight.shape == (all_gates, width) and gates.numel() == sum(steps) * all_gates
        and all([each is None or each.numel() == sum(steps) * width for each in per_row])
        and hidden.numel() == cell.numel() >= max(steps) * width and (bias is None or bias.numel() == width)
    )
    require_fit(kind, fits, (weight, gates, outputs, hidden))
    weight = dense(weight, weight.view.dtype)
    cdef Recurrence job
    job.kind, job.reverse = <CellKind><int>CELL_KINDS.index(kind), reverse
    job.steps = sizes.size()
    job.weight, job.bias = &weight.view, dense_view(bias)
    job.gates, job.previous, job.memory = dense_view(gates), dense_view(previous), dense_view(memory)
    job.outputs, job.hidden, job.cell = dense_view(outputs), dense_view(hidden), dense_view(cell)
    job.gates_gradient = job.gates if gates_gradient is None else dense_view(gates_gradient)
    job.memory_gradient = job.memory if memory_gradient is None else dense_view(memory_gradient)
    gates.view.backend.recur(&job, sizes.data(), gates_gradient is not None)
