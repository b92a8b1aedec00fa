"""Writing and reducing by index: the `scatter` and `index_` families.

Each sends the elements of a source to slots along one dimension. As in `gather`, the index has either the source's
shape, or one dimension: then it sends whole slices. Nothing here depends on the order in which a device works.
"""

from libc.stdint cimport int64_t

from ...backend cimport LAST_TERM, PRODUCT_OF_TERMS, SUM_OF_TERMS, View
from ...buffers cimport around, copied, dense
from ...dtypes cimport compute_dtype, is_complex, is_inexact
from ...layout cimport Shape, as_tuple, parse_dim, same_shape
from ...tensor cimport (
    Gradients, Node, Scope, as_operand, check_devices, needs_grad, new_like, node_of, protect, state_of,
)
from ..create.copy cimport assign, cast, duplicate
from ..shape.slicing cimport narrow_dim
from ..shape.views cimport expand_to, reshape_to
from ..tape.history cimport begin_write, end_write
from .gather cimport (
    adds_in_place, as_vector, checked_index, copy_if_aliased, gather_span, guard_index, guard_index_in_place,
    kernel_index, single_dim, with_a_dimension, wrapped, write,
)

from ...dtypes import check_storable
from .. import define
from ..tape.composed import composed_gradients
from .composed_scatter import combined
from .indices import last_with_same_slot

# In the order of `Merging`, after its first.
cdef tuple REDUCTIONS = ("sum", "mean", "prod", "amax", "amin")


cdef struct MergeState:
    int dim, how
    bint include_self


cdef inline bint has_kernel(Tensor table) noexcept:
    return table.view.backend.scatter_reduce != NULL and not is_complex(table.view.dtype)


cdef int merge_into(str op, Tensor table, Tensor slots, Tensor source, MergeState how) except -1:
    """The table is dense. Nothing is recorded."""
    cdef View where, whole = around(table, how.dim)
    source = dense(copy_if_aliased(source, table), table.view.dtype)
    slots = kernel_index(copy_if_aliased(slots, table), how.dim, &where)
    cdef View parts = around(source, how.dim)
    return table.view.backend.scatter_reduce(op, &whole, &parts, &where, how.how, how.include_self)


cdef Tensor merged(str op, Tensor base, Tensor slots, Tensor source, MergeState how):
    """A new tensor, perhaps of a wider dtype. The base may be overwritten afterwards."""
    cdef Tensor result
    cdef int dtype = compute_dtype(base.view.dtype)
    if how.how == SUM_OF_TERMS and how.include_self:
        result = duplicate(base, dtype)
        write(op, result, single_dim(how.dim), slots, source, True)
        return result
    if not has_kernel(base):
        result = combined(op, base, how.dim, slots, source, REDUCTIONS[how.how - 1], how.include_self)
        return guard_index(op, result, slots)
    result = duplicate(base, dtype)
    if not begin_write(op, result, needs_grad(source)):
        merge_into(op, result, slots, source, how)
        return result
    base, source, result = result, cast(source, dtype), copied(result, dtype)
    merge_into(op, result, slots, source, how)
    cdef Node node = node_of(op, merge_rule, base)
    node.connect(None)
    node.connect(source)
    node.save(0, base)
    node.save(1, slots)
    node.save(2, source)
    state_of[MergeState](node)[0] = how
    return node.attach(result)


cdef int merge_rule(Node node, Tensor grad, Gradients inputs) except -1:
    cdef MergeState how = state_of[MergeState](node)[0]
    cdef Tensor base = node.saved(0), slots = node.saved(1), source = node.saved(2), by_base, by_source
    cdef View where, whole, parts, table, picked
    if inputs.recording:
        by_base, by_source = composed_gradients(
            composition(node.name, how.dim, slots, REDUCTIONS[how.how - 1], how.include_self), (base, source),
            (inputs.wants(0), inputs.wants(2)), (grad,),
        )
    else:
        source, slots = dense(source, node.dtype), kernel_index(slots, how.dim, &where)
        by_base, by_source = grad if inputs.may_overwrite else copied(grad, node.dtype), new_like(source)
        whole, parts = around(by_base, how.dim), around(by_source, how.dim)
        table, picked = around(base, how.dim), around(source, how.dim)
        node.backend.scatter_gradient(&whole, &parts, &table, &picked, &where, how.how, how.include_self)
    if inputs.wants(2):
        inputs.add(2, by_source)
    return inputs.add(0, by_base) if inputs.wants(0) else 0


cdef object composition(op, dim, slots, reduce, include_self):
    return lambda base, source: [combined(op, base, dim, slots, source, reduce, include_self)]


cdef int send(
    str op, Tensor target, Span span, Tensor slots, Tensor source, int how, bint include_self=True
) except -1:
    """Write or reduce into the target, at a cost that follows the source. The span's dimensions count as one."""
    cdef bint adds = how == SUM_OF_TERMS and include_self and adds_in_place(target)
    if adds or how == LAST_TERM or source.view.layout.count == 0:
        return write(op, target, span, slots, source, adds)
    check_devices(op, target, slots)
    check_devices(op, target, source)
    cdef MergeState merging = MergeState(dim=span.first, how=how, include_self=include_self)
    if target.view.layout.count > 16 * source.view.layout.count + 4096:
        # The named places are reduced in a copy, each in the place of its last sender.
        named = gather_span(op, target, span, slots)
        source = merged(op, named, last_with_same_slot(slots, span.first), source, merging)
        return write(op, target, span, slots, source, False)
    cdef bint single = span.end == span.first + 1
    if single and has_kernel(target) and adds_in_place(target) and not begin_write(op, target, needs_grad(source)):
        merge_into(op, target, slots, source, merging)
        return end_write(op, target, None)
    cdef Tensor base = target if single else target.flatten(span.first, span.end - 1)
    cdef Tensor result = merged(op, base, slots, source, merging)
    return assign(op, target, result if single else reshape_to(result, &target.view.layout.shape))


cdef Tensor as_source(str op, object value, Tensor target):
    cdef Tensor source = as_operand(op, value)
    if source.view.dtype != target.view.dtype:
        raise RuntimeError(f"{op}: cannot put {source.dtype.name} values into a {target.dtype.name} tensor")
    return source


cdef Tensor repeated(str op, object value, Tensor like, const Shape* shape):
    """A number or a 0-d tensor, as a source of that shape."""
    if not isinstance(value, Tensor):
        check_storable(op, value, like.dtype)
        return expand_to(op, like.new_full((), value), shape)
    if value.ndim:
        raise RuntimeError(f"{op}: the value must be a number or a 0-d tensor, got shape {tuple(value.shape)}")
    if value.is_complex() and not is_complex(like.view.dtype):
        raise RuntimeError(f"{op}: a {value.dtype.name} value cannot be stored in a {like.dtype.name} tensor")
    return expand_to(op, value.to(like), shape)


cdef int parse_reduction(str op, object reduce) except -1:
    reduce = "amax" if reduce == "max" else "amin" if reduce == "min" else reduce
    if reduce not in REDUCTIONS:
        raise RuntimeError(f"{op}: reduce must be one of {REDUCTIONS}, got {reduce!r}")
    return REDUCTIONS.index(reduce) + 1


cdef Tensor send_elements(str op, Tensor input, object dim, object index, object src, int how, bint include_self):
    cdef Scope scope
    protect(&scope, input, index, src)
    cdef int axis = parse_dim(op, dim, input.view.layout.shape.ndim)
    cdef Tensor base = with_a_dimension(input), slots = with_a_dimension(checked_index(op, index))
    cdef Tensor source = with_a_dimension(as_source(op, src, input))
    cdef const Shape* shape = &slots.view.layout.shape
    if slots.view.layout.count == 0:
        # Nothing changes, but the source still gets its gradient.
        return input.add_(source.reshape(-1)[:0].sum()) if needs_grad(source) else input
    cdef bint fits = shape.ndim == base.view.layout.shape.ndim == source.view.layout.shape.ndim
    for d in range(shape.ndim if fits else 0):
        size, room = shape.sizes[d], shape.sizes[d] if d == axis else base.view.layout.shape.sizes[d]
        fits &= size <= min(room, source.view.layout.shape.sizes[d])
        if size < source.view.layout.shape.sizes[d]:
            source = narrow_dim(source, d, 0, size, True)
        if size < room:
            base = narrow_dim(base, d, 0, size, True)
    if not fits:
        raise RuntimeError(
            f"{op}: an index of shape {tuple(index.shape)} does not fit an input of shape {tuple(input.shape)} "
            f"and a source of shape {tuple(src.shape)} at dim={dim}"
        )
    send(op, base, single_dim(axis), slots, source, how, include_self)
    return input


@define.op(in_place="writes", out=True)
def scatter(input, dim, index, src=None, *, value=None, reduce=None):
    """For dim=0, `out[index[i][j]][j] = src[i][j]`. Of several writes the last wins, and only it gets a gradient.

    The source may be a number. `reduce` may be "add" or "multiply".
    """
    if (src is None) == (value is None):
        raise TypeError(f"scatter: expected either src or value, got src={src} and value={value}")
    if reduce is not None and reduce not in ("add", "multiply"):
        raise RuntimeError(f"scatter: reduce must be 'add' or 'multiply', got {reduce!r}")
    cdef Shape shape = checked_index("scatter", index).view.layout.shape
    given = value if src is None else src
    given = given if isinstance(given, Tensor) else repeated("scatter", given, input, &shape)
    how = LAST_TERM if reduce is None else SUM_OF_TERMS if reduce == "add" else PRODUCT_OF_TERMS
    return send_elements("scatter", input, dim, index, given, how, True)


@define.op(in_place="writes", out=True)
def scatter_add(input, dim, index, src):
    """For dim=0, `out[index[i][j]][j] += src[i][j]`."""
    return send_elements("scatter_add", input, dim, index, src, SUM_OF_TERMS, True)


@define.op(in_place="writes", out=True)
def scatter_reduce(input, dim, index, src, reduce, *, include_self=True):
    """Like `scatter`, but all that meets in an element is reduced by "sum", "prod", "mean", "amax" or "amin"."""
    cdef int how = parse_reduction("scatter_reduce", reduce)
    return send_elements("scatter_reduce", input, dim, index, src, how, include_self)


cdef Tensor slice_slots(str op, Tensor base, int axis, object index, Shape* shape):
    """The index as a vector. `shape` gets that of the slices that it names."""
    cdef Tensor slots = with_a_dimension(checked_index(op, index))
    if slots.view.layout.shape.ndim > 1:
        raise IndexError(f"{op}: the index must be a vector, got shape {tuple(index.shape)}")
    shape[0] = base.view.layout.shape
    shape.sizes[axis] = slots.view.layout.count
    return slots


cdef Tensor send_slices(str op, Tensor input, object dim, object index, object source, int how, bint include_self):
    cdef Scope scope
    protect(&scope, input, index, source)
    cdef Shape shape
    cdef int axis = parse_dim(op, dim, input.view.layout.shape.ndim)
    cdef Tensor base = with_a_dimension(input), slots = slice_slots(op, base, axis, index, &shape)
    cdef Tensor slices = with_a_dimension(as_source(op, source, input))
    if not same_shape(&slices.view.layout.shape, &shape):
        raise RuntimeError(f"{op}: expected a source of shape {as_tuple(&shape)}, got {tuple(source.shape)}")
    send(op, base, single_dim(axis), slots, slices, how, include_self)
    return input


@define.op(in_place="writes", out=True)
def index_add(input, dim, index, source, *, alpha=1):
    """For dim=0, `out[index[i]] += alpha * source[i]`."""
    if alpha != 1:
        if is_inexact(as_operand("index_add", source).view.dtype):
            source = source * alpha
        elif alpha % 1:
            raise RuntimeError(f"index_add: alpha must be whole for a {source.dtype.name} source, got {alpha}")
        else:
            source = source * source.new_full((), alpha)
    return send_slices("index_add", input, dim, index, source, SUM_OF_TERMS, True)


@define.op(in_place="writes", out=True)
def index_copy(input, dim, index, source):
    """For dim=0, `out[index[i]] = source[i]`. Of several writes the last wins, and only it gets a gradient."""
    return send_slices("index_copy", input, dim, index, source, LAST_TERM, True)


@define.op(in_place="writes", out=True)
def index_reduce(input, dim, index, source, reduce, *, include_self=True):
    """`scatter_reduce` of whole slices, by a vector of indices."""
    return send_slices("index_reduce", input, dim, index, source, parse_reduction("index_reduce", reduce), include_self)


@define.op(in_place="writes")
def index_fill(input, dim, index, value):
    """For dim=0, `out[index[i]] = value`, which is a number or a 0-d tensor. Negative indices count from the end."""
    cdef Scope scope
    protect(&scope, input, index, value)
    cdef str op = "index_fill"
    cdef Shape shape
    cdef int axis = parse_dim(op, dim, (<Tensor>input).view.layout.shape.ndim)
    cdef Tensor base = with_a_dimension(input), slots = slice_slots(op, base, axis, index, &shape)
    if value is None:
        raise TypeError(f"{op}: the value must be a number or a 0-d tensor, got None")
    slots = wrapped(op, slots, base.view.layout.shape.sizes[axis])
    write(op, base, single_dim(axis), slots, repeated(op, value, input, &shape), False)
    return guard_index_in_place(op, input, index)


@define.op(in_place="writes")
def put(input, index, source, accumulate=False):
    """A copy with the source's elements at positions of the flattened tensor, or added there with `accumulate`."""
    cdef Scope scope
    protect(&scope, input, index, source)
    cdef Tensor base = with_a_dimension(input), slots = as_vector(checked_index("put", index))
    cdef Tensor values = as_vector(as_source("put", source, input))
    cdef int64_t count = slots.view.layout.count
    if count != values.view.layout.count:
        raise IndexError(f"put: got {count} positions for {len(values)} values")
    slots = wrapped("put", slots, base.view.layout.count)
    send("put", base, Span(0, base.view.layout.shape.ndim), slots, values, SUM_OF_TERMS if accumulate else LAST_TERM)
    return guard_index_in_place("put", input, index)
