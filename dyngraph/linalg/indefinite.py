"""The LDL factorization of symmetric and Hermitian matrices, with Bunch and Kaufman's pivots, in LAPACK's format."""

from typing import NamedTuple

from .._core import (
    Tensor,
    as_matrices,
    check_system,
    count_up,
    factor_ldl,
    op,
    require,
    solve_ldl,
    stack,
    substitute,
    where,
)
from .lapack import without_gradient
from .pivots import as_pivots, check_info, first_failure, row_orders, take_rows


class LDLFactorResult(NamedTuple):
    LD: Tensor
    pivots: Tensor


class LDLFactorExResult(NamedTuple):
    LD: Tensor
    pivots: Tensor
    info: Tensor


def _factor(op: str, A: Tensor, hermitian: bool, check_errors: bool) -> LDLFactorExResult:
    LD, pivots, info = factor_ldl(op, A, hermitian)
    if check_errors:
        check_info(op, info, "is singular or not finite")
    return LDLFactorExResult(without_gradient(op, LD, A), pivots, info)


@op(at="linalg", out=True, autocast="float32 on cpu", complex=True)
def ldl_factor_ex(A: Tensor, *, hermitian: bool = False, check_errors: bool = False) -> LDLFactorExResult:
    """`ldl_factor` of any matrix. `info` is the place of the first pivot that is zero or NaN, from 1, or else 0."""
    return _factor("ldl_factor_ex", A, hermitian, check_errors)


@op(at="linalg", out=True, autocast="float32 on cpu", complex=True)
def ldl_factor(A: Tensor, *, hermitian: bool = False) -> LDLFactorResult:
    """A = L D L^T, or L D L^H if `hermitian`, for `ldl_solve`. Two negative pivots mark a 2 x 2 block of D.

    Only the lower triangle is read. There is no gradient.
    """
    return LDLFactorResult(*_factor("ldl_factor", A, hermitian, True)[:2])


def _solve_blocks(LD: Tensor, first: Tensor, B: Tensor, hermitian: bool) -> Tensor:
    """D^-1 B, by Cramer's rule. `first` marks the rows at which a 2 x 2 block begins."""
    first = first.unsqueeze(-1)
    second = first.roll(1, -2)

    def partner(rows: Tensor, alone: float) -> Tensor:
        return where(first, rows.roll(-1, -2), where(second, rows.roll(1, -2), alone))

    own, below = (each.diagonal(0, -2, -1).unsqueeze(-1) for each in (LD, LD.roll(-1, -2)))
    across = where(first, below.conj() if hermitian else below, where(second, below.roll(1, -2), 0))
    scale = where(across.eq(0), 1, across.detach().abs())
    other, coupling = partner(own, 1) / scale, across / scale
    determinant = own * other - coupling * partner(across, 0)
    check_info("ldl_solve", first_failure(determinant.squeeze(-1).eq(0)), "is singular")
    return (other * B - coupling * partner(B, 0)) / determinant


@op(at="linalg", out=True, autocast="float32 on cpu", complex=True)
def ldl_solve(LD: Tensor, pivots: Tensor, B: Tensor, *, hermitian: bool = False) -> Tensor:
    """The X with A X = B, from `ldl_factor` of A."""
    op = "ldl_solve"
    check_system(op, as_matrices(op, LD, square=True), B)
    rows, size = as_pivots(op, pivots, LD, signed=True), LD.size(-1)
    steps, paired = count_up(op, size, LD.device), pivots.lt(0)
    first = paired & paired.cumsum(-1).remainder(2).eq(1)
    closed = pivots.roll(-1, -1).eq(pivots) & steps.lt(size - 1)
    require(closed | ~first, RuntimeError, f"{op}: negative pivots must come in equal pairs")
    if found := solve_ldl(op, LD, where(paired, -rows, rows), B, hermitian):
        check_info(op, found[1], "is singular")
        return found[0]
    # The format leaves each column of L as it was before the later exchanges.
    orders = stack(row_orders(where(first, steps, rows.long() - 1), size), -1)
    order, later, in_block = orders[..., 0], orders[..., 1:], first.unsqueeze(-2)
    L = LD.gather(-2, where(in_block, later.roll(-1, -1), later))
    L = where(in_block, L.tril(-2), L)
    halfway = _solve_blocks(LD, first, substitute(op, L, take_rows(B, order), False, unitriangular=True), hermitian)
    return take_rows(substitute(op, L.mH if hermitian else L.mT, halfway, True, unitriangular=True), order.argsort(-1))
