"""Determinants. Their gradients come from cofactors, which singular matrices have too."""

import math
from typing import NamedTuple

from .._core.ops.arithmetic import where
from .._core.ops.custom import with_gradient
from .._core.ops.output import with_out
from .._core.ops.pointwise import chain
from .._core.ops.statistics import others_products
from .._core.tensor import Tensor, is_grad_enabled
from .decompositions import SVD
from .lapack import as_matrices, call, identity
from .systems import inv

# Between these, a float32 determinant has all its digits.
ORDINARY = 1e-30, 1e30


class SlogdetResult(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


def _diagonalised(A: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """U, S, Vh and det(U Vh), which is NaN for a matrix that is not finite."""
    finite = A.isfinite().all((-2, -1), True)
    U, S, Vh = SVD.apply(where(finite, A, 0), False, True)
    return U, S, Vh, where(finite, call("det", "slogdet", U @ Vh)[0][..., None, None], math.nan)


def _cofactor_gradient(g: Tensor, x: Tensor) -> Tensor:
    """Between U and Vh the matrix is diagonal. There, each second derivative is a product of all values but two."""
    U, S, Vh, sign = _diagonalised(x)
    diagonal = identity(S.size(-1), S).bool()
    products = where(diagonal, 0, others_products(where(diagonal, 1, S.unsqueeze(-2))))
    turned = U.mT @ g @ Vh.mT
    on_diagonal = (products * turned.diagonal(0, -2, -1).unsqueeze(-2)).sum(-1)
    return sign * U @ (on_diagonal.diag_embed() - products * turned.mT) @ Vh


def _cofactors(A: Tensor) -> Tensor:
    U, S, Vh, sign = _diagonalised(A.detach())
    return with_gradient("det", sign * U * others_products(S).unsqueeze(-2) @ Vh, A, _cofactor_gradient)


def _determinant_gradient(g: Tensor, x: Tensor, y: Tensor) -> Tensor:
    # The inverse is much quicker. But choosing it would make a GPU wait, and its derivative cancels near singularity.
    if not (x.is_cuda or is_grad_enabled()) and y.abs().clamp(*ORDINARY).eq(y.abs()).all():
        return chain(g[..., None, None], y[..., None, None] * inv(x).mT)
    return chain(g[..., None, None], _cofactors(x))


@with_out
def det(A: Tensor) -> Tensor:
    """The determinant."""
    return with_gradient("det", call("det", "det", as_matrices("det", A, square=True))[0], A, _determinant_gradient)


def _logarithm_gradient(g: Tensor, x: Tensor, y: Tensor) -> Tensor:
    singular = y.eq(-math.inf)[..., None, None]
    inverse = inv(where(singular, identity(x.size(-1), x), x))
    return chain(g[..., None, None], where(singular, math.nan, inverse.mT))


@with_out
def slogdet(A: Tensor) -> SlogdetResult:
    """The determinant's sign and the logarithm of its magnitude: 0 and -inf for a singular matrix."""
    sign, logarithm = call("slogdet", "slogdet", as_matrices("slogdet", A, square=True))
    return SlogdetResult(sign, with_gradient("slogdet", logarithm, A, _logarithm_gradient))
