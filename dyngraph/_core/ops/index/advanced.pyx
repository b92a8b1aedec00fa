"""Indices that hold tensors, lists, arrays or masks. All of them become one gather along one merged dimension."""

cimport cython
from libc.stdint cimport int64_t

from ...backend cimport LAST_TERM, SUM_OF_TERMS, Span, cpu, meta
from ...batches cimport differs
from ...buffers cimport dense
from ...dtypes cimport BOOL, INT64, NO_DTYPE, UINT8, is_inexact
from ...layout cimport Shape, as_size, broadcast_into, matrix_shape, product, same_shape
from ...tensor cimport Scope, Tensor, as_operand, has_metadata, new_tensor, protect
from ...upcalls cimport upward
from ..create.constructors cimport from_data
from ..create.copy cimport assign, copy_to
from ..shape.slicing cimport basic_view
from ..shape.views cimport expand_to, reshape_to
from ..sort.order cimport insertion_points
from .gather cimport as_vector, guard_index, guard_index_in_place, spliced, take_span, with_a_dimension, wrapped, write
from .scatter cimport as_source, send

import numpy

from .. import define
from ..create.constructors import count_up
from ..define.checks import NUMBER_TYPES, as_mask
from ..pointwise.operation import OPERATIONS
from ..shape.cat import cat
from .indices import coordinates

cdef str OP = "indexing"
cdef object WHOLE = slice(None), WHERE = OPERATIONS["where"].run
cdef tuple CONVERTED = (list, tuple, range, numpy.ndarray, bool, numpy.bool_)


cpdef Tensor flat_nonzero(Tensor input):
    """The positions, in the flattened tensor, of the elements that are not zero."""
    return list_nonzero(input, False)


cdef Tensor list_nonzero(Tensor input, bint as_rows):
    cdef Scope scope
    protect(&scope, input, None, None)
    cdef Tensor mask = dense(input, BOOL), result
    if mask.view.backend.list_true == NULL:
        seen = as_vector(mask).cumsum(0)
        result = insertion_points(seen, count_up("nonzero", int(seen[-1]) if len(seen) else 0, input.device), True)
        return coordinates(result, input.shape) if as_rows else result
    cdef Shape shape = matrix_shape(mask.view.backend.list_true(NULL, &mask.view), mask.view.layout.shape.ndim)
    shape.ndim = 1 + as_rows
    result = new_tensor(&shape, INT64, mask.view.backend)
    mask.view.backend.list_true(&result.view, &mask.view)
    return result


@define.op(out=True)
def nonzero(input, *, as_tuple=False):
    """The coordinates of the elements that are not zero: one row each or, with `as_tuple`, one vector a dimension."""
    cdef Tensor x = as_operand("nonzero", input)
    if not as_tuple:
        return list_nonzero(x, True)
    return list_nonzero(x, True).unbind(1) if x.view.layout.shape.ndim > 1 else (flat_nonzero(x),)


@define.op
def argwhere(input):
    """The coordinates of the elements that are not zero, one row each."""
    return list_nonzero(as_operand("argwhere", input), True)


@cython.final
cdef class Selection:
    cdef Tensor view  # after the basic part of the index, with the dimensions that the tensors index side by side
    cdef Span span  # those
    cdef Tensor positions  # within them, merged


cdef object as_index(object item, Tensor input):
    cdef bint on_meta = input.view.backend == &meta
    if not isinstance(item, Tensor):
        if item is None or item is Ellipsis or isinstance(item, slice) or type(item) is int:
            return item
        if not isinstance(item, CONVERTED):
            if hasattr(item, "__index__"):
                return item
            raise IndexError(f"{OP}: {item!r} is not an integer, slice, None, ..., tensor, list or mask")
        is_array = isinstance(item, numpy.ndarray)
        is_wide = is_array and item.dtype.kind == "u" and item.itemsize > 1
        item = from_data("tensor", item, INT64 if is_wide else NO_DTYPE, &cpu if on_meta else input.view.backend)
        if item.numel() == 0 and not is_array:
            item = item.long()
    cdef Tensor index = item
    if is_inexact(index.view.dtype) or index.view.dtype == UINT8:
        raise IndexError(f"{OP}: an index tensor must be of signed integers or bools, got {index.dtype.name}")
    if index.view.layout.shape.ndim == 0 and index.view.dtype != BOOL and not differs(&index.view):
        # Without values, any place gives the same result.
        return 0 if index.view.backend == &meta and on_meta else int(index)
    # On the meta device a mask would lose the values that decide the result's shape.
    if index.view.backend == &cpu and input.view.backend != &cpu and not on_meta:
        return copy_to(index, index.view.dtype, input.view.backend, False)
    return index


cdef inline int width_of(object item) noexcept:
    """How many dimensions of the input an item uses up."""
    if isinstance(item, Tensor) and (<Tensor>item).view.dtype == BOOL:
        return (<Tensor>item).view.layout.shape.ndim
    return item is not None and item is not Ellipsis


cdef Tensor merge_index(Tensor earlier, Tensor index, Tensor view, int dim):
    """The positions in the dimensions that have been indexed so far, and in those that the index adds from `dim`."""
    cdef Shape shape
    shape.ndim = max(width_of(index), 1)
    for d in range(shape.ndim):
        shape.sizes[d] = view.view.layout.shape.sizes[dim + d]
    cdef int64_t length = product(&shape, 0, shape.ndim)
    cdef bint is_mask = index.view.dtype == BOOL
    if is_mask:
        if index.view.layout.shape.ndim and not same_shape(&index.view.layout.shape, &shape):
            raise IndexError(
                f"{OP}: a mask of shape {tuple(index.shape)} does not fit dimensions of sizes {tuple(as_size(&shape))}"
            )
        index = flat_nonzero(index)
    if view.view.backend == &meta and index.view.backend == &cpu:
        index = wrapped(OP, index, length).to("meta")
    if earlier is None:
        return index if is_mask else wrapped(OP, index, length)
    if not same_shape(&earlier.view.layout.shape, &index.view.layout.shape):
        shape = earlier.view.layout.shape
        try:
            broadcast_into(OP, &shape, &index.view.layout.shape)
        except RuntimeError as error:
            raise IndexError(f"{OP}: the index tensors do not fit together: {str(error).partition(': ')[2]}") from None
        earlier, index = expand_to(OP, earlier, &shape), expand_to(OP, index, &shape)
    return wrapped(OP, index, length, earlier)


cdef Selection select(Tensor input, list items):
    cdef Selection found = Selection.__new__(Selection)
    cdef list basic = [], indexed = [], tensors = []
    cdef int width, dim = 0, ndim = input.view.layout.shape.ndim
    # A write to the tensor itself has a cheaper gradient than one through a view.
    cdef bint whole = True
    for item in items:
        if isinstance(item, Tensor):
            width = width_of(item)
            basic += [WHOLE] * width or [None]
            tensors.append((item, dim))
            for _ in range(max(width, 1)):
                indexed.append(dim)
                dim += 1
            whole &= width > 0
        else:
            basic.append(item)
            whole &= isinstance(item, slice) and item.start is None and item.stop is None and item.step is None
            if item is Ellipsis:
                dim += ndim - sum([width_of(each) for each in items])
            else:
                dim += item is None or isinstance(item, slice)
    found.view = input if whole and len(basic) <= ndim else basic_view(input, tuple(basic))
    if found.view is None:
        raise IndexError(f"{OP}: {tuple(items)} holds something that is no index")
    if not tensors:
        found.view, found.span = found.view.unsqueeze(0), Span(0, 1)
        found.positions = input.new_zeros((), dtype="int64")
        return found
    for item, dim in tensors:
        found.positions = merge_index(found.positions, item, found.view, dim)
    dim, width = indexed[0], len(indexed)
    # Indexed dimensions that are neighbours keep their place; others move to the front.
    if indexed[width - 1] - dim >= width:
        rest = [d for d in range(found.view.view.layout.shape.ndim) if d not in indexed]
        found.view, dim = found.view.permute(indexed + rest), 0
    found.span = Span(dim, dim + width)
    return found


def read(Tensor input not None, tuple index not None):
    cdef list items = [as_index(item, input) for item in index]
    cdef Scope scope
    protect(&scope, input, items, None)
    cdef Selection found = select(input, items)
    return take_span(OP, found.view, found.span, found.positions)


cdef bint fill_masked(Tensor target, object item, object value, int how) except -1:
    """A mask of every element is as large as the target, and counting any mask would wait for a GPU."""
    if how != LAST_TERM or not isinstance(item, Tensor):
        return False
    cdef Tensor mask = item
    cdef bint is_countable = not differs(&mask.view)
    if not isinstance(value, (int, float)) and (is_countable or getattr(value, "ndim", 1)):
        return False
    cdef Shape shape = target.view.layout.shape
    cdef int rank = mask.view.layout.shape.ndim, ndim = shape.ndim
    if rank > ndim or (rank < ndim and target.view.backend == &cpu and is_countable):
        return False
    shape.ndim = rank
    if not has_metadata(mask, &shape, BOOL, target.view.backend):
        return False
    mask = mask if rank == ndim else mask.reshape(mask.shape + (1,) * (ndim - rank))
    shape.ndim = 0
    cdef Tensor filler = new_tensor(&shape, target.view.dtype, target.view.backend)
    assign("index assignment", filler, value)
    assign("index assignment", target, WHERE(mask, filler, target))
    return True


cdef int put_at(Tensor target, tuple index, object value, int how) except -1:
    """Of several writes to one element the last wins, and only it gets a gradient."""
    cdef list items = [as_index(item, target) for item in index]
    cdef Scope scope
    protect(&scope, target, items, value)
    if len(items) == 1 and fill_masked(target, items[0], value, how):
        return 0
    cdef Selection found = select(target, items)
    cdef Tensor values, view = found.view
    cdef Shape shape = spliced(OP, view, found.span, &found.positions.view.layout.shape)
    if isinstance(value, Tensor) and has_metadata(value, &shape, view.view.dtype, view.view.backend):
        values = value
    else:
        values = new_tensor(&shape, view.view.dtype, view.view.backend)
        upward.set_item(values, Ellipsis, value if isinstance(value, NUMBER_TYPES) else as_operand(OP, value))
    cdef Tensor positions = as_vector(found.positions)
    if positions is not found.positions:
        shape = spliced(OP, view, found.span, &positions.view.layout.shape)
        values = reshape_to(values, &shape)
    return send("index assignment", view, found.span, positions, values, how)


def overwrite(Tensor target not None, tuple index not None, value):
    put_at(target, index, value, LAST_TERM)


@define.op(in_place="writes")
def index_put(input, indices, values, accumulate=False):
    """`out[indices] = values` on a copy; with `accumulate`, `+=`, where an element that is named twice gets both."""
    cdef str op = "index_put"
    if not isinstance(indices, (tuple, list)):
        raise TypeError(f"{op}: expected a tuple of index tensors, got {type(indices).__name__}")
    cdef tuple key = tuple([as_operand(op, index) for index in indices])
    put_at(input, key, as_source(op, values, input), SUM_OF_TERMS if accumulate else LAST_TERM)
    for index in key:
        guard_index_in_place(op, input, index)
    return input


cdef tuple broadcast_with_mask(str op, object input, object mask):
    cdef Tensor x = as_operand(op, input), chosen = as_mask(op, mask)
    cdef Shape shape = x.view.layout.shape
    if same_shape(&shape, &chosen.view.layout.shape):
        return x, chosen
    broadcast_into(op, &shape, &chosen.view.layout.shape)
    return expand_to(op, x, &shape), expand_to(op, chosen, &shape)


@define.op(out=True)
def masked_select(input, mask):
    """The elements where the mask is set, as a vector. The two broadcast."""
    cdef Scope scope
    protect(&scope, input, mask, None)
    cdef str op = "masked_select"
    cdef Tensor table, chosen
    table, chosen = broadcast_with_mask(op, input, mask)
    table = with_a_dimension(table)
    return guard_index(op, take_span(op, table, Span(0, table.view.layout.shape.ndim), flat_nonzero(chosen)), mask)


@define.op(in_place=True)
def masked_scatter(input, mask, source):
    """The input, with the source's elements, one after another, where the mask is set."""
    cdef Scope scope
    protect(&scope, input, mask, source)
    cdef str op = "masked_scatter"
    cdef Tensor x, chosen
    x, chosen = broadcast_with_mask(op, input, mask)
    cdef Tensor supply = as_vector(as_source(op, source, x))
    if x.view.backend != &cpu or differs(&chosen.view):
        # Elements that stay read a spare zero, so nobody has to wait for a count of the mask.
        ranks = as_vector(chosen).cumsum(0).view(chosen.shape) * chosen
        return guard_index(op, WHERE(chosen, take_span(op, cat([x.new_zeros(1), supply]), Span(0, 1), ranks), x), mask)
    cdef Tensor positions = flat_nonzero(chosen), result = x.clone(), base = with_a_dimension(result)
    if positions.view.layout.count > supply.view.layout.count:
        raise RuntimeError(f"{op}: the mask needs {len(positions)} elements, got {len(supply)}")
    write(op, base, Span(0, base.view.layout.shape.ndim), positions, supply[:len(positions)], False)
    return guard_index(op, result, mask)


upward.read_advanced, upward.write_advanced = read, overwrite
