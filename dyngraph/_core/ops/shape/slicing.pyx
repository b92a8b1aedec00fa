"""Views that show part of a tensor: basic indexing and splitting."""

from cpython.number cimport PyIndex_Check

from ...batches cimport differs
from ...dtypes cimport is_integer, itemsize
from ...layout cimport (
    MAX_DIMS, Layout, Shape, append_dim, ceil_div, check_rank, check_shape, parse_dim, parse_int, set_dense, settle,
)
from ...tensor cimport Scope, as_operand, protect, records
from ...upcalls cimport upward
from ..create.copy cimport assign
from ..tape.history cimport view_of, window_node

from numpy import ndarray

from .. import define

cdef extern from "Python.h":
    Py_ssize_t PyNumber_AsSsize_t(object index, void* error) except? -1
    int PySlice_Unpack(object slice, Py_ssize_t* start, Py_ssize_t* stop, Py_ssize_t* step) except -1
    Py_ssize_t PySlice_AdjustIndices(Py_ssize_t length, Py_ssize_t* start, Py_ssize_t* stop, Py_ssize_t step)

cdef int SHORT_LIST = 32
cdef int64_t MOST_EMPTY_SECTIONS = 1 << 20
cdef tuple INDEX_TYPES = (Tensor, ndarray, list, tuple, range, slice)


# A basic index, which can be applied to any layout of one shape.
cdef struct Selection:
    int64_t starts[MAX_DIMS]  # along each old dimension
    Shape shape
    int sources[MAX_DIMS]  # the old dimension behind each new one, or -1
    int64_t steps[MAX_DIMS]


cdef inline int keep_dim(Selection* selection, int source, int64_t size, int64_t step) except -1:
    if selection.shape.ndim == MAX_DIMS:
        check_rank("indexing", MAX_DIMS + 1)
    selection.sources[selection.shape.ndim] = source
    selection.shape.sizes[selection.shape.ndim] = size
    selection.steps[selection.shape.ndim] = step
    selection.shape.ndim += 1
    return 0


cdef inline int64_t apply_selection(const Selection* selection, const Layout* old, Layout* new) noexcept:
    """Return the offset of the first element."""
    cdef int64_t offset = 0
    new.shape.ndim = 0
    for d in range(selection.shape.ndim):
        source = selection.sources[d]
        append_dim(new, selection.shape.sizes[d], 1 if source < 0 else old.strides[source] * selection.steps[d])
    settle(new)
    for d in range(old.shape.ndim):
        offset += selection.starts[d] * old.strides[d]
    return offset if new.count else 0


cdef Tensor select_view(Tensor input, const Selection* selection):
    cdef Tensor result = view_of(input)
    cdef Layout whole, window
    cdef int64_t offset = apply_selection(selection, &input.view.layout, &result.view.layout)
    result.view.data += offset * itemsize(input.view.dtype)
    if records(input, None, None):
        set_dense(&whole, &input.view.layout.shape)
        offset = apply_selection(selection, &whole, &window)
        window_node("slice", input.node, &window, offset * itemsize(input.view.dtype)).attach(result)
    return result


cdef Tensor narrow_dim(Tensor input, int dim, int64_t start, int64_t length, bint keepdim):
    cdef Selection selection
    selection.shape.ndim = 0
    for d in range(input.view.layout.shape.ndim):
        selection.starts[d] = start if d == dim else 0
        if d != dim or keepdim:
            keep_dim(&selection, d, length if d == dim else input.view.layout.shape.sizes[d], 1)
    return select_view(input, &selection)


cdef inline bint is_basic(object item) except -1:
    if type(item) is int or type(item) is slice or item is None or item is Ellipsis:
        return True
    if isinstance(item, Tensor):
        view = &(<Tensor>item).view
        return view.layout.shape.ndim == 0 and is_integer(view.dtype) and not differs(view)
    return PyIndex_Check(item) and not isinstance(item, (bool, ndarray))


cdef int64_t parse_index(str op, object index, int dim, int64_t size) except -1:
    cdef int64_t value = PyNumber_AsSsize_t(index, NULL) if type(index) is int else parse_int(op, "the index", index)
    if not -size <= value < size:
        raise IndexError(f"{op}: index {int(index)} is out of range for dimension {dim} of size {size}")
    return value + size if value < 0 else value


cdef Tensor basic_view(Tensor input, tuple items):
    """None if the index is not made of integers, slices, None and `...` alone."""
    cdef Scope scope
    protect(&scope, input, None, None)
    cdef const Shape* shape = &input.view.layout.shape
    cdef Py_ssize_t start, stop, step, length, named = 0, ellipses = 0
    cdef int dim = 0
    cdef Selection selection
    for item in items:
        if not is_basic(item):
            return None
        ellipses += item is Ellipsis
        named += item is not None and item is not Ellipsis
    if named > shape.ndim or ellipses > 1:
        raise IndexError(f"indexing: too many indices for shape {tuple(input.shape)}: {items}")
    selection.shape.ndim = 0
    for item in items:
        if type(item) is slice:
            PySlice_Unpack(item, &start, &stop, &step)
            length = PySlice_AdjustIndices(shape.sizes[dim], &start, &stop, step)
            selection.starts[dim] = start
            keep_dim(&selection, dim, length, step if length > 1 else 1)
            dim += 1
        elif item is None:
            keep_dim(&selection, -1, 1, 1)
        elif item is Ellipsis:
            dim = keep_whole(&selection, shape, dim, dim + shape.ndim - named)
        else:
            selection.starts[dim] = parse_index("indexing", item, dim, shape.sizes[dim])
            dim += 1
    keep_whole(&selection, shape, dim, shape.ndim)
    return select_view(input, &selection)


cdef inline int keep_whole(Selection* selection, const Shape* shape, int begin, int end) except -1:
    for d in range(begin, end):
        selection.starts[d] = 0
        keep_dim(selection, d, shape.sizes[d], 1)
    return end


cdef tuple index_items(object index):
    """As in PyTorch, a short list stands for a tuple unless it holds only numbers."""
    if isinstance(index, tuple):
        return tuple(index)
    if isinstance(index, list) and len(index) < SHORT_LIST:
        for item in index:
            if item is None or item is Ellipsis or isinstance(item, INDEX_TYPES):
                return tuple(index)
    return (index,)


cdef object get_item(object tensor, object index):
    cdef tuple items = index_items(index)
    cdef Tensor view = basic_view(<Tensor>tensor, items)
    return view if view is not None else upward.read_advanced(tensor, items)


cdef int set_item(object tensor, object index, object value) except -1:
    cdef tuple items = index_items(index)
    cdef Tensor view = basic_view(<Tensor>tensor, items)
    if isinstance(value, (ndarray, list, tuple)):
        value = tensor.new_tensor(value)
    if view is None:
        upward.write_advanced(tensor, items, value)
        return 0
    while isinstance(value, Tensor) and value.ndim > view.view.layout.shape.ndim and len(value) == 1:
        value = value[0]
    return assign("index assignment", view, value)


cdef int parse_axis(str op, object input, object dim) except -1:
    if as_operand(op, input).view.layout.shape.ndim == 0:
        raise RuntimeError(f"{op}: a 0-d tensor has no dimension {dim}")
    return parse_dim(op, dim, (<Tensor>input).view.layout.shape.ndim)


cdef inline int64_t size_along(Tensor input, int axis) noexcept:
    return input.view.layout.shape.sizes[axis]


@define.op
def select(input, dim, index):
    """The slice at one index of a dimension, without that dimension."""
    cdef Scope scope
    protect(&scope, input, None, None)
    cdef int axis = parse_axis("select", input, dim)
    return narrow_dim(input, axis, parse_index("select", index, axis, size_along(input, axis)), 1, False)


@define.op
def narrow(input, dim, start, length):
    """`length` slices along a dimension, from `start`."""
    cdef Scope scope
    protect(&scope, input, None, None)
    cdef int axis = parse_axis("narrow", input, dim)
    cdef int64_t size = size_along(input, axis), count = parse_int("narrow", "length", length)
    cdef int64_t first = size if start == size else parse_index("narrow", start, axis, size)
    if not 0 <= count <= size - first:
        raise RuntimeError(f"narrow: start {start} and length {length} do not fit a dimension of size {size}")
    return narrow_dim(input, axis, first, count, True)


@define.op
def unbind(input, dim=0):
    """All slices along a dimension, without that dimension."""
    cdef Scope scope
    protect(&scope, input, None, None)
    cdef int along = parse_axis("unbind", input, dim)
    return tuple([narrow_dim(input, along, index, 1, False) for index in range(size_along(input, along))])


cdef tuple split_evenly(Tensor input, int along, int64_t length, int64_t count):
    cdef int64_t index, size = size_along(input, along)
    return tuple([
        narrow_dim(input, along, index * length, min(length, size - index * length), True) for index in range(count)
    ])


@define.op
def chunk(input, chunks, dim=0):
    """At most `chunks` views along a dimension, all of one size but the last."""
    cdef Scope scope
    protect(&scope, input, None, None)
    cdef int along = parse_axis("chunk", input, dim)
    cdef int64_t size = size_along(input, along), count = parse_int("chunk", "chunks", chunks)
    if count <= 0:
        raise RuntimeError(f"chunk: chunks must be positive, got {chunks}")
    if size == 0:
        return tuple([narrow_dim(input, along, 0, 0, True)] * count)
    cdef int64_t length = ceil_div(size, min(count, size))
    return split_evenly(input, along, length, ceil_div(size, length))


@define.op(at="dyngraph")
def split(tensor, split_size_or_sections, dim=0):
    """Views along a dimension: all of one size but the last, or of the listed sizes."""
    cdef Scope scope
    protect(&scope, tensor, None, None)
    cdef int axis = parse_axis("split", tensor, dim)
    cdef int64_t length, start = 0, size = size_along(tensor, axis)
    if not isinstance(split_size_or_sections, (tuple, list)):
        length = parse_int("split", "the size", split_size_or_sections)
        if length < (size > 0):
            raise RuntimeError(f"split: the size must be positive, got {length}")
        return split_evenly(tensor, axis, length, 1 if length >= size else ceil_div(size, length))
    lengths = [parse_int("split", "a size", each) for each in split_size_or_sections]
    if sum(lengths) != size or min(lengths, default=0) < 0:
        raise RuntimeError(f"split: sizes {lengths} must be non-negative and add up to {size}")
    views = []
    for length in lengths:
        views.append(narrow_dim(tensor, axis, start, length, True))
        start += length
    return tuple(views)


@define.op
def tensor_split(input, indices_or_sections=None, dim=0, *, sections=None, indices=None):
    """Views along a dimension: so many, whose sizes differ by at most one, or cut at the listed indices."""
    cdef Scope scope
    protect(&scope, input, None, None)
    cdef str op = "tensor_split"
    cdef int axis = parse_axis(op, input, dim)
    cdef list given = [each for each in (indices_or_sections, sections, indices) if each is not None], views = []
    if len(given) != 1:
        raise TypeError(f"{op}: expected either sections or indices, got {given or None}")
    cuts = given[0]
    if isinstance(cuts, Tensor):
        if not is_integer((<Tensor>cuts).view.dtype) and cuts.numel():
            raise RuntimeError(f"{op}: the index must be of integers, got {cuts.dtype.name}")
        cuts = cuts.tolist()
    cdef int64_t count, end, start = 0, size = size_along(input, axis)
    if not isinstance(cuts, (tuple, list, range)):
        count = parse_int(op, "the number of sections", cuts)
        if count <= 0:
            raise RuntimeError(f"{op}: the number of sections must be positive, got {cuts}")
        if count > max(size, MOST_EMPTY_SECTIONS):
            raise RuntimeError(f"{op}: {cuts} sections are too many for a dimension of size {size}")
        cuts = [end * (size // count) + min(end, size % count) for end in range(1, count)]
    for cut in (*cuts, size):
        end = parse_int(op, "an index", cut)
        end = max(end + size, 0) if end < 0 else min(end, size)
        views.append(narrow_dim(input, axis, start, max(end - start, 0), True))
        start = end
    return tuple(views)


cdef void lay_out_windows(Layout* layout, int axis, int64_t size, int64_t step) noexcept:
    append_dim(layout, size, layout.strides[axis])
    layout.shape.sizes[axis] = (layout.shape.sizes[axis] - size) // step + 1
    layout.strides[axis] *= step
    settle(layout)


@define.op(at="Tensor")
def unfold(Tensor self not None, dimension, size, step):
    """A view of all windows of `size` along a dimension, `step` apart. A new last dimension runs through each."""
    cdef Scope scope
    protect(&scope, self, None, None)
    cdef int ndim = self.view.layout.shape.ndim, axis = parse_dim("unfold", dimension, ndim)
    cdef int64_t length = size_along(self, axis) if ndim else 1
    cdef int64_t width = parse_int("unfold", "size", size), hop = min(parse_int("unfold", "step", step), length + 1)
    if not 0 <= width <= length or hop <= 0:
        raise RuntimeError(f"unfold: windows of size {size} and step {step} do not fit a dimension of size {length}")
    if ndim == 0:
        return self.unsqueeze(0)[:width]
    check_rank("unfold", ndim + 1)
    cdef Tensor result = view_of(self)
    cdef Layout window
    lay_out_windows(&result.view.layout, axis, width, hop)
    check_shape("unfold", &result.view.layout.shape)
    if records(self, None, None):
        set_dense(&window, &self.view.layout.shape)
        lay_out_windows(&window, axis, width, hop)
        window_node("unfold", self.node, &window, 0).attach(result)
    return result


upward.get_item = get_item
upward.set_item = set_item
