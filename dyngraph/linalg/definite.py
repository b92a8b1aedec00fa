"""The Cholesky factorization of positive definite matrices."""

from typing import NamedTuple

from .._core import Tensor, op, with_gradient
from .lapack import as_matrices, call
from .pivots import check_info, first_failure, sparing
from .systems import solve_triangular

PANEL = 32


class CholeskyExResult(NamedTuple):
    L: Tensor
    info: Tensor


def _gradient(g: Tensor, y: Tensor, upper: bool) -> Tensor:
    # As in PyTorch, the diagonal keeps its imaginary part, to which no Hermitian change of the matrix responds.
    lower = (y.mH @ g).tril()
    inner = (lower.tril(-1) + lower.mH if upper else lower + lower.tril(-1).mH) / 2
    return solve_triangular(y, solve_triangular(y.mH, inner, upper=True), upper=False, left=False)


def _tangent(t: Tensor, y: Tensor, upper: bool) -> Tensor:
    """Along a Hermitian `t` this is the transposed gradient, in fewer steps. Along another it is PyTorch's choice."""
    inner = solve_triangular(y.mH, solve_triangular(y, t.mH if upper else t, upper=False), upper=True, left=False)
    return y @ ((inner.tril() + inner.tril(-1)) / 2)


@op(at="linalg", out=True, autocast="float32 on cpu", complex=True)
def cholesky(A: Tensor, *, upper: bool = False) -> Tensor:
    """The lower triangle L with L L^H = A, or L^H if `upper`. Only that triangle of A is read."""
    A = as_matrices("cholesky", A, square=True).mT if upper else as_matrices("cholesky", A, square=True)
    L = call("cholesky", "cholesky", A)[0]
    L = with_gradient("cholesky", L, A, lambda g, y: _gradient(g, y, upper), lambda t, y: _tangent(t, y, upper))
    return L.mT if upper else L


def _potrf(A: Tensor) -> Tensor:
    """The factor, as far as it exists. NumPy and CuPy do not say which matrix failed, or where."""
    L = A.tril()
    for start in range(0, A.size(-1), PANEL):
        panel = L[..., start:, start : start + PANEL]
        if start:
            panel.sub_(L[..., start:, :start] @ L[..., start : start + PANEL, :start].mH)
        for k in range(panel.size(-1)):
            head, below = panel[..., k : k + 1, k : k + 1], panel[..., k + 1 :, k : k + 1]
            root = head.real.sqrt()
            head.copy_(root)
            below /= root
            panel[..., k + 1 :, k + 1 :].sub_(below * below[..., : panel.size(-1) - k - 1, :].mH)
    return L.tril()


@op(at="linalg", out=True, autocast="float32 on cpu", complex=True)
def cholesky_ex(A: Tensor, *, upper: bool = False, check_errors: bool = False) -> CholeskyExResult:
    """`cholesky` of any matrix. `info` is the order of the first leading block that is not positive definite, or 0."""
    A = as_matrices("cholesky_ex", A, square=True).mT if upper else as_matrices("cholesky_ex", A, square=True)
    L = _potrf(A.detach())
    info = first_failure(~L.diagonal(0, -2, -1).real.gt(0))
    if check_errors:
        check_info("cholesky_ex", info, "is not positive definite")
    failed = info.ne(0)
    L = with_gradient(
        "cholesky_ex", L, A,
        lambda g, y: sparing(failed, y, lambda L: _gradient(g.tril(), L, upper)),
        lambda t, y: sparing(failed, y, lambda L: _tangent(t, L, upper)),
    )  # fmt: skip
    return CholeskyExResult(L.mT if upper else L, info)
