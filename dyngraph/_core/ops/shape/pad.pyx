"""Adding borders to a tensor."""

from libc.stdint cimport int64_t

from ...backend cimport View
from ...dtypes cimport Scalar, check_finite, check_fits, itemsize, read_scalar
from ...layout cimport MAX_DIMS, Shape, check_shape, parse_int, settle, swap_dims
from ...tensor cimport Gradients, Node, Scope, Tensor, as_operand, new_tensor, node_of, protect, records
from ..create.copy cimport duplicate
from ..tape.tangents cimport declare_tangent
from .slicing cimport narrow_dim

from .. import define
from ..define.autocast import cast_by_rule

cdef enum Mode:
    CONSTANT, REFLECT, REPLICATE, CIRCULAR

cdef tuple MODES = ("constant", "reflect", "replicate", "circular")


cdef class Borders:
    """For each dimension, the widths before and after it. None is negative."""

    cdef int64_t widths[MAX_DIMS][2]
    cdef Mode mode


cdef View part(const View* whole, int dim, int64_t start, int64_t length, int64_t step) noexcept:
    cdef View view = whole[0]
    view.data += start * view.layout.strides[dim] * itemsize(view.dtype)
    view.layout.shape.sizes[dim] = length
    view.layout.strides[dim] *= step
    settle(&view.layout)
    return view


cdef inline (int64_t, int64_t) origin(Mode mode, bint after, int64_t width, int64_t size) noexcept:
    """Where a border's first element lies in the tensor, and the step to its next."""
    if mode == REFLECT:
        return size - 2 if after else width, -1
    if mode == REPLICATE:
        return size - 1 if after else 0, 0
    return 0 if after else size - width, 1


cdef Tensor surround(Tensor input, Borders borders, object value):
    cdef Shape shape = input.view.layout.shape
    cdef const int64_t* sizes = &input.view.layout.shape.sizes[0]
    for d in range(shape.ndim):
        shape.sizes[d] += borders.widths[d][0] + borders.widths[d][1]
    check_shape("pad", &shape)
    cdef Tensor result = new_tensor(&shape, input.view.dtype, input.view.backend)
    cdef View middle = result.view, border, source
    cdef Scalar scalar
    if borders.mode == CONSTANT and result.view.layout.count > input.view.layout.count:
        read_scalar(value, &scalar)
        middle.backend.fill(&middle, &scalar)
    for d in range(shape.ndim):
        middle = part(&middle, d, borders.widths[d][0], sizes[d], 1)
    middle.backend.copy(&middle, &input.view)
    # What has been written grows by one dimension's borders at a time, from the last.
    for d in range(shape.ndim - 1 if borders.mode != CONSTANT else -1, -1, -1):
        for after in range(2):
            width = borders.widths[d][after]
            if width:
                start, step = origin(borders.mode, after, width, sizes[d])
                border = part(&middle, d, sizes[d] if after else -width, width, 1)
                source = part(&middle, d, start, width, step)
                if d and d == shape.ndim - 1 and width < min(shape.sizes[d - 1], 8):
                    # A copy goes along the last dimension, so a narrow border is copied down its columns.
                    swap_dims(&border.layout, d - 1, d)
                    swap_dims(&source.layout, d - 1, d)
                middle.backend.copy(&border, &source)
        middle = part(&middle, d, -borders.widths[d][0], shape.sizes[d], 1)
    cdef Node node
    if records(input, None, None):
        node = node_of("pad", surround_rule, input)
        node.constants = borders
        node.attach(result)
    return result


cdef int surround_rule(Node node, Tensor grad, Gradients inputs) except -1:
    cdef Borders borders = node.constants
    cdef Tensor middle, border
    if borders.mode != CONSTANT and not inputs.may_overwrite:
        grad = duplicate(grad, grad.view.dtype)
    for d in range(node.shape.ndim):
        size, before = node.first.shape.sizes[d], borders.widths[d][0]
        middle = narrow_dim(grad, d, before, size, True) if size < node.shape.sizes[d] else grad
        for after in range(2 if borders.mode != CONSTANT else 0):
            width = borders.widths[d][after]
            if width:
                start, step = origin(borders.mode, after, width, size)
                border = narrow_dim(grad, d, before + size if after else 0, width, True)
                border = border.flip(d) if step < 0 else border.clone() if step else border.sum(d, True)
                narrow_dim(middle, d, start + (1 - width if step < 0 else 0), width if step else 1, True).add_(border)
        grad = middle
    return inputs.add(0, grad)


cdef object surround_tangent(Node node, list tangents):
    return surround(tangents[0], node.constants, 0)


declare_tangent(surround_rule, surround_tangent)


cdef Tensor cut(Tensor input, Borders cuts):
    for d in range(input.view.layout.shape.ndim):
        length = input.view.layout.shape.sizes[d] - cuts.widths[d][0] - cuts.widths[d][1]
        if length < input.view.layout.shape.sizes[d]:
            input = narrow_dim(input, d, cuts.widths[d][0], length, True)
    return input


cdef Tensor add_borders(object input, object widths, object mode, object value):
    cdef Scope scope
    protect(&scope, input, None, None)
    cdef Tensor x = as_operand("pad", input), result
    cdef tuple given = tuple(widths)
    cdef int ndim = x.view.layout.shape.ndim
    if len(given) % 2 or len(given) > 2 * ndim:
        raise RuntimeError(f"pad: expected at most one pair for each dimension of {tuple(x.shape)}, got {widths}")
    if mode not in MODES:
        raise NotImplementedError(f"pad: mode must be 'constant', 'reflect', 'replicate' or 'circular', got {mode!r}")
    cdef Borders borders = Borders.__new__(Borders), cuts = Borders.__new__(Borders)
    borders.mode = <Mode><int>MODES.index(mode)
    value = 0 if value is None else value.item() if isinstance(value, Tensor) else value
    cdef Scalar scalar
    if not read_scalar(value, &scalar):
        raise TypeError(f"pad: the value must be a number, got {type(value).__name__}")
    if value and borders.mode != CONSTANT:
        raise RuntimeError(f"pad: mode {mode!r} takes no value, got {value}")
    check_fits("pad", value, &scalar, x.view.dtype)
    check_finite("pad", value, &scalar, x.view.dtype)
    # A mirror or an edge shows elements that are then cut off, but a circle closes around what is left.
    cdef bint cuts_first = borders.mode == CONSTANT or borders.mode == CIRCULAR
    cdef int64_t before, after, size, kept, widest
    for pair in range(len(given) // 2):
        d = ndim - 1 - pair
        before, after = parse_int("pad", "a width", given[2 * pair]), parse_int("pad", "a width", given[2 * pair + 1])
        if not -(1LL << 56) < min(before, after) <= max(before, after) < 1LL << 56:
            raise RuntimeError(f"pad: ({before}, {after}) is too large; the size overflows")
        size = x.view.layout.shape.sizes[d]
        kept = size + min(before, 0) + min(after, 0)
        if borders.mode == CONSTANT and kept < 0:
            raise RuntimeError(f"pad: ({before}, {after}) cuts off more than a size of {size}")
        widest = size - 1 if borders.mode == REFLECT else kept if borders.mode == CIRCULAR else max(before, after)
        if borders.mode != CONSTANT and (before or after):
            if size == 0 or max(before, after) > widest or size + before + after <= 0:
                raise RuntimeError(f"pad: mode {mode!r} cannot pad a size of {size} by ({before}, {after})")
        borders.widths[d][0], borders.widths[d][1] = max(before, 0), max(after, 0)
        cuts.widths[d][0], cuts.widths[d][1] = max(-before, 0), max(-after, 0)
    if cuts_first:
        return surround(cut(x, cuts), borders, value)
    result = surround(cast_by_rule("float32 on cpu", x), borders, value)
    x = cut(result, cuts)
    return x if x is result else duplicate(x, x.view.dtype)


@define.op(at="nn.functional", complex=True)
def pad(input, pad, mode="constant", value=None):
    """A copy with borders of (before, after) elements in the last dimension, then in the one before, and so on.

    They hold `value`, or by `mode` they 'reflect', 'replicate' or wrap around ('circular'). A negative width cuts.
    """
    return add_borders(input, pad, mode, value)


@define.op(at="dyngraph", complex=True)
def constant_pad_nd(input, pad, value=0):
    """`nn.functional.pad` with a constant."""
    return add_borders(input, pad, "constant", value)
