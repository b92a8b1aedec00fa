"""Views that show all of a tensor's elements: reshaping, permuting and expanding."""

from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uint8_t

from ...dtypes cimport BOOL, UINT8, DType, itemsize
from ...layout cimport (
    MAX_DIMS, DimMask, Layout, append_dim, as_tuple, broadcast_stride, broadcasts_to, check_rank, check_shape, dim_bit,
    parse_dim, parse_dims, parse_ints, product, restride, settle,
)
from ...tensor cimport Gradients, Node, Scope, alias, as_operand, node_of, protect, records, references, state_of
from ..create.copy cimport duplicate
from ..tape.history cimport pass_through, still_a_view, view_of
from ..tape.tangents cimport declare_tangent

from .. import define
from ..define.checks import require


cdef Tensor try_view(str op, Tensor input, const Shape* shape):
    """None if the strides do not allow it."""
    cdef Tensor result = view_of(input)
    result.view.layout.shape = shape[0]
    if not restride(&input.view.layout, &result.view.layout):
        return None
    if records(input, None, None):
        node_of(op, reshape_rule, input).attach(result)
    return result


cdef int reshape_rule(Node node, Tensor grad, Gradients inputs) except -1:
    return inputs.add(0, reshape_to(grad, &node.first.shape))


cdef object reshape_tangent(Node node, list tangents):
    return reshape_to(tangents[0], &node.shape)


declare_tangent(reshape_rule, reshape_tangent)


cdef Tensor reshape_to(Tensor input, const Shape* shape):
    cdef Tensor result = try_view("reshape", input, shape)
    return result if result is not None else try_view("reshape", duplicate(input, input.view.dtype), shape)


def reshaped_copy(input, sizes):
    """A copy in another shape. Unlike a reshaped `clone`, it is no view."""
    cdef Scope scope
    protect(&scope, input, None, None)
    cdef Tensor x = as_operand("reshape", input)
    cdef Shape shape
    parse_ints("reshape", sizes, &shape)
    resolve_sizes("reshape", &shape, x.view.layout.count)
    cdef Tensor result = reshape_to(duplicate(x, x.view.dtype), &shape)
    result.base = None
    return result


cdef int resolve_sizes(str op, Shape* shape, int64_t count) except -1:
    """Work out a size given as -1, and check that the shape holds `count` elements."""
    cdef Shape asked = shape[0]
    cdef int free = -1
    for d in range(shape.ndim):
        if shape.sizes[d] == -1 and free < 0:
            free = d
            shape.sizes[d] = 1
        elif shape.sizes[d] < 0:
            raise RuntimeError(f"{op}: shape {as_tuple(&asked)} is invalid; one size may be -1, and no other negative")
    check_shape(op, shape)
    cdef int64_t known = product(shape, 0, shape.ndim)
    if free >= 0 and known > 0 and count % known == 0:
        shape.sizes[free] = count // known
    elif free >= 0 or known != count:
        raise RuntimeError(f"{op}: shape {as_tuple(&asked)} is invalid for {count} elements")
    return 0


@define.op
def reshape(input, *sizes, shape=None):
    """The same elements in another shape: a view if the strides allow it, else a copy. One size may be -1."""
    cdef Scope scope
    protect(&scope, input, None, None)
    cdef Shape wanted
    parse_ints("reshape", sizes if shape is None else (*sizes, shape), &wanted)
    resolve_sizes("reshape", &wanted, as_operand("reshape", input).view.layout.count)
    return reshape_to(input, &wanted)


cdef Tensor view_as_dtype(Tensor input, int dtype):
    """Outside the graph. If the item size differs, so does the last dimension."""
    cdef Tensor result = alias(input)
    cdef Layout* layout = &result.view.layout
    cdef int64_t old = itemsize(input.view.dtype), new = itemsize(dtype)
    cdef int last = layout.shape.ndim - 1
    result.view.dtype = dtype
    if dtype == BOOL and input.view.dtype != BOOL:
        require(view_as_dtype(input, UINT8).le(1), RuntimeError, "view: only bytes of 0 or 1 can be read as bool")
    if <size_t>input.view.data % new and layout.contiguous and getattr(input.storage.owner, "may_be_copied", False):
        return view_as_dtype(duplicate(input, input.view.dtype), dtype)
    if old == new:
        return result
    cdef bint fits = last >= 0 and layout.strides[last] == 1 and <size_t>input.view.data % new == 0
    for d in range(last + 1):
        length = &layout.shape.sizes[d] if d == last else &layout.strides[d]
        fits &= length[0] * old % new == 0
        length[0] = length[0] * old // new
    if not fits:
        raise RuntimeError(
            f"view: {input.dtype.name} of shape {tuple(input.shape)}, strides {input.stride()} and offset "
            f"{input.storage_offset()} does not divide into whole {result.dtype.name} elements"
        )
    settle(layout)
    return result


@define.op(at="Tensor")
def view(Tensor self not None, *sizes, size=None, dtype=None):
    """The same memory in another shape. One size may be -1. Given a dtype, the same bytes read as that."""
    cdef Scope scope
    protect(&scope, self, None, None)
    if dtype is not None:
        if sizes or size is not None or not isinstance(dtype, DType):
            raise TypeError(f"view: expected either a shape or a dtype, got {sizes or size} and dtype={dtype!r}")
        sizes = (dtype,)
    if len(sizes) == 1 and isinstance(sizes[0], DType):
        return view_as_dtype(self, (<DType>sizes[0]).code)
    cdef Shape wanted
    parse_ints("view", sizes if size is None else (*sizes, size), &wanted)
    resolve_sizes("view", &wanted, self.view.layout.count)
    cdef Tensor result = try_view("view", self, &wanted)
    if result is None:
        raise RuntimeError(
            f"view: shape {tuple(self.shape)} with strides {self.stride()} cannot be viewed as {as_tuple(&wanted)}; "
            "use reshape"
        )
    return result


@define.op
def flatten(input, start_dim=0, end_dim=-1):
    """Merge the dimensions from `start_dim` to `end_dim` into one."""
    cdef Scope scope
    protect(&scope, input, None, None)
    cdef const Shape* old = &as_operand("flatten", input).view.layout.shape
    cdef int first = parse_dim("flatten", start_dim, old.ndim), last = parse_dim("flatten", end_dim, old.ndim)
    if first > last:
        raise RuntimeError(f"flatten: start_dim {start_dim} comes after end_dim {end_dim}")
    if first == last and old.ndim:
        return input
    cdef Shape shape = old[0]
    shape.ndim = max(old.ndim, 1) - (last - first)
    shape.sizes[first] = product(old, first, min(last + 1, old.ndim))
    for d in range(first + 1, shape.ndim):
        shape.sizes[d] = old.sizes[d + last - first]
    return reshape_to(input, &shape)


@define.op
def unflatten(input, dim, sizes):
    """Split one dimension into several. One size may be -1."""
    cdef tuple old = as_tuple(&as_operand("unflatten", input).view.layout.shape)
    cdef int axis = parse_dim("unflatten", dim, len(old))
    cdef Shape parts
    parse_ints("unflatten", sizes, &parts)
    resolve_sizes("unflatten", &parts, input.size(axis))
    return reshape(input, old[:axis] + as_tuple(&parts) + old[axis + 1:])


@define.op(in_place="layout")
def squeeze(input, dim=None, *more):
    """Drop the dimensions of size 1: all of them, or those among `dim`."""
    cdef Scope scope
    protect(&scope, input, None, None)
    if more:
        dim = (dim, *more)
    cdef const Shape* old = &as_operand("squeeze", input).view.layout.shape
    cdef DimMask mask = 0 if isinstance(dim, (tuple, list)) and not dim else parse_dims("squeeze", dim, old.ndim)
    cdef Shape shape = old[0]
    shape.ndim = 0
    for d in range(old.ndim):
        if old.sizes[d] != 1 or not mask >> d & 1:
            shape.sizes[shape.ndim] = old.sizes[d]
            shape.ndim += 1
    return try_view("squeeze", input, &shape)


@define.op(in_place="layout")
def unsqueeze(input, dim=None):
    """Insert a dimension of size 1."""
    cdef Scope scope
    protect(&scope, input, None, None)
    cdef const Shape* old = &as_operand("unsqueeze", input).view.layout.shape
    cdef Shape shape
    shape.ndim = old.ndim + 1
    if shape.ndim > MAX_DIMS:
        check_rank("unsqueeze", shape.ndim)
    cdef int new = parse_dim("unsqueeze", dim, shape.ndim)
    for d in range(old.ndim):
        shape.sizes[d + (d >= new)] = old.sizes[d]
    shape.sizes[new] = 1
    return try_view("unsqueeze", input, &shape)


cdef struct PermuteState:
    uint8_t inverse[MAX_DIMS]


cdef Tensor permute_dims(str op, Tensor input, const uint8_t* order):
    cdef Tensor result = view_of(input)
    cdef const Layout* old = &input.view.layout
    cdef Node node
    result.view.layout.shape.ndim = 0
    for d in range(old.shape.ndim):
        append_dim(&result.view.layout, old.shape.sizes[order[d]], old.strides[order[d]])
    settle(&result.view.layout)
    if records(input, None, None):
        node = node_of(op, permute_rule, input)
        for d in range(old.shape.ndim):
            state_of[PermuteState](node).inverse[order[d]] = d
        node.attach(result)
    return result


cdef int permute_rule(Node node, Tensor grad, Gradients inputs) except -1:
    return inputs.add(0, permute_dims("permute", grad, state_of[PermuteState](node).inverse))


cdef object permute_tangent(Node node, list tangents):
    cdef uint8_t order[MAX_DIMS]
    for d in range(node.shape.ndim):
        order[state_of[PermuteState](node).inverse[d]] = d
    return permute_dims("permute", tangents[0], order)


declare_tangent(permute_rule, permute_tangent)


cdef Tensor transpose_dims(Tensor input, int first, int second):
    cdef uint8_t order[MAX_DIMS]
    for d in range(input.view.layout.shape.ndim):
        order[d] = second if d == first else first if d == second else d
    return permute_dims("transpose", input, order)


@define.op
def permute(input, *order, dims=None):
    """Reorder the dimensions."""
    cdef Scope scope
    protect(&scope, input, None, None)
    cdef int ndim = as_operand("permute", input).view.layout.shape.ndim
    cdef DimMask seen = 0
    cdef Shape axes
    cdef uint8_t sources[MAX_DIMS]
    parse_ints("permute", order if dims is None else (*order, dims), &axes)
    for d in range(axes.ndim):
        sources[d] = parse_dim("permute", axes.sizes[d], ndim)
        seen |= dim_bit(sources[d])
    if axes.ndim != ndim or seen != dim_bit(ndim) - 1:
        raise RuntimeError(f"permute: {as_tuple(&axes)} does not name each of the {ndim} dimensions once")
    return permute_dims("permute", input, sources)


@define.op(aliases="moveaxis")
def movedim(input, source, destination):
    """Move dimensions to new places; the others keep their order."""
    cdef Scope scope
    protect(&scope, input, None, None)
    cdef int ndim = as_operand("movedim", input).view.layout.shape.ndim, rest = 0
    cdef DimMask moved = 0, taken = 0
    cdef Shape old, new
    cdef uint8_t order[MAX_DIMS]
    parse_ints("movedim", tuple(source) if type(source) is range else source, &old)
    parse_ints("movedim", tuple(destination) if type(destination) is range else destination, &new)
    cdef bint fits = old.ndim == new.ndim
    for index in range(min(old.ndim, new.ndim)):
        dim, place = parse_dim("movedim", old.sizes[index], ndim), parse_dim("movedim", new.sizes[index], ndim)
        fits &= not (moved & dim_bit(dim) or taken & dim_bit(place))
        order[place], moved, taken = dim, moved | dim_bit(dim), taken | dim_bit(place)
    if not fits:
        raise RuntimeError(f"movedim: {source} and {destination} must name equally many dimensions, each once")
    for place in range(ndim):
        if not taken & dim_bit(place):
            while moved & dim_bit(rest):
                rest += 1
            order[place], rest = rest, rest + 1
    return permute_dims("permute", input, order)


@define.op(in_place="layout")
def transpose(input, dim0, dim1):
    """Exchange two dimensions."""
    cdef Scope scope
    protect(&scope, input, None, None)
    cdef int ndim = as_operand("transpose", input).view.layout.shape.ndim
    return transpose_dims(input, parse_dim("transpose", dim0, ndim), parse_dim("transpose", dim1, ndim))


@define.op(in_place="layout")
def t(input):
    """The transpose of a matrix; a vector or a scalar stays as it is."""
    cdef Scope scope
    protect(&scope, input, None, None)
    cdef int ndim = as_operand("t", input).view.layout.shape.ndim
    if ndim > 2:
        raise RuntimeError(f"t: expected at most 2 dimensions, got shape {tuple(input.shape)}; use transpose")
    return transpose_dims(input, 0, max(ndim - 1, 0))


@define.op(name="T", at="Tensor", attribute=True)
def reversed_dims(Tensor self not None):
    """The tensor with its dimensions in reverse order."""
    return permute(self, tuple(range(self.ndim - 1, -1, -1)))


@define.op(name="mT", at="Tensor", attribute=True)
def matrix_transpose(Tensor self not None):
    """The tensor with its last two dimensions exchanged."""
    cdef Scope scope
    protect(&scope, self, None, None)
    if self.ndim < 2:
        raise RuntimeError(f"mT: expected a matrix or a batch of them, got shape {tuple(self.shape)}")
    return transpose_last_two(self)


cdef Tensor expand_to(str op, Tensor input, const Shape* shape):
    if not broadcasts_to(&input.view.layout.shape, shape):
        raise RuntimeError(f"{op}: cannot expand shape {tuple(input.shape)} to {as_tuple(shape)}")
    cdef Tensor result = view_of(input)
    result.view.layout.shape.ndim = 0
    for d in range(shape.ndim):
        append_dim(&result.view.layout, shape.sizes[d], broadcast_stride(&input.view.layout, d, shape.ndim))
    settle(&result.view.layout)
    if records(input, None, None):
        node_of(op, pass_through, input).attach(result)
    return result


@define.op(at="Tensor")
def expand(Tensor self not None, *sizes, size=None):
    """Repeat dimensions of size 1, and add leading ones, without copying. A size of -1 keeps a dimension."""
    cdef Scope scope
    protect(&scope, self, None, None)
    cdef Shape shape
    parse_ints("expand", sizes if size is None else (*sizes, size), &shape)
    cdef int extra = shape.ndim - self.view.layout.shape.ndim
    for d in range(max(extra, 0), shape.ndim):
        if shape.sizes[d] == -1:
            shape.sizes[d] = self.view.layout.shape.sizes[d - extra]
    check_shape("expand", &shape)
    return expand_to("expand", self, &shape)


@define.op(at="Tensor")
def detach_(Tensor self not None):
    """Cut this tensor out of its graph, and return it."""
    # Some results are views of a temporary that nobody else can see.
    if still_a_view(self) and references(<PyObject*>self.base) > 1:
        raise RuntimeError("detach_: a view cannot be detached in place; use detach()")
    if self.is_leaf and self.node is not None and self.node.rule == NULL:
        self.node.tangents = []
    else:
        self.tracked, self.node = False, None
    self.base = None
    return self.requires_grad_(False)
