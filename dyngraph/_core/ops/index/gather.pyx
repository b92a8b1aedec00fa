"""Picking elements by an index tensor: gathering, the scattered sum that is its adjoint, and the scattered write.

Inside, an index has either the picked tensor's shape, or one dimension: then it picks whole slices. Nothing but the
places that it names is read or written, whatever the table's strides.
"""

from ...backend cimport LAST_TERM
from ...buffers cimport apart_from, around, converted, copied, dense, filled, reshaped
from ...dtypes cimport INT32, INT64, compute_dtype, is_complex, is_float
from ...layout cimport (
    Layout, broadcast_into, check_rank, check_shape, parse_dim, parse_int, product, settle, vector_shape,
)
from ...tensor cimport (
    Gradients, Node, Rule, Scope, alias, as_operand, check_devices, grad_mode, needs_grad, new_like, new_tensor,
    node_of, on_tape, protect, records, state_of, view_or_null,
)
from ..shape.complex_views cimport as_pairs
from ..shape.slicing cimport narrow_dim
from ..shape.views cimport expand_to, reshape_to
from ..tape.examples cimport stack_across
from ..tape.history cimport begin_write, end_write
from ..tape.tangents cimport declare_tangent, first_tangent

from .. import define
from ..create.constructors import count_up
from .indices import last_with_same_slot


cdef struct IndexState:
    Span span


cdef Tensor with_a_dimension(Tensor input):
    """A 0-d tensor counts as a vector of one element."""
    return input if input.view.layout.shape.ndim else as_vector(input)


cdef Tensor as_vector(Tensor input):
    cdef Shape shape = vector_shape(input.view.layout.count)
    return input if input.view.layout.shape.ndim == 1 else reshape_to(input, &shape)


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
    return record_gather(op, result, table, span, index)


cdef Tensor record_gather(str op, Tensor picked, Tensor table, Span span, Tensor index):
    if records(table, None, None):
        indexed_node(op, gather_rule, table, span, index).attach(picked)
    return picked


cdef int gather_rule(Node node, Tensor grad, Gradients inputs) except -1:
    cdef Span span = span_of(node)
    cdef Tensor index = node.saved(1), total
    cdef tuple batches = inputs.shared_by(0)
    if batches:
        # The look-ups of all examples of a `vmap` make one.
        dim = 0 if index.view.layout.shape.ndim == 1 else span.first
        index = stack_across(index, batches).movedim(0, dim).flatten(dim, dim + 1)
        grad = stack_across(grad, batches).movedim(0, span.first).flatten(span.first, span.first + 1)
    cdef bint is_large = grad.view.layout.count >= product(&node.first.shape, 0, node.first.shape.ndim) // 4
    if batches or node.dtype != compute_dtype(node.dtype) or (is_large and inputs.buffer(0, False) is None):
        total = scatter_into_zeros(node.name, grad, span.first, index, product(&node.first.shape, span.first, span.end))
        total = total if span.end == span.first + 1 else reshape_to(total, &node.first.shape)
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
    if table.view.layout.shape.ndim <= 1 and places.view.layout.shape.ndim <= 1:
        return take_span("gather", as_vector(table), single_dim(0), places)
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
        if table.view.layout.shape.ndim:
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
    cdef int axis = parse_dim(op, dim, table.view.layout.shape.ndim)
    if not 0 < width <= table.view.layout.shape.ndim - axis:
        raise IndexError(f"{op}: too many indices for shape {tuple(table.shape)}")
    return take_span(op, table, Span(axis, axis + width), places)


cdef Tensor take_span(str op, Tensor table, Span span, Tensor index):
    if index.view.layout.shape.ndim == 1:
        return gather_span(op, table, span, index)
    cdef Shape shape = spliced(op, table, span, &index.view.layout.shape)
    return reshape_to(gather_span(op, table, span, as_vector(index)), &shape)


cdef Shape spliced(str op, Tensor table, Span span, const Shape* inserted) except *:
    """The table's shape, with another in the place of the span."""
    cdef const Shape* old = &table.view.layout.shape
    cdef Shape shape = old[0]
    cdef int end = span.first + inserted.ndim
    shape.ndim += end - span.end
    check_rank(op, shape.ndim)
    for d in range(span.first, shape.ndim):
        shape.sizes[d] = inserted.sizes[d - span.first] if d < end else old.sizes[d - end + span.end]
    check_shape(op, &shape)
    return shape


@define.op(out=True)
def take(input, index):
    """The elements at positions of the flattened tensor, in the shape of the index."""
    cdef Scope scope
    protect(&scope, input, index, None)
    cdef Tensor table = with_a_dimension(as_operand("take", input))
    cdef Tensor positions = wrapped("take", checked_index("take", index), table.view.layout.count)
    return guard_index("take", take_span("take", table, Span(0, table.view.layout.shape.ndim), positions), index)


@define.op(out=True)
def take_along_dim(input, indices, dim=None):
    """`gather`, but the other dimensions broadcast and negative indices count from the end."""
    cdef Scope scope
    protect(&scope, input, indices, None)
    cdef str op = "take_along_dim"
    cdef Tensor table = as_operand(op, input), positions = checked_index(op, indices)
    cdef bint is_scalar = table.view.layout.shape.ndim == positions.view.layout.shape.ndim == 0
    if dim is None or is_scalar:
        table, positions = as_vector(table), as_vector(positions)
    cdef Shape whole = table.view.layout.shape, wanted = positions.view.layout.shape
    if whole.ndim != wanted.ndim:
        raise RuntimeError(f"{op}: shapes {tuple(input.shape)} and {tuple(indices.shape)} differ in rank")
    cdef int axis = parse_dim(op, dim or 0, whole.ndim)
    cdef int64_t length = whole.sizes[axis]
    whole.sizes[axis] = 1
    broadcast_into(op, &wanted, &whole)
    whole = wanted
    whole.sizes[axis] = length
    check_shape(op, &whole)
    positions = expand_to(op, wrapped(op, positions, length), &wanted)
    cdef Tensor result = gather_span(op, expand_to(op, table, &whole), single_dim(axis), positions)
    return guard_index(op, result.squeeze() if is_scalar and dim is not None else result, indices)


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
    """Of several writes to one place, only the last gets a gradient."""
    cdef Span span = span_of(node)
    cdef Tensor index = node.saved(1), taken
    cdef Shape shape = picked_shape(grad, span, index)
    if node.backend.scatter_gradient != NULL and not inputs.recording and is_float(node.dtype):
        grad = grad if inputs.may_overwrite and adds_in_place(grad) else copied(grad, compute_dtype(node.dtype))
        taken = new_tensor(&shape, grad.view.dtype, node.backend) if inputs.wants(2) else None
        withdraw(taken, grad, span, index)
    else:
        taken = only_last(gather_span(node.name, grad, span, index), span.first, index) if inputs.wants(2) else None
        if inputs.wants(0):
            grad = grad if inputs.may_overwrite else grad.clone()
            write(node.name, grad, span, index, filled(&shape, node.dtype, node.backend, 0), False)
    if taken is not None:
        inputs.add(2, taken)
    return inputs.add(0, grad)


cdef int withdraw(Tensor taken, Tensor grad, Span span, Tensor index) except -1:
    cdef View where, parts, whole = around(grad, span.first)
    cdef Shape shape = whole.layout.shape
    shape.sizes[1] = product(&grad.view.layout.shape, span.first, span.end)
    shape.sizes[2] = product(&grad.view.layout.shape, span.end, grad.view.layout.shape.ndim)
    whole, index = reshaped(&whole, shape), kernel_index(index, span.first, &where)
    if taken is not None:
        parts = around(taken, span.first)
    return whole.backend.scatter_gradient(
        &whole, <View*>NULL if taken is None else &parts, NULL, NULL, &where, LAST_TERM, True
    )


cdef Tensor only_last(Tensor taken, int dim, Tensor index):
    if taken.view.layout.shape.sizes[dim] <= 1:
        return taken
    column = (-1,) + (1,) * (taken.ndim - 1 - dim)
    last, own = last_with_same_slot(index, dim), count_up("scatter", taken.size(dim), taken.device).view(column)
    return taken.where((last if index.ndim > 1 else last.view(column)).eq(own), 0)


cdef int write(str op, Tensor target, Span span, Tensor index, Tensor source, bint adds) except -1:
    """Write or add the source to the places that a gather would read. Of several writes to one place the last wins."""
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


cdef bint adds_in_place(Tensor target) noexcept:
    """Whether `write` can add to this tensor."""
    return target.view.layout.contiguous and target.view.dtype == compute_dtype(target.view.dtype)


cdef Tensor wrapped(str op, Tensor index, int64_t length, Tensor earlier=None):
    """Checked int64 indices, negative ones counted from the end. On a GPU a bad one is -1 and raises later.

    With the `earlier` positions in other dimensions, they are positions in all of them, merged.
    """
    check_devices(op, index, earlier)
    index, earlier = dense(index, INT64), dense(earlier, INT64)
    cdef Tensor result = new_like(index)
    index.view.backend.wrap_indices(op, &result.view, &index.view, view_or_null(earlier), length)
    return result


cdef Node guarding_node(str op, Tensor tensor, Tensor index):
    cdef Node node = node_of(op, guard_rule, tensor)
    node.connect(None)
    node.save(1, index)
    return node


cdef int guard_rule(Node node, Tensor grad, Gradients inputs) except -1:
    node.saved(1)
    return inputs.add(0, grad)


declare_tangent(guard_rule, first_tangent)


cpdef Tensor guard_index(str op, Tensor result, Tensor index):
    """Have the backward of a new tensor raise if the index or mask, of which it used a copy, has changed since."""
    if on_tape(result):
        result.base = None
        guarding_node(op, result, index).attach(result)
    return result


cdef Tensor guard_index_in_place(str op, Tensor target, Tensor index):
    """`guard_index`, for a tensor that has just been written to."""
    if on_tape(target) and grad_mode() and begin_write(op, target, True):
        end_write(op, target, guarding_node(op, target, index))
    return target
