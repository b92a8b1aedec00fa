"""Square systems of equations."""

import math
from collections.abc import Sequence
from typing import Any

from .._core import Tensor, as_tensor_operand, broadcast_shapes, cat, op, with_gradient
from ..autograd.function import Function
from .lapack import as_matrices, call, identity

BLOCK = 64


class Solve(Function):
    @staticmethod
    def forward(ctx: Any, op: str, A: Tensor, B: Tensor) -> Tensor:
        X = call(op, "solve", A, B)[0] if B.numel() else B.clone()
        ctx.op = op
        ctx.save_for_backward(A, X)
        return X

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> tuple[Tensor | None, ...]:
        A, X = ctx.saved_tensors
        gB = solved(ctx.op, A.mH, g)
        return None, -gB @ X.mH if ctx.needs_input_grad[1] else None, gB


def solved(op: str, A: Tensor, B: Tensor) -> Tensor:
    """A^-1 B for checked matrices, whose batches broadcast."""
    if A.ndim == 2 < B.ndim:
        # One factorisation serves the whole batch.
        columns = B.movedim(-2, 0)
        flat = columns.reshape(len(columns), math.prod(columns.shape[1:]))
        return solved(op, A, flat).reshape(columns.shape).movedim(0, -2)
    batch = broadcast_shapes(A.shape[:-2], B.shape[:-2])
    result: Tensor = Solve.apply(op, A.expand(*batch, -1, -1), B.expand(*batch, -1, -1))
    return result


def holds_vectors(op: str, A: Tensor, B: Tensor) -> bool:
    return as_tensor_operand(op, B).ndim == 1 or B.shape == A.shape[:-1]


def check_system(op: str, A: Tensor, B: Tensor, dim: int = -2) -> None:
    if as_matrices(op, B).size(dim) != A.size(-2):
        raise RuntimeError(f"{op}: shapes {tuple(A.shape)} and {tuple(B.shape)} do not make a system of equations")
    check_alike(op, A, B)


def check_alike(op: str, A: Tensor, B: Tensor) -> None:
    if A.dtype is not B.dtype or A.device != B.device:
        found = " and ".join(f"{each.dtype.name} on {each.device}" for each in (A, B))
        raise RuntimeError(f"{op}: the dtypes and devices must be the same, got {found}")


@op(at="linalg", out=True, autocast="float32 on cpu", complex=True)
def solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor:
    """The X with A X = B, or X A = B unless `left`. B holds vectors if it is 1-d or has the shape `A.shape[:-1]`."""
    vectors = left and holds_vectors("solve", as_matrices("solve", A, square=True), B)
    B = B.unsqueeze(-1) if vectors else B
    check_system("solve", as_matrices("solve", A, square=True), B, -2 if left else -1)
    X = solved("solve", A, B) if left else solved("solve", A.mT, B.mT).mT
    return X.squeeze(-1) if vectors else X


def substitute(op: str, A: Tensor, B: Tensor, upper: bool, unitriangular: bool = False) -> Tensor:
    """`solved` for one triangle of A. Only the smallest blocks are factorised."""
    if A.size(-1) > BLOCK:
        # Solve for the half that depends on no other, and substitute.
        halves = slice(A.size(-1) // 2), slice(A.size(-1) // 2, None)
        first, second = halves[::-1] if upper else halves
        known = substitute(op, A[..., first, first], B[..., first, :], upper, unitriangular)
        rest = B[..., second, :] - A[..., second, first] @ known
        found = substitute(op, A[..., second, second], rest, upper, unitriangular)
        return cat([found, known] if upper else [known, found], -2)
    if not upper:
        # LU leaves an upper triangle as it is, but would pivot a lower one. So that is solved in reverse order.
        return substitute(op, A.flip(-2, -1), B.flip(-2), True, unitriangular).flip(-2)
    return solved(op, A.triu(1) + identity(A.size(-1), A) if unitriangular else A.triu(), B)


@op(at="linalg", out=True, autocast="float32 on cpu", complex=True)
def solve_triangular(A: Tensor, B: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False) -> Tensor:
    """`solve`, reading only one triangle of A; with `unitriangular`, its diagonal counts as ones."""
    op = "solve_triangular"
    check_system(op, as_matrices(op, A, square=True), B, -2 if left else -1)
    if left:
        return substitute(op, A, B, upper, unitriangular)
    return substitute(op, A.mT, B.mT, not upper, unitriangular).mT


@op(at="linalg", out=True, autocast="float32 on cpu", complex=True)
def inv(A: Tensor) -> Tensor:
    """The inverse. To multiply by it, `solve` is quicker and more accurate."""
    (inverse,) = call("inv", "inv", as_matrices("inv", A, square=True))
    return with_gradient("inv", inverse, A, lambda g, y: -(y.mH @ g @ y.mH))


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
    return solved(op, as_matrices(op, A.reshape(size, size)), B.reshape(size, 1)).reshape(unknowns)


@op(at="linalg", out=True, autocast="float32 on cpu", complex=True)
def tensorinv(A: Tensor, ind: int = 2) -> Tensor:
    """The inverse under `tensordot`: the first `ind` dimensions are the rows of a square matrix, and come last."""
    rows, columns = as_tensor_operand("tensorinv", A).shape[:ind], A.shape[ind:]
    size = math.prod(rows)
    if ind <= 0 or size != math.prod(columns):
        raise RuntimeError(f"tensorinv: ind={ind} must be positive and cut shape {tuple(A.shape)} into equal halves")
    return inv(as_matrices("tensorinv", A.reshape(size, size))).reshape((*columns, *rows))
