"""Joining tensors: `cat` and `stack`."""

from libc.stdint cimport int64_t

from ...backend cimport View
from ...buffers cimport filled
from ...dtypes cimport BOOL, itemsize, promote
from ...layout cimport Shape, as_tuple, check_shape, parse_dim, same_shape, settle
from ...tensor cimport (
    Gradients, Node, Scope, Tensor, as_operand, check_devices, needs_grad, new_node, new_tensor, protect, recording,
    state_of,
)
from ..tape.tangents cimport declare_tangent
from .slicing cimport narrow_dim
from .views cimport reshape_to

from .. import define


cdef list parse_tensors(str op, object tensors):
    if not isinstance(tensors, (list, tuple)):
        raise TypeError(f"{op}: expected a list or tuple of tensors, got {type(tensors).__name__}")
    if not tensors:
        raise ValueError(f"{op}: expected at least one tensor")
    return [as_operand(op, tensor) for tensor in tensors]


cdef inline bint is_placeholder(const Shape* shape) noexcept:
    """`tensor([])` joins tensors of any shape, as in PyTorch."""
    return shape.ndim == 1 and shape.sizes[0] == 0


cdef struct CatState:
    int axis


cdef Tensor concatenate(str op, list tensors, object dim):
    cdef Scope scope
    protect(&scope, tensors, None, None)
    cdef Tensor tensor = tensors[0]
    for tensor in tensors:
        if not is_placeholder(&tensor.view.layout.shape):
            break
    cdef Shape shape = tensor.view.layout.shape, first = shape
    if shape.ndim == 0:
        raise RuntimeError(f"{op}: 0-d tensors have no dimension to be joined along; use stack")
    cdef int axis = parse_dim(op, dim, shape.ndim), dtype = BOOL
    cdef int64_t total = 0
    cdef bint recorded = False
    for tensor in tensors:
        dtype = promote(dtype, tensor.view.dtype)
        recorded |= needs_grad(tensor)
        check_devices(op, tensors[0], tensor)
        if not is_placeholder(&tensor.view.layout.shape):
            shape.sizes[axis] = tensor.view.layout.shape.sizes[axis]
            if not same_shape(&shape, &tensor.view.layout.shape):
                raise RuntimeError(
                    f"{op}: shapes {as_tuple(&first)} and {tuple(tensor.shape)} differ outside dimension {axis}"
                )
            total = min(total + shape.sizes[axis], 1LL << 60)
    shape.sizes[axis] = total
    check_shape(op, &shape)

    cdef Tensor result = new_tensor(&shape, dtype, tensor.view.backend)
    cdef View part = result.view
    cdef Node node = new_node(op, cat_rule) if recorded and recording() else None
    cdef list starts = []
    total = 0
    for tensor in tensors:
        if node is not None:
            node.connect(tensor)
            starts.append(total)
        if not is_placeholder(&tensor.view.layout.shape):
            part.data = result.view.data + total * part.layout.strides[axis] * itemsize(dtype)
            part.layout.shape.sizes[axis] = tensor.view.layout.shape.sizes[axis]
            settle(&part.layout)
            part.backend.copy(&part, &tensor.view)
            total += part.layout.shape.sizes[axis]
    if node is not None:
        state_of[CatState](node).axis = axis
        node.constants = starts
        node.attach(result)
    return result


cdef int cat_rule(Node node, Tensor grad, Gradients inputs) except -1:
    cdef int axis = state_of[CatState](node).axis
    cdef Node source
    for index in range(node.arity):
        if inputs.wants(index):
            source = node.input(index)
            if is_placeholder(&source.shape):
                inputs.add(index, reshape_to(narrow_dim(grad, axis, 0, 0, True), &source.shape))
            else:
                inputs.add(index, narrow_dim(grad, axis, node.constants[index], source.shape.sizes[axis], True))
    return 0


cdef object cat_tangent(Node node, list tangents):
    cdef int axis = state_of[CatState](node).axis
    cdef Shape shape = node.shape
    cdef list bounds = [*node.constants, shape.sizes[axis]], parts = list(tangents)
    for index in range(node.arity):
        if parts[index] is None:
            shape.sizes[axis] = bounds[index + 1] - bounds[index]
            parts[index] = filled(&shape, node.dtype, node.backend, 0)
    return concatenate(node.name, parts, axis)


declare_tangent(cat_rule, cat_tangent)


@define.op(at="dyngraph", aliases="concat concatenate", out=True)
def cat(tensors, dim=0):
    """Join tensors along a dimension that they have: the first, by default."""
    return concatenate("cat", parse_tensors("cat", tensors), dim or 0)


@define.op(at="dyngraph", out=True)
def stack(tensors, dim=0):
    """Join tensors of one shape along a new dimension: the first, by default."""
    cdef list parts = parse_tensors("stack", tensors)
    cdef Tensor part, first = parts[0]
    for part in parts:
        if not same_shape(&part.view.layout.shape, &first.view.layout.shape):
            raise RuntimeError(f"stack: shapes {tuple(first.shape)} and {tuple(part.shape)} differ")
    dim = dim or 0
    cdef int new = parse_dim("stack", dim, first.view.layout.shape.ndim + 1)
    return concatenate("stack", [part.unsqueeze(new) for part in parts], new)
