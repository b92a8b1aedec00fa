"""Matrix products, and the linear layer's product with its bias."""

from libc.stdint cimport int64_t

from ...backend cimport LEFT, NEITHER, RIGHT, Chained, View
from ...buffers cimport converted, dense, reshaped
from ...dtypes cimport BOOL, compute_dtype, is_complex
from ...layout cimport (
    MAX_DIMS, Shape, as_tuple, broadcast_into, check_shape, matrix_shape, parse_dim, product, swap_dims,
)
from ...tensor cimport (
    Gradients, Node, Rule, Scope, Tensor, as_operand, check_devices, new_tensor, node_of, optional_operand, protect,
    records, view_or_null,
)
from ...upcalls cimport AUTOCAST, upward
from ..create.copy cimport cast
from ..shape.views cimport reshape_to, transpose_last_two
from ..tape.examples cimport stack_across
from ..tape.tangents cimport declare_tangent, plus

import math
from functools import partial

from numpy import ndarray

from ...layout import broadcast_shapes
from .. import define
from ..pointwise.operation import chain, conj
from .nan_repair import mended
from ..create.constructors import tensor as from_array


cdef int check_factors(str op, Tensor a, Tensor b) except -1:
    check_devices(op, a, b)
    if a.view.dtype != b.view.dtype:
        raise RuntimeError(f"{op}: the dtypes must be the same, got {a.dtype.name} and {b.dtype.name}")
    if a.view.dtype == BOOL:
        raise RuntimeError(f"{op}: not defined for bool tensors")
    return 0


cdef inline int rank(Tensor tensor) noexcept:
    return tensor.view.layout.shape.ndim


cdef inline Shape as_rows(const Shape* shape) noexcept:
    return matrix_shape(product(shape, 0, shape.ndim - 1), shape.sizes[shape.ndim - 1])


cdef Tensor flatten_to_rows(Tensor tensor):
    cdef Shape rows = as_rows(&tensor.view.layout.shape)
    return tensor if rank(tensor) == 2 else reshape_to(tensor, &rows)


cdef Node record_factors(str op, Rule rule, Tensor a, Tensor b):
    """Each factor's gradient reads the other factor."""
    cdef Node node = node_of(op, rule, a)
    node.connect(b)
    node.save(0, a if node.second is not None else None)
    node.save(1, b if node.first is not None else None)
    return node


cdef Tensor multiply_matrices(str op, Tensor a, Tensor b, Chained chained=NEITHER):
    """The product of matrices, or of batches of them, whose inner sizes agree."""
    cdef Shape shape = a.view.layout.shape, batch = b.view.layout.shape
    shape.ndim -= 2
    batch.ndim -= 2
    if batch.ndim:
        broadcast_into(op, &shape, &batch)
    shape.sizes[shape.ndim] = a.view.layout.shape.sizes[rank(a) - 2]
    shape.sizes[shape.ndim + 1] = b.view.layout.shape.sizes[rank(b) - 1]
    shape.ndim += 2
    check_shape(op, &shape)
    cdef Tensor result = new_tensor(&shape, a.view.dtype, a.view.backend)
    a.view.backend.multiply(&result.view, &a.view, &b.view, NULL, False)
    if chained and a.view.backend.mend_product != NULL:
        a.view.backend.mend_product(&result.view, &a.view, &b.view, chained)
    if records(a, b, None):
        record_factors(op, product_rule, a, b).attach(result)
    return result


cdef Tensor chained_product(str op, Tensor a, Tensor b, Chained chained):
    cdef Tensor grad = a if chained == LEFT else b, factor = b if chained == LEFT else a
    cdef int64_t columns = b.view.layout.shape.sizes[rank(b) - 1]
    # Without a sum it is pointwise, which is quicker in one run or in long rows, and needs no mending.
    if a.view.layout.shape.sizes[rank(a) - 1] == 1 and (columns >= 128 or b.view.layout.count == 1):
        return chain(grad, factor)
    cdef Tensor result = multiply_matrices(op, a, b, chained)
    if result.view.backend.mend != NULL:
        result.view.backend.mend(&result.view, &grad.view, &factor.view, repair_of(chained))
    return result


cdef Tensor multiply_plainly(Tensor a, Tensor b):
    return multiply_matrices("matmul", a, b)


cdef Tensor multiply_swapped(Tensor b, Tensor a):
    return multiply_matrices("matmul", a, b)


cdef object REPAIR_LEFT = partial(mended, multiply_plainly), REPAIR_RIGHT = partial(mended, multiply_swapped)


cdef inline object repair_of(Chained chained):
    return REPAIR_LEFT if chained == LEFT else REPAIR_RIGHT


cdef tuple fold_batch_dims(Tensor a, Tensor b, const Shape* shape):
    """Factors whose product is a @ b summed down to `shape`: its broadcast dimensions join the inner one.

    They are copies, so the factors stay as they are if the products to be summed take less memory than that.
    """
    cdef int ndim = max(rank(a), rank(b))
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    kept = (1,) * (ndim - shape.ndim) + as_tuple(shape)[:-2]
    summed = [dim for dim in range(ndim - 2) if kept[dim] != batch[dim]]
    rows, depth, columns = a.shape[-2], a.shape[-1], b.shape[-1]
    if not summed or rows * columns <= depth * (rows + columns):
        return a, b
    order = [dim for dim in range(ndim - 2) if dim not in summed]
    inner = depth * math.prod([batch[dim] for dim in summed])
    a = a.expand(*batch, rows, depth).permute(*order, -2, *summed, -1).reshape(*kept, rows, inner)
    return a, b.expand(*batch, depth, columns).permute(*order, *summed, -2, -1).reshape(*kept, inner, columns)


cdef Tensor summed_product(str op, Tensor a, Tensor b, Chained chained, tuple batches, const Shape* shape):
    """The sum of a @ b over all examples of a `vmap`, but for what is cheap to sum afterwards."""
    cdef int ndim = max(rank(a), rank(b))
    a, b = stack_across(a, batches), stack_across(b, batches)
    if ndim == 2:
        return chained_product(op, a.transpose(0, 1).flatten(1), b.flatten(0, 1), chained)
    a, b = [each.reshape(len(each), *[1] * (ndim + 1 - each.ndim), *each.shape[1:]) for each in (a, b)]
    a, b = fold_batch_dims(a, b, shape)
    return chained_product(op, a, b, chained)


cdef int send_product(Node node, Gradients inputs, int index, Tensor a, Tensor b, Chained chained) except -1:
    """Add a @ b to an input's gradient: in the kernel's epilogue, if that is there already and the larger to read."""
    cdef const Shape* shape = &node.input(index).shape
    cdef tuple batches = inputs.shared_by(index)
    if batches:
        return inputs.add_sum(index, summed_product(node.name, a, b, chained, batches, shape))
    if product(shape, 0, shape.ndim - 2) < product(&node.shape, 0, node.shape.ndim - 2) and node.rule == product_rule:
        a, b = fold_batch_dims(a, b, shape)
    cdef Tensor total = None, saved = b if chained == LEFT else a
    if not inputs.recording and rank(a) == rank(b) == shape.ndim == 2 and a.view.backend.add_product != NULL:
        total = inputs.buffer(index, False)
    if total is None or total.view.layout.count < saved.view.layout.count:
        total = None
        return inputs.add(index, chained_product(node.name, a, b, chained))
    return total.view.backend.add_product(&total.view, &a.view, &b.view, chained, repair_of(chained))


cdef inline Tensor conjugate(Tensor factor):
    return conj(factor) if is_complex(factor.view.dtype) else factor


cdef int product_rule(Node node, Tensor grad, Gradients inputs) except -1:
    if inputs.wants(0):
        send_product(node, inputs, 0, grad, transpose_last_two(conjugate(node.saved(1))), LEFT)
    if inputs.wants(1):
        send_product(node, inputs, 1, transpose_last_two(conjugate(node.saved(0))), grad, RIGHT)
    return 0


cdef object product_tangent(Node node, list tangents):
    return plus(
        None if tangents[0] is None else chained_product(node.name, tangents[0], node.saved(1), LEFT),
        None if tangents[1] is None else chained_product(node.name, node.saved(0), tangents[1], RIGHT),
    )


cdef Tensor general_product(str op, Tensor a, Tensor b):
    cdef Scope scope
    protect(&scope, a, b, None)
    if rank(a) == 0 or rank(b) == 0:
        raise RuntimeError(f"{op}: cannot multiply shapes {tuple(a.shape)} and {tuple(b.shape)}: one is a scalar")
    check_factors(op, a, b)
    inner = a.view.layout.shape.sizes[rank(a) - 1]
    other = b.view.layout.shape.sizes[max(rank(b) - 2, 0)]
    if inner != other:
        raise RuntimeError(f"{op}: cannot multiply shapes {tuple(a.shape)} and {tuple(b.shape)}: {inner} != {other}")
    if rank(b) == 1:
        return general_product(op, a, b.unsqueeze(1)).squeeze(-1)
    if rank(a) == 1:
        return multiply_matrices(op, a.unsqueeze(0), b).squeeze(-2)
    cdef Shape shape = a.view.layout.shape
    if rank(a) > 2 and rank(b) == 2:
        # One tall product, whose gradient for b needs no batch of partial results.
        shape.sizes[shape.ndim - 1] = b.view.layout.shape.sizes[1]
        return reshape_to(multiply_matrices(op, flatten_to_rows(a), b), &shape)
    return multiply_matrices(op, a, b)


@define.op(out=True, autocast="low", complex=True)
def matmul(input, other):
    """The matrix product. Leading dimensions broadcast; a vector is a row on the left and a column on the right."""
    return general_product("matmul", as_operand("matmul", input), as_operand("matmul", other))


cdef Tensor ranked_product(str op, object a, object b, int a_rank, int b_rank):
    if rank(as_operand(op, a)) != a_rank or rank(as_operand(op, b)) != b_rank or (a_rank == 3 and len(a) != len(b)):
        raise RuntimeError(
            f"{op}: expected a {a_rank}-d and a {b_rank}-d tensor{' of one batch size' if a_rank == 3 else ''}, "
            f"got shapes {tuple(a.shape)} and {tuple(b.shape)}"
        )
    return general_product(op, a, b)


@define.op(out=True, autocast="low", complex=True)
def mm(input, mat2):
    """The product of two matrices."""
    return ranked_product("mm", input, mat2, 2, 2)


@define.op(out=True, autocast="low", complex=True)
def bmm(input, mat2):
    """The products of two batches of matrices."""
    return ranked_product("bmm", input, mat2, 3, 3)


@define.op(out=True, autocast="low on cuda", complex=True)
def mv(input, vec):
    """The product of a matrix and a vector."""
    return ranked_product("mv", input, vec, 2, 1)


@define.op(out=True, complex=True)
def dot(input, tensor):
    """The inner product of two vectors."""
    return ranked_product("dot", input, tensor, 1, 1)


@define.op(at="nn.functional", out=True, autocast="low", complex=True)
def linear(input, weight, bias=None):
    """input @ weight.T + bias."""
    cdef Scope scope
    protect(&scope, input, weight, bias)
    cdef Tensor x = as_operand("linear", input), w = as_operand("linear", weight), b = optional_operand("linear", bias)
    cdef Shape shape = x.view.layout.shape
    if (
        shape.ndim == 0
        or not 1 <= rank(w) <= 2
        or shape.sizes[shape.ndim - 1] != w.view.layout.shape.sizes[rank(w) - 1]
    ):
        raise RuntimeError(
            f"linear: an input of shape {as_tuple(&shape)} does not fit a weight of shape {tuple(w.shape)}"
        )
    check_factors("linear", x, w)
    if b is not None:
        check_factors("linear", x, b)
    if rank(w) == 1 or (b is not None and (rank(b) != 1 or b.view.layout.count != w.view.layout.shape.sizes[0])):
        plain = general_product("linear", x, w.t())
        return plain if b is None else plain.add_(b)
    shape.sizes[shape.ndim - 1] = w.view.layout.shape.sizes[0]
    check_shape("linear", &shape)

    cdef int dtype = x.view.dtype
    cdef Tensor left = x if shape.ndim == 2 else dense(x, dtype), shift = dense(b, dtype)
    cdef Tensor result = new_tensor(&shape, dtype, x.view.backend)
    cdef View rows = left.view if shape.ndim == 2 else reshaped(&left.view, as_rows(&x.view.layout.shape))
    cdef View out = reshaped(&result.view, as_rows(&shape)), columns = w.view
    swap_dims(&columns.layout, 0, 1)
    x.view.backend.multiply(&out, &rows, &columns, view_or_null(shift), False)
    cdef Node node
    if records(x, w, b):
        node = record_factors("linear", linear_rule, x, w)
        node.connect(b)
        node.attach(result)
    return result


cdef int linear_rule(Node node, Tensor grad, Gradients inputs) except -1:
    cdef Tensor rows = flatten_to_rows(grad)
    if inputs.wants(0) and rows is grad:
        send_product(node, inputs, 0, rows, conjugate(node.saved(1)), LEFT)
    elif inputs.wants(0):
        inputs.add(0, reshape_to(chained_product("linear", rows, conjugate(node.saved(1)), LEFT), &node.first.shape))
    if inputs.wants(1):
        send_product(node, inputs, 1, transpose_last_two(rows), flatten_to_rows(conjugate(node.saved(0))), LEFT)
    return inputs.add(2, rows)


cdef object linear_tangent(Node node, list tangents):
    by_input, by_weight, by_bias = tangents
    if by_input is not None:
        by_input = chained_product("linear", flatten_to_rows(by_input), transpose_last_two(node.saved(1)), LEFT)
    if by_weight is not None:
        by_weight = chained_product("linear", flatten_to_rows(node.saved(0)), transpose_last_two(by_weight), RIGHT)
    rows = plus(by_input, by_weight)
    return plus(None if rows is None else reshape_to(rows, &node.shape), by_bias)


@define.op(out=True, complex=True)
def cross(input, other, dim=None):
    """The cross product along a dimension of size 3. `dim` may be left out if there is only one such."""
    cdef Scope scope
    protect(&scope, input, other, None)
    cdef Tensor a = as_operand("cross", input), b = as_operand("cross", other)
    check_factors("cross", a, b)
    if dim is None:
        if a.shape.count(3) != 1:
            raise RuntimeError(f"cross: without dim=, exactly one dimension must have size 3, got {shapes_of(a, b)}")
        dim = a.shape.index(3)
    cdef int axis = parse_dim("cross", dim, rank(a))
    if not rank(a) == rank(b) > 0 or not a.view.layout.shape.sizes[axis] == b.view.layout.shape.sizes[axis] == 3:
        raise RuntimeError(f"cross: expected equal ranks and size 3 at dim={dim}, got {shapes_of(a, b)}")
    return cross_along(a, b, axis)


cdef str shapes_of(Tensor a, Tensor b):
    return f"shapes {tuple(a.shape)} and {tuple(b.shape)}"


cdef Tensor cross_along(Tensor a, Tensor b, int dim):
    cdef int dtype = compute_dtype(a.view.dtype)
    if a.view.backend.cross == NULL:
        x, y = cast(a, dtype), cast(b, dtype)
        return cast(x.roll(-1, dim) * y.roll(1, dim) - x.roll(1, dim) * y.roll(-1, dim), a.view.dtype)
    cdef Shape shape = a.view.layout.shape
    broadcast_into("cross", &shape, &b.view.layout.shape)
    check_shape("cross", &shape)
    cdef Tensor result = new_tensor(&shape, dtype, a.view.backend)
    cdef Tensor left = converted(a, dtype), right = converted(b, dtype)
    cdef View out = result.view, first = left.view, second = right.view
    swap_dims(&out.layout, dim, shape.ndim - 1)
    swap_dims(&first.layout, dim, shape.ndim - 1)
    swap_dims(&second.layout, dim, shape.ndim - 1)
    a.view.backend.cross(&out, &first, &second)
    result = converted(result, a.view.dtype)
    cdef Node node
    if records(a, b, None):
        node = record_factors("cross", cross_rule, a, b)
        node.constants = dim
        node.attach(result)
    return result


cdef int cross_rule(Node node, Tensor grad, Gradients inputs) except -1:
    if inputs.wants(0):
        inputs.add(0, chained_cross(-grad, conjugate(node.saved(1)), node.constants))
    if inputs.wants(1):
        inputs.add(1, chained_cross(grad, conjugate(node.saved(0)), node.constants))
    return 0


cdef Tensor chained_cross(Tensor grad, Tensor factor, int dim):
    cdef Tensor result = cross_along(grad, factor, dim)
    if result.view.backend.mend != NULL:
        result.view.backend.mend(&result.view, &grad.view, &factor.view, CROSS_REPAIRS[dim])
    return result


def _repair_cross(int dim, plain, grad, factor):
    return chain(grad.roll(-1, dim), factor.roll(1, dim)) - chain(grad.roll(1, dim), factor.roll(-1, dim))


cdef list CROSS_REPAIRS = [partial(_repair_cross, dim) for dim in range(MAX_DIMS)]


cdef object operator_matmul(object a, object b):
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        return matmul(a, b) if upward.interceptions & AUTOCAST else general_product("matmul", a, b)
    if isinstance(a, ndarray):
        return operator_matmul(from_array(a), b)
    return operator_matmul(a, from_array(b)) if isinstance(b, ndarray) else NotImplemented


upward.matmul = operator_matmul
declare_tangent(product_rule, product_tangent)
declare_tangent(linear_rule, linear_tangent)
