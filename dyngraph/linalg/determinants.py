"""Determinants. Their derivatives of every order come from cofactors, which singular matrices have too."""

import math
from typing import Any, NamedTuple

from .._core import (
    Tensor,
    call_kernel,
    chain,
    cross,
    find_determinant,
    in_double,
    is_recording,
    op,
    others_products,
    solve_factored,
    stack,
    surely_all,
    where,
    with_gradient,
)
from ..autograd import enable_grad, grad
from ..autograd.function import Function
from .lapack import call, identity
from .systems import inv

# The LU factors and their pivots, where a kernel has made them.
Factors = tuple[Tensor, Tensor] | None

WRITTEN_OUT = 3
# Between these, a determinant with parts of so many bytes has all its digits.
ORDINARY = {4: (1e-30, 1e30), 8: (1e-290, 1e290)}


class SlogdetResult(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


def _diagonalised(A: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """U, S, Vh and det(U Vh), which is NaN for a matrix that is not finite."""
    finite = A.isfinite().all((-2, -1), True)
    U, S, Vh = call("det", "svd", where(finite, A, 0), full_matrices=False)
    return U, S, Vh, where(finite, find_determinant("det", U @ Vh, True)[0][..., None, None], math.nan)


def _by_inverse(A: Tensor) -> Tensor:
    """The determinant of a matrix that is far from singular."""
    value = find_determinant("det", A, False)[0]
    return with_gradient("det", value, A, lambda g, x, y: (g * y.conj())[..., None, None] * inv(x).mH)


def _by_traces(A: Tensor) -> Tensor:
    """The determinant of a small matrix of any rank, by Faddeev and LeVerrier's recurrence."""
    unit, product = identity(A.size(-1), A), A
    for step in range(1, A.size(-1)):
        product = A @ (product.diagonal(0, -2, -1).sum(-1)[..., None, None] / step * unit - product)
    return product.diagonal(0, -2, -1).mean(-1)


def _higher_derivative(S: Tensor, directions: list[Tensor]) -> Tensor:
    """`_at_diagonal`, of any order.

    A derivative of order m multiplies all values but m. So the block of the m smallest may be singular, and is taken
    as a polynomial. If the rest is singular too, the derivative is 0. Otherwise scaled rows make it the identity.
    """
    large = S.size(-1) - len(directions) - 1
    if large < 0:
        return S.new_zeros(directions[0].shape)
    least = S[..., large - 1 : large] if large else S.new_ones(())
    least = where(least > 0, least, 1)
    scales = S.maximum(least) if large else S.new_ones(S.shape)
    weights, diagonal = (least / scales).unsqueeze(-1), S / scales
    diagonal[..., :large] = 1
    with enable_grad():
        M = diagonal.diag_embed().to(directions[0].dtype).requires_grad_()
        first, rest = M[..., :large, :large], M[..., large:, large:]
        complement = rest - M[..., large:, :large] @ inv(first) @ M[..., :large, large:]
        value = _by_inverse(first) * _by_traces(complement)
        for direction in directions:
            value = grad(value.real.sum(), M, create_graph=True)[0].conj() * (direction * weights)
        slope: Tensor = grad(value.real.sum(), M)[0].conj()
    return slope * weights * S[..., :large].prod(-1)[..., None, None]


def _at_diagonal(S: Tensor, directions: list[Tensor]) -> Tensor:
    """The cofactors of diag(S), with S falling, differentiated once along each direction."""
    if not directions:
        return others_products(S).diag_embed()
    if len(directions) > 1:
        return _higher_derivative(S, directions)
    diagonal = identity(S.size(-1), S).bool()
    products = where(diagonal, 0, others_products(where(diagonal, 1, S.unsqueeze(-2))))
    on_diagonal = (products * directions[0].diagonal(0, -2, -1).unsqueeze(-2)).sum(-1)
    return on_diagonal.diag_embed() - products * directions[0].mT


def _written_out(A: Tensor, directions: list[Tensor]) -> Tensor:
    """`Cofactors` of a matrix of up to three rows, which are products of at most two elements."""
    size = A.size(-1)
    if len(directions) >= size:
        return A.new_zeros(A.shape)
    if size == 1:
        return A.new_ones(A.shape)
    first, second = [*directions, A, A][:2]
    if size == 2:
        flat = first.flatten(-2)
        return stack([flat[..., 3], -flat[..., 2], -flat[..., 1], flat[..., 0]], -1).view(A.shape)
    cofactors = cross(first.roll(-1, -2), second.roll(1, -2), -1)
    return cofactors + cross(second.roll(-1, -2), first.roll(1, -2), -1) if directions else cofactors


class Cofactors(Function):
    """The determinant's derivative, differentiated once along each direction. It is symmetric in them and its own."""

    @staticmethod
    def forward(ctx: Any, A: Tensor, *directions: Tensor) -> Tensor:
        ctx.save_for_backward(A, *directions)
        if A.size(-1) <= WRITTEN_OUT:
            return _written_out(in_double(A), [*map(in_double, directions)]).to(A.dtype)
        # In float32, a product of the larger values alone could overflow.
        U, S, Vh, sign = _diagonalised(in_double(A))
        turned = [U.mH @ in_double(each) @ Vh.mH for each in directions]
        return (sign * U.conj() @ _at_diagonal(S, turned).to(U.dtype) @ Vh.conj()).to(A.dtype)

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> tuple[Tensor | None, ...]:
        A, *directions = ctx.saved_tensors
        others = [directions, *(directions[:at] + directions[at + 1 :] for at in range(len(directions)))]
        return tuple(
            Cofactors.apply(A, g.conj(), *each).conj() if needed else None
            for each, needed in zip(others, ctx.needs_input_grad, strict=True)
        )


def _times_determinant(X: Tensor, value: Tensor, LU: Tensor, pivots: Tensor) -> Tensor | None:
    """The products may be in range though the determinant's `value` is not. None if it is truly 0, or not finite."""
    size = value.abs()
    if surely_all(size.clamp(*ORDINARY[size.element_size()]).eq(size)):
        return value[..., None, None] * X
    sign, logarithm = in_double(value.new_empty(value.shape)), size.new_empty(size.shape, dtype="float64")
    call_kernel("determinant", sign, logarithm, in_double(LU), pivots)
    if not surely_all(logarithm.isfinite()):
        return None
    third = (logarithm.clamp(-2100, 2100) / 3).exp()[..., None, None]
    return (X * (sign[..., None, None] * third) * third * third).to(X.dtype)


def _determinant_gradient(g: Tensor, x: Tensor, y: Tensor, factors: Factors) -> Tensor:
    # The inverse is much quicker. But choosing it would make a GPU wait, and its derivative cancels near singularity.
    if factors is not None and not is_recording() and x.size(-1) > WRITTEN_OUT:
        inverse = solve_factored("det", None, None, *factors, True, False)
        if surely_all(inverse.isfinite()) and (cofactors := _times_determinant(inverse, y, *factors)) is not None:
            return chain(g[..., None, None], cofactors.conj())
    return chain(g[..., None, None], Cofactors.apply(x).conj())


@op(at="linalg", out=True, complex=True)
def det(A: Tensor) -> Tensor:
    """The determinant."""
    value, _, factors = find_determinant("det", A, False)
    return with_gradient("det", value, A, lambda g, x, y: _determinant_gradient(g, x, y, factors))


def _logarithm_gradient(g: Tensor, x: Tensor, regular: Tensor, factors: Factors) -> Tensor:
    """For the complex logarithm, whose parts are that of the magnitude and the angle of the sign."""
    regular = regular[..., None, None]
    if factors is None:
        inverse = inv(where(regular, x, identity(x.size(-1), x))).mT
    else:
        inverse = solve_factored("slogdet", x.mT, None, *factors, True, False)
    return chain(g[..., None, None], where(regular, inverse.conj(), math.nan))


@op(at="linalg", out=True, complex=True)
def slogdet(A: Tensor) -> SlogdetResult:
    """The determinant's sign and the logarithm of its magnitude: 0 and -inf for a singular matrix."""
    sign, size, factors = find_determinant("slogdet", A, True)
    size = with_gradient("slogdet", size, A, lambda g, x, y: _logarithm_gradient(g, x, y.gt(-math.inf), factors))
    if A.is_complex():
        sign = with_gradient(
            "slogdet", sign, A, lambda g, x, y: _logarithm_gradient((g * y.conj()).imag * 1j, x, y.abs().gt(0), factors)
        )
    return SlogdetResult(sign, size)
