"""The LDL factorization of symmetric and Hermitian matrices, with Bunch and Kaufman's pivots, in LAPACK's format."""

import math
from typing import NamedTuple

from .._core import Tensor, arange, as_matrices, cat, check_system, op, require, stack, substitute, where
from .lapack import mirrored, with_real_diagonal, without_gradient
from .pivots import as_pivots, check_info, exchange_rows, first_failure, magnitudes, row_orders, take_rows

# This threshold gives the least bound on the growth of the elements.
ALPHA = (1 + math.sqrt(17)) / 8


class LDLFactorResult(NamedTuple):
    LD: Tensor
    pivots: Tensor


class LDLFactorExResult(NamedTuple):
    LD: Tensor
    pivots: Tensor
    info: Tensor


def _transposed(A: Tensor, hermitian: bool) -> Tensor:
    return A.mH if hermitian else A.mT


def _choose_pivot(rest: Tensor, done: Tensor) -> tuple[Tensor, Tensor]:
    """The row to bring forward, and whether it joins the first in a 2 x 2 block."""
    corner = magnitudes(rest[..., :1, :1])
    column_max, row = magnitudes(rest[..., 1:, :1]).max(-2, True)
    row = row + 1
    sizes = magnitudes(rest.gather(-2, row.expand(*row.shape[:-1], rest.size(-1))))
    row_max = sizes.scatter(-1, row, 0).amax(-1, True)
    moves = ~done & (corner < ALPHA * column_max * (column_max / row_max).clamp(max=1))
    return where(moves, row, 0), moves & (sizes.gather(-1, row) < ALPHA * row_max)


def _sytrf(A: Tensor, hermitian: bool) -> tuple[Tensor, Tensor]:
    """The matrices of a batch go in step, so one that eliminated two columns at once sits the next step out."""
    LD = mirrored(A) if hermitian else A.tril() + A.tril(-1).mT
    pivots = arange(1, A.size(-1) + 1, device=A.device).expand(A.shape[:-1]).clone()
    done = A.new_zeros(*A.shape[:-2], 1, 1, dtype="bool")
    for k in range(A.size(-1) - 1):
        rest = LD[..., k:, k:]
        row, pair = _choose_pivot(rest, done)
        exchange_rows(rest, pair.long(), row)
        exchange_rows(rest.mT, pair.long(), row)
        place, pivot = pivots[..., None, k : k + 2], row + (k + 1)
        place[..., :1] = where(done, place[..., :1], pivot)
        place.copy_(where(pair, -pivot, place))

        # The two columns times the inverse of the block, which is scaled so that its determinant cannot overflow.
        scale = rest[..., 1:2, :1].abs()
        a, b, c = (rest[..., i : i + 1, j : j + 1] / scale for i, j in ((0, 0), (1, 0), (1, 1)))
        x, y, above = rest[..., 1:, :1], rest[..., 1:, 1:2], _transposed(b, hermitian)
        double = cat([x * c - y * b, y * a - x * above], -1) / ((a * c - b * above) * scale)
        double[..., 0, :] = 0
        single = x / where(rest[..., :1, :1].eq(0), 1, rest[..., :1, :1])
        multipliers = where(pair, double, where(done, 0, cat([single, single.new_zeros(single.shape)], -1)))
        rest[..., 1:, 1:].sub_(multipliers @ _transposed(rest[..., 1:, :2], hermitian))
        x.copy_(where(pair | done, x, single))
        rest[..., 2:, :2] = where(pair, double[..., 1:, :], rest[..., 2:, :2])
        done = pair
    return (with_real_diagonal(LD) if hermitian else LD).tril(), pivots.int()


def _factor(op: str, A: Tensor, hermitian: bool, check_errors: bool) -> LDLFactorExResult:
    LD, pivots = _sytrf(as_matrices(op, A, square=True).detach(), hermitian)
    diagonal = LD.diagonal(0, -2, -1)
    info = first_failure((diagonal.eq(0) & pivots.gt(0)) | diagonal.isnan())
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
    targets, size = as_pivots(op, pivots, LD, signed=True).long() - 1, LD.size(-1)
    steps, paired = arange(size, device=LD.device), pivots.lt(0)
    first = paired & paired.cumsum(-1).remainder(2).eq(1)
    closed = pivots.roll(-1, -1).eq(pivots) & steps.lt(size - 1)
    require(closed | ~first, RuntimeError, f"{op}: negative pivots must come in equal pairs")
    # The format leaves each column of L as it was before the later exchanges.
    orders = stack(row_orders(where(first, steps, targets), size), -1)
    order, later, in_block = orders[..., 0], orders[..., 1:], first.unsqueeze(-2)
    L = LD.gather(-2, where(in_block, later.roll(-1, -1), later))
    L = where(in_block, L.tril(-2), L)
    halfway = _solve_blocks(LD, first, substitute(op, L, take_rows(B, order), False, unitriangular=True), hermitian)
    return take_rows(substitute(op, _transposed(L, hermitian), halfway, True, unitriangular=True), order.argsort(-1))
