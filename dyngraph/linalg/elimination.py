"""The LU factorization, and the solvers that report a singular matrix instead of raising."""

import math
from typing import NamedTuple

from .._core import (
    Tensor,
    as_matrices,
    cat,
    check_system,
    count_up,
    eye,
    factor_lu,
    is_tracked,
    op,
    order_rows,
    solve_factored,
    substitute,
    where,
    with_gradient,
)
from .lapack import identity
from .pivots import as_pivots, check_info, first_failure, sparing, take_rows
from .systems import holds_vectors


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


def _gradient(op: str, g: Tensor, LU: Tensor) -> Tensor:
    """For the matrix L U. What lies below or beside the leading square follows from it by a triangular system."""
    k = min(LU.shape[-2:])
    if LU.size(-2) == LU.size(-1):
        square = LU.mH
        inner = (square.triu(1) @ g + g).tril(-1) + (g @ square.tril()).triu()
        return substitute(op, square, substitute(op, square.mT, inner.mT, upper=True).mT, True, unitriangular=True)
    square, g_square, g_beside, g_below = LU[..., :k, :k].mH, g[..., :k, :k], g[..., :k, k:], g[..., k:, :k]
    lower = (square.triu(1) @ g_square + g_square - g_beside @ LU[..., :k, k:].mH).tril(-1)
    upper = (g_square @ square.tril() - LU[..., k:, :k].mH @ g_below).triu()
    columns = substitute(op, square.mT, cat([lower + upper, g_below], -2).mT, upper=True).mT
    rows = substitute(op, square, cat([columns[..., :k, :], g_beside], -1), upper=True, unitriangular=True)
    return cat([rows, columns[..., k:, :]], -2) if LU.size(-2) > k else rows


def _factor(op: str, A: Tensor, pivot: bool = True) -> LUFactorExResult:
    LU, pivots, info = factor_lu(op, A, pivot)
    if is_tracked(A):
        failed, order = info.ne(0), order_rows(pivots, A.size(-2))

        def gradient(g: Tensor, y: Tensor) -> Tensor:
            return take_rows(sparing(failed, y, lambda factors: _gradient(op, g, factors)), order.argsort(-1))

        LU = with_gradient(op, LU, A, gradient)
    return LUFactorExResult(LU, pivots, info)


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
    as_matrices("lu_unpack", LU_data)
    return _unpacked(LU_data, as_pivots("lu_unpack", LU_pivots, LU_data) if unpack_pivots else None, unpack_data)


def _unpacked(LU: Tensor, pivots: Tensor | None, data: bool) -> LUResult:
    rows, count = LU.size(-2), min(LU.shape[-2:])
    if pivots is None:
        P = LU.new_empty(0)
    else:
        P = count_up("lu", rows, LU.device).unsqueeze(-1).eq(order_rows(pivots, rows).unsqueeze(-2)).to(LU.dtype)
    if not data:
        return LUResult(P, LU.new_empty(0), LU.new_empty(0))
    L = LU[..., :count].tril(-1) + eye(rows, count, dtype=LU.dtype, device=LU.device)
    return LUResult(P, L, LU[..., :count, :].triu())


@op(at="linalg", out=True, autocast="float32 on cpu", complex=True)
def lu(A: Tensor, *, pivot: bool = True) -> LUResult:
    """A = P L U: a permutation, a lower triangle with a unit diagonal, and an upper one. P is empty unless `pivot`."""
    LU, pivots, _ = _factor("lu", A, pivot)
    result = _unpacked(LU, pivots if pivot else None, True)
    if not pivot:
        # Elimination cannot clear what lies below a zero.
        blocked = LU.diagonal(0, -2, -1).eq(0) & result.L.tril(-1).ne(0).any(-2)
        check_info("lu", first_failure(blocked), "has no factorization without pivoting")
    return result


def _getrs(op: str, LU: Tensor, pivots: Tensor, B: Tensor, left: bool, adjoint: bool) -> Tensor:
    check_system(op, as_matrices(op, LU, square=True), B, -2 if left else -1)
    if not left:
        return _getrs(op, LU, pivots, B.mH, True, not adjoint).mH
    pivots = as_pivots(op, pivots, LU)
    if not is_tracked(LU):
        X = solve_factored(op, None, B.conj() if adjoint else B, LU, pivots, adjoint)
        return X.conj() if adjoint else X
    order = order_rows(pivots, LU.size(-1))
    if adjoint:
        halfway = substitute(op, LU.mH, B, upper=False)
        return take_rows(substitute(op, LU.mH, halfway, upper=True, unitriangular=True), order.argsort(-1))
    return substitute(op, LU, substitute(op, LU, take_rows(B, order), upper=False, unitriangular=True), upper=True)


@op(at="linalg", out=True, autocast="float32 on cpu", complex=True)
def lu_solve(LU: Tensor, pivots: Tensor, B: Tensor, *, left: bool = True, adjoint: bool = False) -> Tensor:
    """The X with A X = B, or X A = B unless `left`, from `lu_factor` of A. With `adjoint`, A^H stands for A.

    The result for a singular matrix, which only `lu_factor_ex` lets through, is NaN.
    """
    singular = as_matrices("lu_solve", LU, square=True).diagonal(0, -2, -1).eq(0).any(-1)[..., None, None]
    regular = where(singular, identity(LU.size(-1), LU), LU)
    return where(singular, math.nan, _getrs("lu_solve", regular, pivots, B, left, adjoint))


def _solve_or_report(op: str, A: Tensor, B: Tensor | None, left: bool, check_errors: bool) -> tuple[Tensor, Tensor]:
    LU, pivots, info = factor_lu(op, A)
    if check_errors:
        check_info(op, info, "is singular")
    X = solve_factored(op, A if left else A.mT, B, LU, pivots, not left, False)
    return where(info.bool()[..., None, None], math.nan, X), info


@op(at="linalg", out=True, autocast="float32 on cpu", complex=True)
def solve_ex(A: Tensor, B: Tensor, *, left: bool = True, check_errors: bool = False) -> SolveExResult:
    """`solve`, with the `info` of `lu_factor_ex`. The result for a singular matrix is NaN."""
    vectors = holds_vectors("solve_ex", as_matrices("solve_ex", A, True), B) and left
    B = B.unsqueeze(-1) if vectors else B
    check_system("solve_ex", A, B, -2 if left else -1)
    X, info = _solve_or_report("solve_ex", A, B if left else B.mT, left, check_errors)
    return SolveExResult(X.squeeze(-1) if vectors else X if left else X.mT, info)


@op(at="linalg", out=True, autocast="float32 on cpu", complex=True)
def inv_ex(A: Tensor, *, check_errors: bool = False) -> InvExResult:
    """`inv`, with the `info` of `lu_factor_ex`. The result for a singular matrix is NaN."""
    return InvExResult(*_solve_or_report("inv_ex", as_matrices("inv_ex", A, True), None, True, check_errors))
