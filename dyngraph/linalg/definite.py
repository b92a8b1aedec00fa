"""The Cholesky factorization of positive definite matrices."""

from typing import NamedTuple

from .._core import (
    Tensor,
    as_matrices,
    cholesky_gradient,
    cholesky_tangent,
    factor_cholesky,
    is_tracked,
    op,
    try_cholesky,
    with_gradient,
)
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
