"""Square systems of equations."""

import math
from collections.abc import Sequence

from .._core import Tensor, as_matrices, as_tensor_operand, check_alike, check_system, op, solve_square, substitute


def holds_vectors(op: str, A: Tensor, B: Tensor) -> bool:
    return as_tensor_operand(op, B).ndim == 1 or (B.ndim == A.ndim - 1 and B.shape == A.shape[:-1])


@op(at="linalg", out=True, autocast="float32 on cpu", complex=True)
def solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor:
    """The X with A X = B, or X A = B unless `left`. B holds vectors if it is 1-d or has the shape `A.shape[:-1]`."""
    as_matrices("solve", A, True)
    if not left:
        check_system("solve", A, B, -1)
        return solve_square("solve", A.mT, B.mT).mT
    if holds_vectors("solve", A, B):
        return solve_square("solve", A, B.unsqueeze(-1)).squeeze(-1)
    return solve_square("solve", A, B)


@op(at="linalg", out=True, autocast="float32 on cpu", complex=True)
def solve_triangular(A: Tensor, B: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False) -> Tensor:
    """`solve`, reading only one triangle of A; with `unitriangular`, its diagonal counts as ones."""
    op = "solve_triangular"
    if left:
        return substitute(op, A, B, upper, unitriangular)
    check_system(op, as_matrices(op, A, True), B, -1)
    return substitute(op, A.mT, B.mT, not upper, unitriangular).mT


@op(at="linalg", out=True, autocast="float32 on cpu", complex=True)
def inv(A: Tensor) -> Tensor:
    """The inverse. To multiply by it, `solve` is quicker and more accurate."""
    return solve_square("inv", A, None)


@op(at="linalg", out=True, autocast="float32 on cpu", complex=True)
def tensorsolve(A: Tensor, B: Tensor, dims: Sequence[int] | None = None) -> Tensor:
    """The X with `tensordot(A, X, X.ndim)` = B. The `dims` of A are first moved to the end."""
    op = "tensorsolve"
    A, B = as_tensor_operand(op, A), as_tensor_operand(op, B)
    if dims is not None:
        A = A.movedim(tuple(dims), tuple(range(-len(dims), 0)))
    unknowns, size = A.shape[B.ndim :], B.numel()
    if not math.prod(unknowns) == math.prod(A.shape[: B.ndim]) == size:
        raise RuntimeError(f"{op}: shapes {tuple(A.shape)} and {tuple(B.shape)} do not make a square system")
    check_alike(op, A, B)
    return solve_square(op, A.reshape(size, size), B.reshape(size, 1)).reshape(unknowns)


@op(at="linalg", out=True, autocast="float32 on cpu", complex=True)
def tensorinv(A: Tensor, ind: int = 2) -> Tensor:
    """The inverse under `tensordot`: the first `ind` dimensions are the rows of a square matrix, and come last."""
    rows, columns = as_tensor_operand("tensorinv", A).shape[:ind], A.shape[ind:]
    size = math.prod(rows)
    if ind <= 0 or size != math.prod(columns):
        raise RuntimeError(f"tensorinv: ind={ind} must be positive and cut shape {tuple(A.shape)} into equal halves")
    return solve_square("tensorinv", A.reshape(size, size), None).reshape((*columns, *rows))
