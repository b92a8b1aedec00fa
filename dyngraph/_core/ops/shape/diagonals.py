"""Diagonals and sliding windows, which are views with strides of their own, and what is built from them."""

import operator
from collections.abc import Callable, Sequence

from ...layout import normalize_dim
from ...tensor import Tensor
from ..create.constructors import count_up
from ..define import op
from ..define.checks import as_tensor_operand
from ..index.gather import scatter_sum
from ..tape.function import with_gradient
from ..tape.history import adopt_layout
from .strided import as_strided


def _strided(
    op: str, input: Tensor, shape: Sequence[int], strides: Sequence[int], gradient: Callable[[Tensor], Tensor]
) -> Tensor:
    """`as_strided`, but the gradient goes to the input itself, not past it to the memory that it shows."""
    view = input[...]
    adopt_layout(op, view, with_gradient(op, as_strided(input.detach(), shape, strides), input, gradient))
    return view


def _two_dims(op: str, dim1: int, dim2: int, ndim: int) -> tuple[int, int]:
    first, second = normalize_dim(op, dim1, ndim), normalize_dim(op, dim2, ndim)
    if first == second:
        raise RuntimeError(f"{op}: dim1={dim1} and dim2={dim2} are the same dimension")
    return first, second


@op
def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A view of a diagonal of two dimensions, as the last dimension. A positive offset is above the main one."""
    dims = _two_dims("diagonal", dim1, dim2, as_tensor_operand("diagonal", input).ndim)
    corner = input.permute([dim for dim in range(input.ndim) if dim not in dims] + list(dims))
    if operator.index(offset):
        corner = corner[..., max(-offset, 0) :, max(offset, 0) :]
    whole, (*strides, down, across) = corner.shape, corner.stride()

    def gradient(g: Tensor) -> Tensor:
        result = g.new_zeros(whole)
        diagonal(result, 0, -2, -1).copy_(g)
        return result

    return _strided("diagonal", corner, (*whole[:-2], min(whole[-2:])), (*strides, down + across), gradient)


@op
def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Zeros with the last dimension of the input on a diagonal of two new ones."""
    if as_tensor_operand("diag_embed", input).ndim == 0:
        raise IndexError("diag_embed: a 0-d tensor has no last dimension")
    dims = _two_dims("diag_embed", dim1, dim2, input.ndim + 1)
    shape = list(input.shape[:-1])
    for dim in sorted(dims):
        shape.insert(dim, input.size(-1) + abs(operator.index(offset)))
    result = input.new_zeros(shape)
    diagonal(result, offset, *dims).copy_(input)
    return result


@op(out=True)
def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """A matrix with this vector on a diagonal, or a copy of a diagonal of this matrix."""
    if as_tensor_operand("diag", input).ndim not in (1, 2):
        raise RuntimeError(f"diag: expected a vector or a matrix, got shape {tuple(input.shape)}")
    return diag_embed(input, diagonal) if input.ndim == 1 else input.diagonal(diagonal).clone()


@op(autocast="float32 on cpu")
def trace(input: Tensor) -> Tensor:
    """The sum of a matrix's diagonal."""
    if as_tensor_operand("trace", input).ndim != 2:
        raise RuntimeError(f"trace: expected a matrix, got shape {tuple(input.shape)}")
    return diagonal(input).sum()


@op(at="Tensor")
def fill_diagonal_(self: Tensor, fill_value: float, wrap: bool = False) -> Tensor:
    """Set the elements whose indices are all equal. With `wrap`, a tall matrix skips a row and starts again."""
    if self.ndim < 2 or (self.ndim > 2 and len(set(self.shape)) > 1):
        raise RuntimeError(f"fill_diagonal_: expected a matrix or equal sizes, got shape {tuple(self.shape)}")
    if wrap and self.ndim == 2:
        rows, columns = (count_up("fill_diagonal_", size, self.device) for size in self.shape)
        return self.masked_fill_(columns.eq(rows.unsqueeze(1) % (len(columns) + 1)), fill_value)
    as_strided(self, (min(self.shape),), (sum(self.stride()),)).fill_(fill_value)
    return self


@op(at="Tensor")
def unfold(self: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """A view of all windows of `size` along a dimension, `step` apart. A new last dimension runs through each."""
    axis = normalize_dim("unfold", dimension, self.ndim)
    length = self.size(axis) if self.ndim else 1
    if not 0 <= operator.index(size) <= length or operator.index(step) <= 0:
        raise RuntimeError(f"unfold: windows of size {size} and step {step} do not fit a dimension of size {length}")
    if self.ndim == 0:
        return self.unsqueeze(0)[:size]
    shape, strides = [*self.shape, size], [*self.stride(), self.stride(axis)]
    hop = min(operator.index(step), length + 1)
    shape[axis], strides[axis] = (length - size) // hop + 1, strides[axis] * hop

    def gradient(g: Tensor) -> Tensor:
        starts, within = (count_up("unfold", count, g.device) for count in (g.size(axis), g.size(-1)))
        positions = (starts.unsqueeze(1) * hop + within).view(-1)
        return scatter_sum("unfold", g.movedim(-1, axis + 1).flatten(axis, axis + 1), axis, positions, length)

    return _strided("unfold", self, shape, strides, gradient)
