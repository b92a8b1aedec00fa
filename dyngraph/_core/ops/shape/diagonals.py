"""Diagonals and triangles of matrices."""

import operator
from collections.abc import Callable

from ...layout import normalize_dim
from ...signatures import DeviceLike, DTypeLike
from ...tensor import Tensor
from ..create.constructors import count_up
from ..create.factories import ones
from ..define import op
from ..define.checks import as_tensor_operand
from ..pointwise.where import where
from .cat import stack
from .strided import as_strided
from .unfold import strided_window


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

    return strided_window("diagonal", corner, (*whole[:-2], min(whole[-2:])), (*strides, down + across), gradient)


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


@op
def diagflat(input: Tensor, offset: int = 0) -> Tensor:
    """A matrix with the flattened input on a diagonal."""
    return diag_embed(as_tensor_operand("diagflat", input).reshape(-1), offset)


def _triangle(op: str, input: Tensor, diagonal: int, keeps: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    if as_tensor_operand(op, input).ndim < 2:
        raise RuntimeError(f"{op}: expected a matrix or a batch of them, got shape {tuple(input.shape)}")
    rows, columns = (count_up(op, size, input.device) for size in input.shape[-2:])
    offset = max(-len(rows), min(operator.index(diagonal), len(columns)))
    return where(keeps(columns - offset, rows.unsqueeze(1)), input, False)


@op(in_place=True, out=True)
def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    """The elements on and below a diagonal; zeros elsewhere."""
    return _triangle("tril", input, diagonal, operator.le)


@op(in_place=True, out=True)
def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    """The elements on and above a diagonal; zeros elsewhere."""
    return _triangle("triu", input, diagonal, operator.ge)


def _triangle_indices(name: str) -> Callable[..., Tensor]:
    def indices(
        row: int, col: int, offset: int = 0, *, dtype: DTypeLike = "int64", device: DeviceLike = None
    ) -> Tensor:
        matrix = ones(row, col, dtype="bool", device=device)
        if matrix.is_meta:
            return indices(row, col, offset, dtype=dtype, device="cpu").to("meta")
        triangle: Tensor = getattr(matrix, name)(offset)
        return stack(triangle.nonzero(as_tuple=True)).to(dtype=dtype)

    indices.__name__ = indices.__qualname__ = f"{name}_indices"
    indices.__doc__ = f"The row numbers, and below them the column numbers, of the elements that `{name}` keeps."
    return op(indices, at="dyngraph")


tril_indices, triu_indices = _triangle_indices("tril"), _triangle_indices("triu")
