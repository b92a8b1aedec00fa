"""What follows from cutting off small singular values: the rank, the pseudo-inverse and least squares."""

from typing import NamedTuple

from .._core import (
    FLOAT_FORMATS,
    LinAlgError,
    Operand,
    Tensor,
    as_matrices,
    check_system,
    in_double,
    op,
    require,
    substitute,
    surely_all,
    where,
    with_gradient,
)
from .decompositions import qr
from .lapack import call, mirrored
from .systems import holds_vectors

DRIVERS = (None, "gels", "gelsy", "gelsd", "gelss")
SMALL = 8  # columns, up to which the SVD takes less time than a way around it


class LstsqResult(NamedTuple):
    solution: Tensor
    residuals: Tensor
    rank: Tensor
    singular_values: Tensor


def _kept(A: Tensor, S: Tensor, atol: Operand | None, rtol: Operand | None) -> Tensor:
    """Which singular values exceed both tolerances. By default, those that stand out from the rounding of A."""
    if atol is None:
        share = FLOAT_FORMATS[A.real.dtype].eps * max(A.shape[-2:]) if rtol is None else _for_each_value(rtol)
        return (S[..., :1] * share).clamp(0).lt(S)
    least = S.new_zeros(()) + _for_each_value(atol)
    if rtol is None:
        return where(least.le(0), _kept(A, S, None, None), least.lt(S))
    return least.lt(S) & _kept(A, S, None, rtol)


def _for_each_value(tolerance: Operand) -> Operand:
    return tolerance.detach().unsqueeze(-1) if isinstance(tolerance, Tensor) else tolerance


def _rank(op: str, S: Tensor, kept: Tensor) -> Tensor:
    require(S.isfinite(), LinAlgError, f"{op}: a matrix or its norm is not finite, so it has no rank")
    return kept.sum(-1)


def _pseudo_inverse_gradient(g: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """While the rank stays as it is. The products are ordered so that none is larger than the matrix."""
    if x.size(-2) < x.size(-1):
        return _pseudo_inverse_gradient(g.mH, x.mH, y.mH).mH
    left, right = g.mH @ (y @ y.mH), y.mH @ (y @ g.mH)
    return left - x @ (y @ left) + right - right @ (y @ x) - y.mH @ (g @ y.mH)


def _pseudo_inverse(op: str, A: Tensor, factors: list[Tensor], kept: Tensor) -> Tensor:
    U, S, Vh = factors
    inverse = (Vh.mH * where(kept, 1 / S, 0).unsqueeze(-2)) @ U.mH
    return with_gradient(op, inverse, A, _pseudo_inverse_gradient)


def _read(op: str, A: Tensor, hermitian: bool) -> Tensor:
    as_matrices(op, A, square=hermitian)
    # Both triangles get their gradient, so that a symmetric parameter stays symmetric.
    return with_gradient(op, mirrored(A.detach()), A, lambda g: g) if hermitian else A


@op(at="linalg", out=True, autocast="float32 on cpu", complex=True)
def matrix_rank(
    A: Tensor,
    tol: Operand | None = None,
    hermitian: bool = False,
    *,
    atol: Operand | None = None,
    rtol: Operand | None = None,
) -> Tensor:
    """How many singular values exceed `atol`, and `rtol` times the largest. `tol` is `atol` alone."""
    if tol is not None:
        if atol is not None or rtol is not None:
            raise TypeError(f"matrix_rank: give either tol={tol}, or atol={atol} and rtol={rtol}")
        atol, rtol = tol, 0
    (S,) = call("matrix_rank", "svd", _read("matrix_rank", A, hermitian), compute_uv=False)
    return _rank("matrix_rank", S, _kept(A, S, atol, rtol))


@op(at="linalg", out=True, autocast="float32 on cpu", complex=True)
def pinv(
    A: Tensor,
    rcond: Operand | None = None,
    hermitian: bool = False,
    *,
    atol: Operand | None = None,
    rtol: Operand | None = None,
) -> Tensor:
    """The Moore-Penrose inverse, without the singular values that `matrix_rank` leaves out. `rcond` is `rtol`."""
    if rcond is not None and rtol is not None:
        raise TypeError(f"pinv: give either rcond={rcond} or rtol={rtol}")
    A = _read("pinv", A, hermitian)
    factors = call("pinv", "svd", A, full_matrices=False)
    return _pseudo_inverse("pinv", A, factors, _kept(A, factors[1], atol, rtol if rcond is None else rcond))


@op(at="linalg", out=True, autocast="float32 on cpu", complex=True)
def lstsq(A: Tensor, B: Tensor, rcond: float | None = None, *, driver: str | None = None) -> LstsqResult:
    """The X of least norm among those that minimise |A X - B|.

    The `driver` 'gels', a GPU's default, takes A to have full rank: it cuts off only what float64 cannot resolve.
    """
    if driver not in DRIVERS:
        raise RuntimeError(f"lstsq: driver must be one of {DRIVERS}, got {driver!r}")
    vectors = holds_vectors("lstsq", as_matrices("lstsq", A), B)
    B = B.unsqueeze(-1) if vectors else B
    check_system("lstsq", A, B)
    # A pseudo-inverse that was rounded to float32 would spoil the fit of an ill-conditioned system.
    wide, targets = in_double(A), in_double(B)
    precision = wide if driver == "gels" or (driver is None and A.is_cuda) else A
    rtol, is_tall = None if rcond is None or rcond < 0 else rcond, A.size(-2) > A.size(-1)
    X = None
    if A.size(-2) >= A.size(-1) > SMALL and not A.is_cuda:
        # At full rank the singular vectors, which take the most time, are not needed.
        Q, R = qr(wide)
        (S,) = call("lstsq", "svd", R, compute_uv=False)
        kept = _kept(precision, S, None, rtol)
        if surely_all(kept & R.diagonal(0, -2, -1).ne(0)):
            X = substitute("lstsq", R, Q.mH @ targets, True)
    if X is None:
        factors = call("lstsq", "svd", wide, full_matrices=False)
        S = factors[1]
        kept = _kept(precision, S, None, rtol)
        X = _pseudo_inverse("lstsq", wide, factors, kept) @ targets
    residuals = (wide @ X - targets).abs().square().sum(-2) if is_tall else S.new_empty(0)
    solution = X.squeeze(-1) if vectors else X
    return LstsqResult(solution.to(A.dtype), residuals.to(A.real.dtype), _rank("lstsq", S, kept), S.to(A.real.dtype))
