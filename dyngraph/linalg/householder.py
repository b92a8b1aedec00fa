"""Products of Householder reflections, the form in which LAPACK keeps the Q of a QR factorization."""

from typing import NamedTuple

from .._core import Tensor, as_matrices, as_tensor_operand, check_alike, eye, factor_qr, op, substitute
from .lapack import without_gradient


class GeqrfResult(NamedTuple):
    a: Tensor
    tau: Tensor


@op(out=True, autocast="float32 on cpu", complex=True)
def geqrf(input: Tensor) -> GeqrfResult:
    """R of `qr`, with the vectors of Q's reflections below it, and their factors `tau`. There is no gradient."""
    factors, tau = factor_qr("geqrf", input)
    return GeqrfResult(without_gradient("geqrf", factors, input), without_gradient("geqrf", tau, input))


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


@op(at="linalg", out=True, autocast="float32 on cpu", complex=True)
def householder_product(A: Tensor, tau: Tensor) -> Tensor:
    """The first columns of the product of all I - tau[i] v v^H, where v is 1 and then column i below A's diagonal."""
    _check_reflections("householder_product", A, tau)
    if A.size(-2) < A.size(-1):
        raise RuntimeError(f"householder_product: expected no more columns than rows, got shape {tuple(A.shape)}")
    return _reflect("householder_product", A, tau, eye(*A.shape[-2:], dtype=A.dtype, device=A.device), False)


@op(out=True, keywords={"tau": "input2"}, autocast="float32 on cpu", complex=True)
def orgqr(input: Tensor, input2: Tensor) -> Tensor:
    """`linalg.householder_product`, with `input2` for tau."""
    return householder_product(input, input2)


@op(out=True, keywords={"tau": "input2", "other": "input3"}, autocast="float32 on cpu", complex=True)
def ormqr(input: Tensor, input2: Tensor, input3: Tensor, left: bool = True, transpose: bool = False) -> Tensor:
    """Q times `input3`, or the reverse unless `left`, for the square Q that `geqrf` gave. `transpose` takes Q^H."""
    _check_reflections("ormqr", input, input2)
    check_alike("ormqr", input, as_matrices("ormqr", input3))
    if input3.shape[:-2] != input.shape[:-2] or input3.size(-2 if left else -1) != input.size(-2):
        side = "left" if left else "right"
        raise RuntimeError(f"ormqr: the Q of shape {tuple(input.shape)} cannot stand {side} of {tuple(input3.shape)}")
    if left:
        return _reflect("ormqr", input, input2, input3, transpose)
    return _reflect("ormqr", input, input2, input3.mH, not transpose).mH
