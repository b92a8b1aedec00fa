"""The nuclear norm. Its gradient, the polar factor U Vh, is smooth at equal singular values, unlike U and Vh."""

from typing import Any

from .._core import Tensor, as_matrices, chain, with_gradient
from ..autograd.function import Function
from .lapack import call, identity


class Lyapunov(Function):
    """The X with P X + X P = C, for a positive definite P."""

    @staticmethod
    def forward(ctx: Any, P: Tensor, C: Tensor) -> Tensor:
        values, V = call("matrix_norm", "eigh", P)
        X = V @ (V.mH @ C @ V / (values.unsqueeze(-1) + values.unsqueeze(-2))) @ V.mH
        ctx.save_for_backward(P, X)
        return X

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> tuple[Tensor, Tensor]:
        P, X = ctx.saved_tensors
        gC = Lyapunov.apply(P, g)
        return -(gC @ X.mH + X.mH @ gC), gC


def _polar_gradient(g: Tensor, x: Tensor, y: Tensor) -> Tensor:
    if x.size(-2) < x.size(-1):
        return _polar_gradient(g.mH, x.mH, y.mH).mH
    P, inside = y.mH @ x, y.mH @ g
    gA: Tensor = y @ Lyapunov.apply(P, inside - inside.mH)
    if x.size(-2) > x.size(-1):
        gA = gA + (g - y @ inside) @ Lyapunov.apply(P, 2 * identity(P.size(-1), P).expand(P.shape))
    return gA


def _norm_gradient(g: Tensor, x: Tensor) -> Tensor:
    U, _, Vh = call("matrix_norm", "svd", x, full_matrices=False)
    return chain(g[..., None, None], with_gradient("matrix_norm", U @ Vh, x, _polar_gradient))


def nuclear_norm(A: Tensor) -> Tensor:
    (S,) = call("matrix_norm", "svd", as_matrices("matrix_norm", A), compute_uv=False)
    return with_gradient("matrix_norm", S.sum(-1), A, _norm_gradient)
