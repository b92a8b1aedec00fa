"""Picking elements by an index tensor: gathering, the scattered sum that is its adjoint, and the scattered write.

Inside, an index has either the picked tensor's shape, or one dimension: then it picks whole slices. Nothing but the
places that it names is read or written, whatever the table's strides.
"""

from ...backend cimport Span, View
from ...buffers cimport apart_from, around, converted, copied, dense, reshaped
from ...dtypes cimport INT32, INT64, compute_dtype, is_complex
from ...layout cimport (
    Layout, Shape, check_rank, check_shape, parse_dim, parse_int, product, same_shape, settle, vector_shape,
)
from ...tensor cimport (
    Gradients, Node, Rule, Scope, alias, as_operand, check_devices, needs_grad, new_like, new_tensor, node_of, protect,
    records, state_of,
)
from ..tape.examples cimport stack_across
from ..tape.history cimport begin_write, end_write
from ..tape.tangents cimport declare_tangent
from ..shape.complex_views cimport as_pairs
from ..shape.slicing cimport narrow_dim
from ..shape.views cimport reshape_to

from .. import define


cdef struct IndexState:
    Span span


cdef inline Span single_dim(int dim) noexcept:
    return Span(dim, dim + 1)


cdef inline Span span_of(Node node) noexcept:
    return state_of[IndexState](node).span


cdef bint drop_expansion(Layout* layout, int first, int end) noexcept:
    """If all these dimensions only repeat one element, give them the size 1."""
    for d in range(first, end):
        if layout.strides[d] and layout.shape.sizes[d] > 1:
            return False
    for d in range(first, end):
        layout.shape.sizes[d] = 1
    settle(layout)
    return True


cdef Tensor kernel_index(Tensor index, int dim, View* view):
    """Describe the index as (outer, count, inner), and return what holds its memory. An expansion is not built."""
    cdef int ndim = index.view.layout.shape.ndim
    cdef bint same_before = ndim == 1, same_after = ndim == 1
    if ndim > 1 and not index.view.layout.contiguous:
        index = alias(index)
        same_before = drop_expansion(&index.view.layout, 0, dim)
        same_after = drop_expansion(&index.view.layout, dim + 1, ndim)
    index = dense(index, INT64)
    view[0] = around(index, 0 if ndim == 1 else dim)
    if same_before:
        view.layout.strides[0] = 0
    if same_after:
        view.layout.strides[2] = 0
    return index


cdef Shape picked_shape(Tensor table, Span span, Tensor index) noexcept:
    cdef Shape shape = table.view.layout.shape
    if index.view.layout.shape.ndim > 1:
        return index.view.layout.shape
    shape.ndim -= span.end - span.first - 1
    shape.sizes[span.first] = index.view.layout.count
    for d in range(span.first + 1, shape.ndim):
        shape.sizes[d] = table.view.layout.shape.sizes[d + span.end - span.first - 1]
    return shape


cdef Node indexed_node(str op, Rule rule, Tensor input, Span span, Tensor index):
    cdef Node node = node_of(op, rule, input)
    node.connect(None)
    node.save(1, index)
    state_of[IndexState](node).span = span
    return node


cdef int copy_picked(str op, Tensor picked, Tensor table, Span span, Tensor index, bint back) except -1:
    check_devices(op, table, index)
    cdef View where, parts = around(picked, span.first)
    index = kernel_index(index, span.first, &where)
    return table.view.backend.gather(op, &parts, &table.view, span, &where, back)


cdef Tensor gather_span(str op, Tensor table, Span span, Tensor index):
    cdef Shape shape = picked_shape(table, span, index)
    check_shape(op, &shape)
    cdef Tensor result = new_tensor(&shape, table.view.dtype, table.view.backend)
    # A table that is read more than once over is worth packing.
    cdef bint small = table.view.layout.count < result.view.layout.count
    copy_picked(op, result, dense(table, table.view.dtype) if small else table, span, index, False)
    if records(table, None, None):
        indexed_node(op, gather_rule, table, span, index).attach(result)
    return result


cdef int gather_rule(Node node, Tensor grad, Gradients inputs) except -1:
    cdef Span span = span_of(node)
    cdef Tensor index = node.saved(1), total
    cdef tuple batches = inputs.shared_by(0)
    if batches:
        # The look-ups of all examples of a `vmap` make one.
        dim = 0 if index.view.layout.shape.ndim == 1 else span.first
        index = stack_across(index, batches).movedim(0, dim).flatten(dim, dim + 1)
        grad = stack_across(grad, batches).movedim(0, span.first).flatten(span.first, span.first + 1)
    if batches or node.dtype != compute_dtype(node.dtype):
        total = scatter_into_zeros(node.name, grad, span.first, index, product(&node.first.shape, span.first, span.end))
        total = reshape_to(total, &node.first.shape)
        return inputs.add_sum(0, total) if batches else inputs.add(0, total)
    # Many look-ups in one table share one gradient, and each costs only its own rows.
    total = inputs.buffer(0, True)
    scatter_add_into(node.name, total, grad, span, index, False)
    if records(grad, None, None):
        writing_node(node.name, add_in_place_rule, total, span, index, grad).attach(total)
    return 0


cdef object gather_tangent(Node node, list tangents):
    return gather_span(node.name, tangents[0], span_of(node), node.saved(1))


declare_tangent(gather_rule, gather_tangent)


cdef int scatter_add_into(str op, Tensor table, Tensor picked, Span span, Tensor index, bint clear) except -1:
    check_devices(op, table, index)
    cdef Tensor source = dense(picked, table.view.dtype)
    if is_complex(table.view.dtype):
        table, source = as_pairs(op, table), as_pairs(op, source)
        if index.view.layout.shape.ndim > 1:
            index = index.unsqueeze(-1).expand(source.shape)
    cdef View where, parts = around(source, span.first)
    cdef Shape shape = parts.layout.shape
    shape.sizes[1] = product(&table.view.layout.shape, span.first, span.end)
    cdef View whole = reshaped(&table.view, shape)
    index = kernel_index(index, span.first, &where)
    return table.view.backend.scatter_add(op, &whole, &parts, &where, clear)


cdef Tensor scatter_into_zeros(str op, Tensor picked, int dim, Tensor index, int64_t length):
    """Zeros, `length` long in `dim`, with each picked element added where it came from."""
    cdef Shape shape = picked.view.layout.shape
    shape.sizes[dim] = length
    cdef Tensor table = new_tensor(&shape, compute_dtype(picked.view.dtype), picked.view.backend)
    scatter_add_into(op, table, picked, single_dim(dim), index, True)
    table = converted(table, picked.view.dtype)
    if records(picked, None, None):
        indexed_node(op, scatter_rule, picked, single_dim(dim), index).attach(table)
    return table


cdef int scatter_rule(Node node, Tensor grad, Gradients inputs) except -1:
    return inputs.add(0, gather_span(node.name, grad, span_of(node), node.saved(1)))


cpdef Tensor checked_index(str op, object value):
    """An empty index may have any dtype, since that of `tensor([])` is a float."""
    cdef Tensor index = as_operand(op, value)
    if index.view.dtype != INT64 and index.view.dtype != INT32 and index.view.layout.count:
        raise RuntimeError(f"{op}: the index must be int64 or int32, got {index.dtype.name}")
    return index


@define.op(out=True)
def gather(input, dim, index):
    """For dim=0, `out[i][j] = input[index[i][j]][j]`, and likewise for the others."""
    cdef Scope scope
    protect(&scope, input, index, None)
    cdef Tensor table = as_operand("gather", input), places = checked_index("gather", index)
    cdef int axis = parse_dim("gather", dim, table.view.layout.shape.ndim)
    if table.ndim <= 1 and places.ndim <= 1:
        return gather_span("gather", table.reshape(-1), single_dim(0), places.reshape(-1)).reshape(places.shape)
    cdef const Shape* wanted = &places.view.layout.shape
    for d in range(table.view.layout.shape.ndim):
        if (
            wanted.ndim != table.view.layout.shape.ndim
            or (d != axis and wanted.sizes[d] > table.view.layout.shape.sizes[d])
        ):
            break
        if d != axis and wanted.sizes[d] < table.view.layout.shape.sizes[d]:
            table = narrow_dim(table, d, 0, wanted.sizes[d], True)
    else:
        if table.ndim:
            return gather_span("gather", table, single_dim(axis), places)
    raise RuntimeError(
        f"gather: an index of shape {tuple(index.shape)} does not fit shape {tuple(input.shape)} at dim={dim}"
    )


@define.op(out=True)
def index_select(input, dim, index):
    """The slices along a dimension that a vector of indices names."""
    cdef Scope scope
    protect(&scope, input, index, None)
    cdef Tensor table = as_operand("index_select", input), places = checked_index("index_select", index)
    cdef int axis = parse_dim("index_select", dim, table.view.layout.shape.ndim)
    if table.view.layout.shape.ndim == 0 and places.view.layout.count == 1:
        return index_select(table.reshape(1), 0, places).reshape(())
    if places.view.layout.shape.ndim > 1 or table.view.layout.shape.ndim == 0:
        raise IndexError(f"index_select: cannot index shape {tuple(table.shape)} with shape {tuple(places.shape)}")
    places = places if places.view.layout.shape.ndim else places.reshape(1)
    return gather_span("index_select", table, single_dim(axis), places)


def take_slices(str op, input, dim, index, int width=1):
    """Like `index_select`, but `width` dimensions count as one, and an index of any shape takes their place."""
    cdef Scope scope
    protect(&scope, input, index, None)
    cdef Tensor table = as_operand(op, input), places = checked_index(op, index)
    cdef const Shape* old = &table.view.layout.shape
    cdef Shape shape = old[0], flat = vector_shape(places.view.layout.count)
    cdef int axis = parse_dim(op, dim, old.ndim), added = places.view.layout.shape.ndim
    if not 0 < width <= old.ndim - axis:
        raise IndexError(f"{op}: too many indices for shape {tuple(table.shape)}")
    if added == 1:
        return gather_span(op, table, Span(axis, axis + width), places)
    shape.ndim += added - width
    check_rank(op, shape.ndim)
    for d in range(axis, shape.ndim):
        shape.sizes[d] = places.view.layout.shape.sizes[d - axis] if d < axis + added else old.sizes[d - added + width]
    return reshape_to(gather_span(op, table, Span(axis, axis + width), reshape_to(places, &flat)), &shape)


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
    return scatter_into_zeros(op, picked, axis, places, shape.sizes[axis])


cdef Node writing_node(str op, Rule rule, Tensor target, Span span, Tensor index, Tensor source):
    cdef Node node = indexed_node(op, rule, target, span, index)
    node.connect(source)
    return node


cdef int add_in_place_rule(Node node, Tensor grad, Gradients inputs) except -1:
    cdef Tensor index = node.saved(1)
    if inputs.wants(2):
        inputs.add(2, gather_span(node.name, grad, span_of(node), index))
    return inputs.add(0, grad)


cdef int overwrite_rule(Node node, Tensor grad, Gradients inputs) except -1:
    cdef Tensor index = node.saved(1), taken = gather_span(node.name, grad, span_of(node), index)
    inputs.add(2, taken)
    if inputs.wants(0):
        grad = grad if inputs.may_overwrite else grad.clone()
        write(node.name, grad, span_of(node), index, taken.new_zeros(taken.shape), False)
        inputs.add(0, grad)
    return 0


cdef int write(str op, Tensor target, Span span, Tensor index, Tensor source, bint adds) except -1:
    check_devices(op, target, source)
    cdef Node node = None
    index = copy_if_aliased(index, target)
    if begin_write(op, target, needs_grad(source)):
        node = writing_node(op, add_in_place_rule if adds else overwrite_rule, target, span, index, source)
    source = dense(copy_if_aliased(source, target), target.view.dtype)
    if adds:
        scatter_add_into(op, target, source, span, index, False)
    else:
        copy_picked(op, source, target, span, index, True)
    return end_write(op, target, node)


cdef Tensor copy_if_aliased(Tensor operand, Tensor target):
    """The operand or, if a write to the target could change it, a copy."""
    return copied(operand, operand.view.dtype) if operand.view.data == target.view.data else apart_from(operand, target)


def adds_in_place(Tensor target not None):
    """Whether `write_picked` can add to this tensor."""
    return target.view.layout.contiguous and target.view.dtype == compute_dtype(target.view.dtype)


def write_picked(str op, Tensor target not None, int dim, int width, index, Tensor source not None, bint adds):
    """Write or add the source to the places that a gather would read, with `width` dimensions counting as one.

    Of several writes to one place the last wins. The gradient does not know that: the caller masks the others.
    """
    cdef Scope scope
    protect(&scope, target, index, source)
    cdef Tensor places = checked_index(op, index)
    cdef Span span = Span(dim, dim + width)
    if not fits(target, span, places, source) or (adds and not adds_in_place(target)):
        raise RuntimeError(
            f"{op}: cannot put shape {tuple(source.shape)} into shape {tuple(target.shape)} at dim={dim} "
            f"by an index of shape {tuple(places.shape)}"
        )
    write(op, target, span, places, source, adds)


cdef bint fits(Tensor table, Span span, Tensor index, Tensor picked) noexcept:
    cdef Shape shape = table.view.layout.shape
    if not 0 <= span.first < span.end <= shape.ndim:
        return False
    if index.view.layout.shape.ndim == 1:
        shape = picked_shape(table, span, index)
        return same_shape(&shape, &picked.view.layout.shape)
    shape.sizes[span.first] = index.view.layout.shape.sizes[span.first]
    return (
        span.end == span.first + 1 and same_shape(&shape, &index.view.layout.shape)
        and same_shape(&shape, &picked.view.layout.shape)
    )


def wrap_indices(str op, index, length):
    """Checked int64 indices, negative ones counted from the end. On a GPU a bad one is -1 and raises later."""
    cdef Scope scope
    protect(&scope, index, None, None)
    cdef Tensor given = dense(as_operand(op, index), INT64)
    cdef Tensor result = new_like(given)
    given.view.backend.wrap_indices(op, &result.view, &given.view, parse_int(op, "length", length))
    return result
