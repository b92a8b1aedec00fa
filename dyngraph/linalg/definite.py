"""The Cholesky factorization of positive definite matrices."""

from typing import Any, NamedTuple

from .._core import (
    Tensor,
    as_matrices,
    cholesky_gradient,
    cholesky_tangent,
    factor_cholesky,
    is_tracked,
    op,
    substitute,
    try_cholesky,
    with_gradient,
)
from ..autograd import Function
from .pivots import check_info, sparing


class CholeskyExResult(NamedTuple):
    L: Tensor
    info: Tensor


@op(at="linalg", out=True, autocast="float32 on cpu", complex=True)
def cholesky(A: Tensor, *, upper: bool = False) -> Tensor:
    """The lower triangle L with L L^H = A, or L^H if `upper`. Only that triangle of A is read."""
    return factor_cholesky("cholesky", A, upper)


@op(at="linalg", out=True, autocast="float32 on cpu", complex=True)
def cholesky_ex(A: Tensor, *, upper: bool = False, check_errors: bool = False) -> CholeskyExResult:
    """`cholesky` of any matrix. `info` is the order of the first leading block that is not positive definite, or 0."""
    A = as_matrices("cholesky_ex", A, True).mT if upper else A
    L, info = try_cholesky("cholesky_ex", A)
    if check_errors:
        check_info("cholesky_ex", info, "is not positive definite")
    if not is_tracked(A):
        return CholeskyExResult(L.mT if upper else L, info)
    failed = info.ne(0)
    L = with_gradient(
        "cholesky_ex", L, A,
        lambda g, y: sparing(failed, y, lambda L: cholesky_gradient(g.tril(), L, upper)),
        lambda t, y: sparing(failed, y, lambda L: cholesky_tangent(t, L, upper)),
    )  # fmt: skip
    return CholeskyExResult(L.mT if upper else L, info)


def _substituted(B: Tensor, L: Tensor) -> Tensor:
    return substitute("cholesky_solve", L.mH, substitute("cholesky_solve", L, B, False), True)


def solve_factored(B: Tensor, L: Tensor) -> Tensor:
    """The X with L L^H X = B, for the lower triangle of L."""
    X: Tensor = CholeskySolve.apply(B, L) if is_tracked(L) else _substituted(B, L)
    return X


def _zero_above(L: Tensor) -> Tensor:
    """Unlike with `tril`, the zeros keep their derivatives."""
    return L - L.detach().triu(1)


class CholeskySolve(Function):
    """Differentiated through A = L L^H, also at the zeros of L: so it agrees with a solve by that product."""

    @staticmethod
    def forward(ctx: Any, B: Tensor, L: Tensor) -> Tensor:
        X = _substituted(B, L)
        ctx.shape = B.shape
        ctx.save_for_backward(L, X)
        ctx.save_for_forward(L, X)
        return X

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> tuple[Tensor, Tensor]:
        L, X = ctx.saved_tensors
        Y, factor = solve_factored(g, L), _zero_above(L)
        # In this order, one right-hand side costs no product of whole matrices.
        return Y.sum_to_size(ctx.shape), -(Y @ (X.mH @ factor) + X @ (Y.mH @ factor)).sum_to_size(L.shape)

    @staticmethod
    def jvp(ctx: Any, dB: Tensor, dL: Tensor) -> Tensor:
        L, X = ctx.saved_tensors
        factor = _zero_above(L)
        return solve_factored(dB - dL @ (factor.mH @ X) - factor @ (dL.mH @ X), L)
