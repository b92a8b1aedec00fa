"""The LU factorization, and the solvers that report a singular matrix instead of raising."""

import math
from typing import NamedTuple

from .._core import Tensor, arange, cat, eye, op, where, with_gradient
from .lapack import as_matrices, has_no_result, identity
from .pivots import (
    as_pivots,
    check_info,
    exchange_rows,
    first_failure,
    magnitudes,
    row_orders,
    sparing,
    take_rows,
)
from .systems import check_system, holds_vectors, substitute

PANEL = 32


class LUResult(NamedTuple):
    P: Tensor
    L: Tensor
    U: Tensor


class LUFactorResult(NamedTuple):
    LU: Tensor
    pivots: Tensor


class LUFactorExResult(NamedTuple):
    LU: Tensor
    pivots: Tensor
    info: Tensor


class InvExResult(NamedTuple):
    inverse: Tensor
    info: Tensor


class SolveExResult(NamedTuple):
    result: Tensor
    info: Tensor


def _getrf(op: str, A: Tensor, pivot: bool) -> tuple[Tensor, Tensor]:
    """L and U in one matrix, and each step's pivot row from 0. The rest is updated once for a panel of columns."""
    LU, count = A.new_empty(A.shape).copy_(A), min(A.shape[-2:])
    steps = arange(count, device=A.device)
    targets = steps.expand(*A.shape[:-2], count).clone()
    for start in range(0, count, PANEL):
        end = min(start + PANEL, count)
        for k in range(start, end):
            column = LU[..., k:, k : k + 1]
            if pivot:
                target = magnitudes(column).argmax(-2, True) + k
                exchange_rows(LU, steps[k], target)
                targets[..., k] = target[..., 0, 0]
            head, below = column[..., :1, :], column[..., 1:, :]
            below /= where(head.eq(0), 1, head)
            LU[..., k + 1 :, k + 1 : end].sub_(below * LU[..., k : k + 1, k + 1 : end])
        if end < A.size(-1):
            right = LU[..., start:end, end:]
            right.copy_(substitute(op, LU[..., start:end, start:end], right, upper=False, unitriangular=True))
            LU[..., end:, end:].sub_(LU[..., end:, start:end] @ right)
    return LU, targets


def _gradient(op: str, g: Tensor, LU: Tensor) -> Tensor:
    """For the matrix L U. What lies below or beside the leading square follows from it by a triangular system."""
    k = min(LU.shape[-2:])
    square, g_square, g_beside, g_below = LU[..., :k, :k].mH, g[..., :k, :k], g[..., :k, k:], g[..., k:, :k]
    lower = (square.triu(1) @ g_square + g_square - g_beside @ LU[..., :k, k:].mH).tril(-1)
    upper = (g_square @ square.tril() - LU[..., k:, :k].mH @ g_below).triu()
    columns = substitute(op, square.mT, cat([lower + upper, g_below], -2).mT, upper=True).mT
    rows = substitute(op, square, cat([columns[..., :k, :], g_beside], -1), upper=True, unitriangular=True)
    return cat([rows, columns[..., k:, :]], -2) if LU.size(-2) > k else rows


def _factor(op: str, A: Tensor, pivot: bool = True) -> LUFactorExResult:
    LU, targets = _getrf(op, as_matrices(op, A).detach(), pivot)
    singular = LU.diagonal(0, -2, -1).eq(0)

    def gradient(g: Tensor, y: Tensor) -> Tensor:
        permuted = sparing(singular.any(-1), y, lambda factors: _gradient(op, g, factors))
        return take_rows(permuted, row_orders(targets, y.size(-2))[0].argsort(-1))

    return LUFactorExResult(with_gradient(op, LU, A, gradient), (targets + 1).int(), first_failure(singular))


@op(at="linalg", out=True, autocast="float32 on cpu", complex=True)
def lu_factor_ex(A: Tensor, *, pivot: bool = True, check_errors: bool = False) -> LUFactorExResult:
    """`lu_factor` of any matrix. `info` is the place of the first zero on the diagonal of U, from 1, or else 0."""
    result = _factor("lu_factor_ex", A, pivot)
    if check_errors:
        check_info("lu_factor_ex", result.info, "is singular")
    return result


@op(at="linalg", out=True, autocast="float32 on cpu", complex=True)
def lu_factor(A: Tensor, *, pivot: bool = True) -> LUFactorResult:
    """L and U of `lu` in one matrix, for `lu_solve`. Step i exchanged row i with row `pivots[i]`, counted from 1."""
    LU, pivots, info = _factor("lu_factor", A, pivot)
    check_info("lu_factor", info, "is singular")
    return LUFactorResult(LU, pivots)


@op(at="dyngraph", out=True, complex=True)
def lu_unpack(LU_data: Tensor, LU_pivots: Tensor, unpack_data: bool = True, unpack_pivots: bool = True) -> LUResult:
    """P, L and U from the results of `linalg.lu_factor`. What is not asked for is empty."""
    op, LU = "lu_unpack", LU_data
    rows, count = as_matrices(op, LU).size(-2), min(LU.shape[-2:])
    P, L, U = (LU.new_empty(0) for _ in range(3))
    if unpack_pivots:
        order = row_orders(as_pivots(op, LU_pivots, LU), rows)[0]
        P = arange(rows, device=LU.device).unsqueeze(-1).eq(order.unsqueeze(-2)).to(LU.dtype)
    if unpack_data:
        L = LU[..., :count].tril(-1) + eye(rows, count, dtype=LU.dtype, device=LU.device)
        U = LU[..., :count, :].triu()
    return LUResult(P, L, U)


@op(at="linalg", out=True, autocast="float32 on cpu", complex=True)
def lu(A: Tensor, *, pivot: bool = True) -> LUResult:
    """A = P L U: a permutation, a lower triangle with a unit diagonal, and an upper one. P is empty unless `pivot`."""
    LU, pivots, _ = _factor("lu", A, pivot)
    result = lu_unpack(LU, pivots, True, pivot)
    if not pivot:
        # Elimination cannot clear what lies below a zero.
        blocked = LU.diagonal(0, -2, -1).eq(0) & result.L.tril(-1).ne(0).any(-2)
        check_info("lu", first_failure(blocked), "has no factorization without pivoting")
    return result


def _getrs(op: str, LU: Tensor, pivots: Tensor, B: Tensor, left: bool, adjoint: bool) -> Tensor:
    check_system(op, as_matrices(op, LU, square=True), B, -2 if left else -1)
    if not left:
        return _getrs(op, LU, pivots, B.mH, True, not adjoint).mH
    order = row_orders(as_pivots(op, pivots, LU), LU.size(-1))[0]
    if adjoint:
        halfway = substitute(op, LU.mH, B, upper=False)
        return take_rows(substitute(op, LU.mH, halfway, upper=True, unitriangular=True), order.argsort(-1))
    return substitute(op, LU, substitute(op, LU, take_rows(B, order), upper=False, unitriangular=True), upper=True)


@op(at="linalg", out=True, autocast="float32 on cpu", complex=True)
def lu_solve(LU: Tensor, pivots: Tensor, B: Tensor, *, left: bool = True, adjoint: bool = False) -> Tensor:
    """The X with A X = B, or X A = B unless `left`, from `lu_factor` of A. With `adjoint`, A^H stands for A."""
    return _getrs("lu_solve", LU, pivots, B, left, adjoint)


def _solve_or_report(op: str, A: Tensor, B: Tensor, left: bool, check_errors: bool) -> tuple[Tensor, Tensor]:
    LU, pivots, info = _factor(op, A)
    if check_errors:
        check_info(op, info, "is singular")
    failed = (info.ne(0) | has_no_result("solve", A))[..., None, None]
    X = _getrs(op, where(failed, identity(A.size(-1), A), LU), pivots, B, left, False)
    return where(failed, math.nan, X), info


@op(at="linalg", out=True, autocast="float32 on cpu", complex=True)
def solve_ex(A: Tensor, B: Tensor, *, left: bool = True, check_errors: bool = False) -> SolveExResult:
    """`solve`, with the `info` of `lu_factor_ex`. The result for a singular matrix is NaN."""
    vectors = holds_vectors("solve_ex", as_matrices("solve_ex", A, square=True), B) and left
    X, info = _solve_or_report("solve_ex", A, B.unsqueeze(-1) if vectors else B, left, check_errors)
    return SolveExResult(X.squeeze(-1) if vectors else X, info)


@op(at="linalg", out=True, autocast="float32 on cpu", complex=True)
def inv_ex(A: Tensor, *, check_errors: bool = False) -> InvExResult:
    """`inv`, with the `info` of `lu_factor_ex`. The result for a singular matrix is NaN."""
    unit = identity(as_matrices("inv_ex", A, square=True).size(-1), A)
    return InvExResult(*_solve_or_report("inv_ex", A, unit, True, check_errors))
