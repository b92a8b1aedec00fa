"""A diagonal of a matrix, and the triangle on either side of it."""

from ...buffers cimport converted, copied, filled
from ...dtypes cimport INT64, itemsize, parse_dtype
from ...layout cimport (
    Layout, Shape, append_dim, check_rank, check_shape, matrix_shape, parse_dim, parse_int, set_dense, settle,
)
from ...tensor cimport Gradients, Node, Scope, alias, as_operand, new_like, node_of, protect, records, state_of
from ..create.constructors cimport new_vector
from ..tape.history cimport view_of, window_node
from ..tape.tangents cimport declare_tangent

from .. import define
from ..create.constructors import count_up
from ..pointwise.where import where


cdef struct Diagonal:
    int64_t offset
    int first, second  # its dimensions


cdef Diagonal parse_diagonal(str op, object offset, object dim1, object dim2, int ndim) except *:
    cdef int first = parse_dim(op, dim1, ndim), second = parse_dim(op, dim2, ndim)
    if first == second:
        raise RuntimeError(f"{op}: dim1={dim1} and dim2={dim2} are the same dimension")
    return Diagonal(parse_int(op, "offset", offset), first, second)


cdef int64_t lay_out(Diagonal line, const Layout* old, Layout* new) noexcept:
    """Return the offset of the first element."""
    cdef int64_t rows = old.shape.sizes[line.first], columns = old.shape.sizes[line.second]
    cdef int64_t row = -max(min(line.offset, 0), -rows), column = min(max(line.offset, 0), columns)
    new.shape.ndim = 0
    for d in range(old.shape.ndim):
        if d != line.first and d != line.second:
            append_dim(new, old.shape.sizes[d], old.strides[d])
    append_dim(new, min(rows - row, columns - column), old.strides[line.first] + old.strides[line.second])
    settle(new)
    return row * old.strides[line.first] + column * old.strides[line.second] if new.count else 0


cdef Tensor diagonal_view(Tensor input, Diagonal line):
    cdef Tensor result = view_of(input)
    cdef Layout whole, window
    cdef int64_t size = itemsize(input.view.dtype), offset
    result.view.data += lay_out(line, &input.view.layout, &result.view.layout) * size
    if records(input, None, None):
        set_dense(&whole, &input.view.layout.shape)
        offset = lay_out(line, &whole, &window)
        window_node("diagonal", input.node, &window, offset * size).attach(result)
    return result


@define.op
def diagonal(input, offset=0, dim1=0, dim2=1):
    """A view of a diagonal of two dimensions, as the last dimension. A positive offset is above the main one."""
    cdef Scope scope
    protect(&scope, input, None, None)
    cdef int ndim = as_operand("diagonal", input).view.layout.shape.ndim
    return diagonal_view(input, parse_diagonal("diagonal", offset, dim1, dim2, ndim))


@define.op
def diag_embed(input, offset=0, dim1=-2, dim2=-1):
    """Zeros with the last dimension of the input on a diagonal of two new ones."""
    cdef Scope scope
    protect(&scope, input, None, None)
    cdef Tensor x = as_operand("diag_embed", input)
    cdef const Shape* old = &x.view.layout.shape
    if old.ndim == 0:
        raise IndexError("diag_embed: a 0-d tensor has no last dimension")
    check_rank("diag_embed", old.ndim + 1)
    cdef Diagonal line = parse_diagonal("diag_embed", offset, dim1, dim2, old.ndim + 1)
    cdef int64_t side = parse_int("diag_embed", "the size", old.sizes[old.ndim - 1] + abs(<object>line.offset))
    cdef Shape shape
    shape.ndim = old.ndim + 1
    for d in range(shape.ndim):
        is_new = d == line.first or d == line.second
        shape.sizes[d] = side if is_new else old.sizes[d - (d > line.first) - (d > line.second)]
    check_shape("diag_embed", &shape)
    cdef Tensor result = filled(&shape, x.view.dtype, x.view.backend, 0), place = diagonal_view(alias(result), line)
    x.view.backend.copy(&place.view, &x.view)
    cdef Node node
    if records(x, None, None):
        node = node_of("diag_embed", embedding_rule, x)
        state_of[Diagonal](node)[0] = line
        node.attach(result)
    return result


cdef int embedding_rule(Node node, Tensor grad, Gradients inputs) except -1:
    # A view would keep all of the gradient alive.
    return inputs.add(0, diagonal_view(grad, state_of[Diagonal](node)[0]).clone())


cdef struct Triangle:
    int64_t offset
    bint upper


cdef Tensor triangle(str op, Tensor input, int64_t offset, bint upper):
    cdef const Layout* layout = &input.view.layout
    cdef int last = layout.shape.ndim - 1
    if last < 1:
        raise RuntimeError(f"{op}: expected a matrix or a batch of them, got shape {tuple(input.shape)}")
    offset = max(-layout.shape.sizes[last - 1], min(offset, layout.shape.sizes[last]))
    if input.view.backend.copy_triangle == NULL:
        rows = count_up(op, layout.shape.sizes[last - 1], input.device).unsqueeze(1)
        columns = count_up(op, layout.shape.sizes[last], input.device) - offset
        return where(columns >= rows if upper else columns <= rows, input, False)
    cdef Tensor result = new_like(input), x = input if layout.strides[last] == 1 else copied(input, input.view.dtype)
    input.view.backend.copy_triangle(&result.view, &x.view, offset, upper)
    cdef Node node
    if records(input, None, None):
        node = node_of(op, triangle_rule, input)
        state_of[Triangle](node)[0] = Triangle(offset, upper)
        node.attach(result)
    return result


cdef int triangle_rule(Node node, Tensor grad, Gradients inputs) except -1:
    return inputs.add(0, triangle_tangent(node, [grad]))


cdef object triangle_tangent(Node node, list tangents):
    return triangle(node.name, tangents[0], state_of[Triangle](node).offset, state_of[Triangle](node).upper)


@define.op(in_place=True, out=True)
def tril(input, diagonal=0):
    """The elements on and below a diagonal; zeros elsewhere."""
    cdef Scope scope
    protect(&scope, input, None, None)
    return triangle("tril", as_operand("tril", input), parse_int("tril", "diagonal", diagonal), False)


@define.op(in_place=True, out=True)
def triu(input, diagonal=0):
    """The elements on and above a diagonal; zeros elsewhere."""
    cdef Scope scope
    protect(&scope, input, None, None)
    return triangle("triu", as_operand("triu", input), parse_int("triu", "diagonal", diagonal), True)


cdef int64_t count_lower(int64_t rows, int64_t columns, int64_t offset) noexcept:
    """Empty rows come first, then those that grow by one, then full ones."""
    cdef int64_t first = min(max(-offset, 0), rows), full = min(max(columns - offset, first), rows)
    return (full - first) * (first + full + 2 * offset + 1) // 2 + (rows - full) * columns


cdef Tensor triangle_indices(str op, object row, object col, object diagonal, object dtype, object device, bint upper):
    cdef int64_t rows = parse_int(op, "row", row), columns = parse_int(op, "col", col)
    cdef Shape shape = matrix_shape(rows, columns)
    check_shape(op, &shape)
    cdef int64_t offset = parse_int(op, "offset", diagonal)
    offset = max(-rows, min(offset, columns))
    cdef int64_t below = count_lower(rows, columns, offset - upper)
    shape = matrix_shape(2, rows * columns - below if upper else below)
    cdef Tensor result = new_vector(op, 2 * shape.sizes[1], INT64, device)
    set_dense(&result.view.layout, &shape)
    if result.view.backend.list_triangle == NULL:
        mask = result.new_ones(rows, columns, dtype="bool")
        result.copy_(triangle(op, mask, offset, upper).nonzero().t())
    elif shape.sizes[1]:
        result.view.backend.list_triangle(&result.view, columns, offset, upper)
    return converted(result, parse_dtype(op, dtype, INT64))


@define.op(at="dyngraph")
def tril_indices(row, col, offset=0, *, dtype="int64", device=None):
    """The row numbers, and below them the column numbers, of the elements that `tril` keeps."""
    return triangle_indices("tril_indices", row, col, offset, dtype, device, False)


@define.op(at="dyngraph")
def triu_indices(row, col, offset=0, *, dtype="int64", device=None):
    """The row numbers, and below them the column numbers, of the elements that `triu` keeps."""
    return triangle_indices("triu_indices", row, col, offset, dtype, device, True)


declare_tangent(triangle_rule, triangle_tangent)
