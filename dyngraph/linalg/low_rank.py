"""The largest singular values, from the products of a matrix with a few random vectors."""

import operator

from .._core import Tensor, as_matrices, as_tensor_operand, op
from ..random.draws import randn
from .decompositions import qr, svd


def random_vectors(A: Tensor, count: int) -> Tensor:
    """Columns for A to multiply. Real ones serve a complex matrix too."""
    return randn(A.size(-1), count, dtype=A.dtype.to_real(), device=A.device).to(A.dtype)


def _sketched_svd(op: str, A: Tensor, mean: Tensor | None, q: int, niter: int) -> tuple[Tensor, Tensor, Tensor]:
    """Halko, Martinsson and Tropp's subspace iteration, on A - mean. `mean` may be a single row."""
    if operator.index(q) < 0 or operator.index(niter) < 0:
        raise ValueError(f"{op}: q and niter cannot be negative, got q={q} and niter={niter}")

    adjoint = A.mH

    # The difference is never formed, since it would be as large as A.
    def times(X: Tensor) -> Tensor:
        return A @ X if mean is None else A @ X - mean @ X

    def adjoint_times(X: Tensor) -> Tensor:
        if mean is None:
            return adjoint @ X
        return adjoint @ X - mean.mH @ (X.sum(-2, True) if mean.size(-2) == 1 else X)

    Q = qr(times(random_vectors(A, min(q, *A.shape[-2:])))).Q
    # A sketch as wide as the matrix already spans its range, and one step clears its rounding errors.
    for _ in range(niter if q < min(A.shape[-2:]) else min(niter, 1)):
        Q = qr(times(qr(adjoint_times(Q)).Q)).Q
    V, S, Uh = svd(adjoint_times(Q), full_matrices=False)
    return Q @ Uh.mH, S, V


@op(at="dyngraph", autocast="float32 on cpu", complex=True)
def svd_lowrank(
    A: Tensor, q: int | None = 6, niter: int | None = 2, M: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """U, S and V of rank `q`, with U diag(S) V^H near A - M. It draws random numbers; more iterations come nearer."""
    as_matrices("svd_lowrank", A)
    mean = None if M is None else as_tensor_operand("svd_lowrank", M).expand(A.shape)
    return _sketched_svd("svd_lowrank", A, mean, 6 if q is None else q, 2 if niter is None else niter)


@op(at="dyngraph", autocast="float32 on cpu", complex=True)
def pca_lowrank(A: Tensor, q: int | None = None, center: bool = True, niter: int = 2) -> tuple[Tensor, Tensor, Tensor]:
    """`svd_lowrank` of the rows less their mean. V has the principal directions, and S^2 / (rows - 1) the variances."""
    most = min(as_matrices("pca_lowrank", A).shape[-2:])
    if q is not None and q > most:
        raise ValueError(f"pca_lowrank: a matrix of shape {tuple(A.shape)} has {most} components, got q={q}")
    # A product gives a dense row, also of a sparse matrix.
    mean = A.new_ones(1, A.size(-2)) @ A / A.size(-2) if center else None
    return _sketched_svd("pca_lowrank", A, mean, 6 if q is None else q, niter)
