"""A few extreme eigenvalues of a large matrix, by Knyazev's LOBPCG."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .._core import (
    NOT_RECORDING,
    LinAlgError,
    Tensor,
    as_matrices,
    cat,
    check_alike,
    empty,
    finfo,
    is_recording,
    is_tracked,
    op,
    solve_square,
    where,
)
from ..autograd.function import Function
from .decompositions import eigh, phases, qr
from .definite import cholesky
from .lapack import identity
from .low_rank import random_vectors
from .systems import solve_triangular


@dataclass
class Iteration:
    """The search for one matrix, which a tracker is shown after each step. The names are PyTorch's."""

    A: Tensor
    B: Tensor | None
    iK: Tensor | None
    X: Tensor
    iparams: dict[str, int]
    fparams: dict[str, float]
    bparams: dict[str, bool]
    E: Tensor = field(init=False)
    R: Tensor = field(init=False)
    S: Tensor = field(init=False)
    ivars: dict[str, int] = field(default_factory=lambda: {"istep": 0})
    bvars: dict[str, bool] = field(default_factory=dict)
    tvars: dict[str, Tensor] = field(default_factory=dict)

    def _weighted(self, X: Tensor) -> Tensor:
        return X if self.B is None else self.B @ X

    def _rayleigh_ritz(self, directions: list[Tensor]) -> Tensor:
        """Take the best vectors in the span of X and the directions, and return how they left the span of X."""
        count = self.X.size(-1)
        # Householder's basis is orthonormal even when converged directions have become dependent.
        self.S = S = qr(cat([self.X, *directions], -1)).Q
        if self.B is not None:
            self.S = S = solve_triangular(cholesky(S.mH @ (self.B @ S)).mH, S, upper=True, left=False)
        AS = self.A @ S
        values, C = eigh(S.mH @ AS)
        if self.bparams["largest"]:
            values, C = values.flip(-1), C.flip(-1)
        self.E, C = values[:count], C[:, :count]
        self.X = S @ C
        self.R = AS @ C - self._weighted(self.X) * self.E
        return S[:, count:] @ C[count:]

    def run(self, tracker: Callable[[Any], object] | None) -> tuple[Tensor, Tensor]:
        k, probe = self.iparams["k"], random_vectors(self.A, self.X.size(-1))
        size_A, size_B = (each.norm() / probe.norm() for each in (self.A @ probe, self._weighted(probe)))
        directions: list[Tensor] = []
        while True:
            change = self._rayleigh_ritz(directions)
            if not self.R.isfinite().all():
                raise LinAlgError(f"lobpcg: a matrix or X is not finite, for A of shape {tuple(self.A.shape)}")
            residuals = self.R.norm(2, 0)
            errors = where(residuals.eq(0), 0, residuals / (self.X.norm(2, 0) * (size_A + self.E.abs() * size_B)))
            self.tvars["rerr"] = errors
            self.ivars["converged_count"] = int(errors.gt(self.fparams["tol"]).cumsum(0).eq(0).sum())
            self.ivars["istep"] += 1
            if tracker is not None:
                tracker(self)
            exhausted = 0 <= self.iparams["niter"] <= self.ivars["istep"]
            if exhausted or self.ivars["converged_count"] >= k or self.bvars.get("force_stop"):
                return self.E[:k], self.X[:, :k]
            descent = self.R if self.iK is None else self.iK @ self.R
            directions = [descent, change] if directions else [descent]


class Eigenpairs(Function):
    """Gives some eigenpairs of A their gradient. In place of the other pairs it solves one system for each."""

    @staticmethod
    def forward(ctx: Any, A: Tensor, values: Tensor, X: Tensor) -> tuple[Tensor, Tensor]:
        values, X = values.clone(), X.clone()
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(A, values, X)
        return values, X

    @staticmethod
    def backward(ctx: Any, g_values: Tensor | None, gX: Tensor | None) -> tuple[Tensor, None, None]:
        A, values, X = ctx.saved_tensors
        left = X.new_zeros(X.shape) if g_values is None else X * g_values.unsqueeze(-2)
        if gX is not None:
            overlaps, same = X.mH @ gX, identity(X.size(-1), values).bool()
            gaps = where(same, 1, values.unsqueeze(-2) - values.unsqueeze(-1))
            outside, inside, unit = gX - X @ overlaps, X @ X.mH, identity(A.size(-1), A)
            # Within the span of X any regular matrix will do, so take one of the size of A.
            scale, turns = A.detach().abs().amax((-2, -1), True), []
            for at in range(X.size(-1)):
                shifted = (unit - inside) @ (values[..., at, None, None] * unit - A) + scale * inside
                turns.append(solve_square("lobpcg", shifted, outside[..., at : at + 1]))
            left = left + X @ where(same, 0, overlaps / gaps) + cat(turns, -1)
        return left @ X.mH, None, None


@op(at="dyngraph", autocast="float32 on cpu", complex=True)
def lobpcg(
    A: Tensor,
    k: int | None = None,
    B: Tensor | None = None,
    X: Tensor | None = None,
    n: int | None = None,
    iK: Tensor | None = None,
    niter: int | None = None,
    tol: float | None = None,
    largest: bool | None = None,
    method: str | None = None,
    tracker: Callable[[Any], object] | None = None,
    ortho_iparams: dict[str, int] | None = None,
    ortho_fparams: dict[str, float] | None = None,
    ortho_bparams: dict[str, bool] | None = None,
) -> tuple[Tensor, Tensor]:
    """The `k` largest values, or smallest unless `largest`, and their vectors with A x = value B x.

    A is Hermitian and B positive definite. The search starts from X, or from `n` random vectors, is preconditioned by
    `iK`, and ends at a relative residual of `tol` or after `niter` steps. `method` and `ortho_*` are hints.
    """
    batch, size = as_matrices("lobpcg", A, square=True).shape[:-2], A.size(-1)
    for name, each in ("B", B), ("iK", iK), ("X", X):
        if each is not None:
            check_alike("lobpcg", A, as_matrices("lobpcg", each, square=name != "X"))
            if each.size(-2) != size or each.shape[:-2] not in ((), batch):
                raise RuntimeError(f"lobpcg: {name} of shape {tuple(each.shape)} does not go with {tuple(A.shape)}")
    k = (1 if X is None else X.size(-1)) if k is None else k
    n = X.size(-1) if X is not None else k if n is None else n
    if not 1 <= k <= n <= size // 3:
        raise ValueError(f"lobpcg: expected 1 <= k <= n and 3 n <= {size} rows, got k={k} and n={n}; use linalg.eigh")
    if method not in (None, "ortho", "basic"):
        raise ValueError(f"lobpcg: method must be 'ortho' or 'basic', got {method!r}")
    records = is_recording() and (is_tracked(A) or is_tracked(B))
    if records and B is not None:
        raise ValueError("lobpcg: there is no gradient for a problem with B; detach A and B")
    A = (A + A.mH) / 2 if records else A
    iparams = {"m": size, "n": n, "k": k, "niter": 1000 if niter is None else niter}
    fparams = {"tol": math.sqrt(finfo(A.dtype.to_real()).eps) if tol is None else tol}

    def search(at: tuple[int, ...]) -> tuple[Tensor, Tensor]:
        weights, inverse, start = (each if each is None or each.ndim == 2 else each[at] for each in (B, iK, X))
        start = random_vectors(A, n) if start is None else start
        bparams = {"largest": largest is None or largest}
        return Iteration(A[at] if at else A, weights, inverse, start, iparams, fparams, bparams).run(tracker)

    with NOT_RECORDING:
        values = empty(*batch, k, dtype=A.dtype.to_real(), device=A.device)
        vectors = values.new_empty(*batch, size, k, dtype=A.dtype)
        for at in itertools.product(*map(range, batch)):
            values[at], vectors[at] = search(at)
    if records:
        values, vectors = Eigenpairs.apply(A, values, vectors)
    return values, vectors / phases(vectors) if A.is_complex() else vectors
