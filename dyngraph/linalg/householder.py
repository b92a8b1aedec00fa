"""Products of Householder reflections, the form in which LAPACK keeps the Q of a QR factorization."""

from typing import NamedTuple

from .._core import Tensor, as_tensor_operand, eye, op
from .lapack import as_matrices, call, without_gradient
from .systems import check_alike, substitute


class GeqrfResult(NamedTuple):
    a: Tensor
    tau: Tensor


def geqrf(A: Tensor) -> GeqrfResult:
    transposed, tau = call("geqrf", "qr", as_matrices("geqrf", A), mode="raw")
    return GeqrfResult(*(without_gradient("geqrf", each, A) for each in (transposed.mT.contiguous(), tau)))


def _check_reflections(op: str, A: Tensor, tau: Tensor) -> None:
    check_alike(op, as_matrices(op, A), as_tensor_operand(op, tau))
    if tau.ndim != A.ndim - 1 or tau.shape[:-1] != A.shape[:-2] or tau.size(-1) > min(A.shape[-2:]):
        raise RuntimeError(
            f"{op}: tau needs the batch of the vectors, and at most an element for each of their rows and columns; "
            f"got shapes {tuple(A.shape)} and {tuple(tau.shape)}"
        )


def _reflect(op: str, A: Tensor, tau: Tensor, C: Tensor, adjoint: bool) -> Tensor:
    """Q C or Q^H C. How much of each vector is taken from C depends on those before it: a triangular system."""
    count = tau.size(-1)
    V = A[..., :count].tril(-1) + eye(A.size(-2), count, dtype=A.dtype, device=A.device)
    weighted = (tau.conj() if adjoint else tau).unsqueeze(-1) * V.mH
    return C - V @ substitute(op, weighted @ V, weighted @ C, upper=not adjoint, unitriangular=True)


@op(at="linalg", out=True, autocast="float32 on cpu")
def householder_product(A: Tensor, tau: Tensor) -> Tensor:
    """The first columns of the product of all I - tau[i] v v^H, where v is 1 and then column i below A's diagonal."""
    _check_reflections("householder_product", A, tau)
    if A.size(-2) < A.size(-1):
        raise RuntimeError(f"householder_product: expected no more columns than rows, got shape {tuple(A.shape)}")
    return _reflect("householder_product", A, tau, eye(*A.shape[-2:], dtype=A.dtype, device=A.device), False)


def ormqr(A: Tensor, tau: Tensor, other: Tensor, left: bool, transpose: bool) -> Tensor:
    _check_reflections("ormqr", A, tau)
    check_alike("ormqr", A, as_matrices("ormqr", other))
    if other.shape[:-2] != A.shape[:-2] or other.size(-2 if left else -1) != A.size(-2):
        side = "left" if left else "right"
        raise RuntimeError(f"ormqr: the Q of shape {tuple(A.shape)} cannot stand {side} of {tuple(other.shape)}")
    if left:
        return _reflect("ormqr", A, tau, other, transpose)
    return _reflect("ormqr", A, tau, other.mH, not transpose).mH
