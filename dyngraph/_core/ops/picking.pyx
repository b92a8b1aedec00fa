"""Picking elements by an index tensor: gathering, and the scattered sum that is its adjoint.

Inside, an index is int64 and has either the picked tensor's shape, or one dimension: then it picks whole slices.
"""

from ..backend cimport View
from ..buffers cimport apart_from, around, check_writable, converted, copied, dense, mark_changed
from ..dtypes cimport INT32, INT64, compute_dtype
from ..layout cimport Shape, check_rank, check_shape, parse_dim, parse_int, vector_shape
from ..tensor cimport (
    Gradients, Node, Rule, Scope, as_operand, check_devices, needs_grad, new_like, new_tensor, node_of, protect,
    records,
)
from .copying cimport deliver
from .history cimport begin_write, end_write
from .slicing cimport narrowed
from .views cimport with_shape

from ..tensor import method


cdef View spread_index(Tensor index, int dim) noexcept:
    cdef View view = around(index, 0 if index.view.layout.shape.ndim == 1 else dim)
    if index.view.layout.shape.ndim == 1:
        view.layout.strides[0] = view.layout.strides[2] = 0
    return view


cdef Tensor linked(str op, Rule rule, Tensor result, Tensor input, int dim, Tensor index):
    cdef Node node
    if records(input, None, None):
        node = node_of(op, rule, input)
        node.connect(None)
        node.save(1, index)
        node.ints[0] = dim
        node.attach(result)
    return result


cdef Tensor gathered(str op, Tensor table, int dim, Tensor index):
    cdef Shape shape = index.view.layout.shape
    if shape.ndim == 1:
        shape = table.view.layout.shape
        shape.sizes[dim] = index.view.layout.count
    check_shape(op, &shape)
    check_devices(op, table, index)
    cdef Tensor source = dense(table, table.view.dtype), places = dense(index, INT64)
    cdef Tensor result = new_tensor(&shape, table.view.dtype, table.view.backend)
    cdef View picked = around(result, dim), whole = around(source, dim), where = spread_index(places, dim)
    table.view.backend.gather(op, &picked, &whole, &where, False)
    return linked(op, gather_rule, result, table, dim, index)


cdef int gather_rule(Node node, Tensor grad, Gradients inputs) except -1:
    cdef int dim = node.ints[0]
    if inputs.recording or node.dtype != compute_dtype(node.dtype):
        return inputs.add(0, scattered(node.name, grad, dim, node.saved(1), node.first.shape.sizes[dim]))
    # Many look-ups in one table share one gradient, and each costs only its own rows.
    return add_scattered(node.name, inputs.buffer(0, True), grad, dim, node.saved(1), False)


cdef int add_scattered(str op, Tensor table, Tensor picked, int dim, Tensor index, bint clear) except -1:
    check_devices(op, table, index)
    cdef Tensor source = dense(picked, table.view.dtype), places = dense(index, INT64)
    cdef View whole = around(table, dim), parts = around(source, dim), where = spread_index(places, dim)
    return table.view.backend.scatter_add(op, &whole, &parts, &where, clear)


cdef Tensor scattered(str op, Tensor picked, int dim, Tensor index, int64_t length):
    """Zeros, `length` long in `dim`, with each picked element added where it came from."""
    cdef Shape shape = picked.view.layout.shape
    shape.sizes[dim] = length
    cdef Tensor table = new_tensor(&shape, compute_dtype(picked.view.dtype), picked.view.backend)
    add_scattered(op, table, picked, dim, index, True)
    return linked(op, scatter_rule, converted(table, picked.view.dtype), picked, dim, index)


cdef int scatter_rule(Node node, Tensor grad, Gradients inputs) except -1:
    return inputs.add(0, gathered(node.name, grad, node.ints[0], node.saved(1)))


cpdef Tensor checked_index(str op, object value):
    """An empty index may have any dtype, since that of `tensor([])` is a float."""
    cdef Tensor index = as_operand(op, value)
    if index.view.dtype != INT64 and index.view.dtype != INT32 and index.view.layout.count:
        raise RuntimeError(f"{op}: the index must be int64 or int32, got {index.dtype.name}")
    return index


@method
def gather(input, dim, index, *, out=None):
    """For dim=0, `out[i][j] = input[index[i][j]][j]`, and likewise for the others."""
    if out is not None:
        return deliver("gather", gather(input, dim, index), out)
    cdef Scope scope
    protect(&scope, input, index, None)
    cdef Tensor table = as_operand("gather", input), places = checked_index("gather", index)
    cdef int axis = parse_dim("gather", dim, table.view.layout.shape.ndim)
    if table.ndim <= 1 and places.ndim <= 1:
        return gathered("gather", table.reshape(-1), 0, places.reshape(-1)).reshape(places.shape)
    cdef const Shape* wanted = &places.view.layout.shape
    for d in range(table.view.layout.shape.ndim):
        if (
            wanted.ndim != table.view.layout.shape.ndim
            or (d != axis and wanted.sizes[d] > table.view.layout.shape.sizes[d])
        ):
            break
        if d != axis and wanted.sizes[d] < table.view.layout.shape.sizes[d]:
            table = narrowed(table, d, 0, wanted.sizes[d], True)
    else:
        if table.ndim:
            return gathered("gather", table, axis, places)
    raise RuntimeError(
        f"gather: an index of shape {tuple(index.shape)} does not fit shape {tuple(input.shape)} at dim={dim}"
    )


@method
def index_select(input, dim, index, *, out=None):
    """The slices along a dimension that a vector of indices names."""
    if out is not None:
        return deliver("index_select", index_select(input, dim, index), out)
    cdef Scope scope
    protect(&scope, input, index, None)
    cdef Tensor table = as_operand("index_select", input), places = checked_index("index_select", index)
    cdef int axis = parse_dim("index_select", dim, table.view.layout.shape.ndim)
    if table.view.layout.shape.ndim == 0 and places.view.layout.count == 1:
        return index_select(table.reshape(1), 0, places).reshape(())
    if places.view.layout.shape.ndim > 1 or table.view.layout.shape.ndim == 0:
        raise IndexError(f"index_select: cannot index shape {tuple(table.shape)} with shape {tuple(places.shape)}")
    return gathered("index_select", table, axis, places if places.view.layout.shape.ndim else places.reshape(1))


def take_slices(str op, input, dim, index):
    """Like `index_select`, but the index may have any shape, which replaces that dimension in the result."""
    cdef Scope scope
    protect(&scope, input, index, None)
    cdef Tensor table = as_operand(op, input), places = checked_index(op, index)
    cdef const Shape* old = &table.view.layout.shape
    cdef Shape shape = old[0], flat = vector_shape(places.view.layout.count)
    cdef int axis = parse_dim(op, dim, old.ndim), added = places.view.layout.shape.ndim
    if old.ndim == 0:
        raise IndexError(f"{op}: a 0-d tensor cannot be indexed")
    if added == 1:
        return gathered(op, table, axis, places)
    shape.ndim += added - 1
    check_rank(op, shape.ndim)
    for d in range(axis, shape.ndim):
        shape.sizes[d] = places.view.layout.shape.sizes[d - axis] if d < axis + added else old.sizes[d - added + 1]
    return with_shape(gathered(op, table, axis, with_shape(places, &flat)), &shape)


def scatter_sum(str op, src, dim, index, length):
    """Zeros, `length` long in `dim`, with `src` added in: by an index of its shape, or by a vector of slices."""
    cdef Scope scope
    protect(&scope, src, index, None)
    cdef Tensor picked = as_operand(op, src), places = checked_index(op, index)
    cdef int axis = parse_dim(op, dim, picked.view.layout.shape.ndim)
    cdef Shape shape = picked.view.layout.shape
    if shape.ndim == 0 or places.shape not in (picked.shape, (shape.sizes[axis],)):
        raise RuntimeError(f"{op}: an index of shape {tuple(places.shape)} does not fit shape {tuple(picked.shape)}")
    shape.sizes[axis] = parse_int(op, "length", length)
    check_shape(op, &shape)
    return scattered(op, picked, axis, places, shape.sizes[axis])


cdef int add_in_place_rule(Node node, Tensor grad, Gradients inputs) except -1:
    cdef Tensor index = node.saved(1)
    if inputs.wants(2):
        inputs.add(2, gathered(node.name, grad, node.ints[0], index))
    return inputs.add(0, grad)


def add_in_place(str op, Tensor target not None, int dim, Tensor index not None, Tensor source not None):
    """`target += scatter_sum(source)` that touches only the named places. False if the operands do not suit that."""
    cdef Scope scope
    protect(&scope, target, index, source)
    cdef list expected = list(target.shape)
    if not (0 <= dim < min(target.ndim, source.ndim) and target.view.layout.contiguous):
        return False
    expected[dim] = source.size(dim)
    if (
        not target.view.dtype == source.view.dtype == compute_dtype(target.view.dtype)
        or index.view.dtype != INT64
        or list(source.shape) != expected
        or index.shape not in (source.shape, (source.size(dim),))
        or source.view.layout.count == 0
        or not (stays_apart(source, target) and stays_apart(index, target))
    ):
        return False
    check_devices(op, target, source)
    cdef Node node = None
    if begin_write(op, target, needs_grad(source)):
        node = node_of(op.rstrip("_"), add_in_place_rule, target)
        node.connect(None)
        node.connect(source)
        node.save(1, index)
        node.ints[0] = dim
    add_scattered(op, target, source, dim, index, False)
    end_write(op, target, node)
    return True


cdef bint stays_apart(Tensor operand, Tensor target) except -1:
    return operand.view.data != target.view.data and apart_from(operand, target) is operand


def put_slices(str op, Tensor target not None, index, Tensor values not None):
    """Overwrite slices of a contiguous tensor's first dimension, unrecorded. Repeats must bring equal values."""
    cdef Scope scope
    protect(&scope, target, index, values)
    cdef Tensor places = dense(checked_index(op, index), INT64), source = copied(values, target.view.dtype)
    if not target.is_contiguous() or target.ndim == 0 or source.shape != (places.numel(), *target.shape[1:]):
        raise RuntimeError(f"{op}: cannot put shape {tuple(source.shape)} into shape {tuple(target.shape)}")
    check_devices(op, target, places)
    check_devices(op, target, source)
    check_writable(op, target)
    places = places.reshape(-1)
    cdef View picked = around(source, 0), whole = around(target, 0), where = spread_index(places, 0)
    mark_changed(op, target)
    target.view.backend.gather(op, &picked, &whole, &where, True)


def wrap_indices(str op, index, length):
    """Checked int64 indices, negative ones counted from the end. On a GPU a bad one is -1 and raises later."""
    cdef Scope scope
    protect(&scope, index, None, None)
    cdef Tensor given = dense(as_operand(op, index), INT64)
    cdef Tensor result = new_like(given)
    given.view.backend.wrap_indices(op, &result.view, &given.view, parse_int(op, "length", length))
    return result
