"""What is built on a matrix's diagonals and triangles."""

from ...tensor import Tensor
from ..create.constructors import count_up
from ..define import op
from ..define.checks import as_tensor_operand
from .strided import as_strided
from .triangles import diag_embed, diagonal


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
