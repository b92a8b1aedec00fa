"""Products of many matrices: chains, powers and the exponential. And operations with other defaults in `linalg`."""

import functools
import itertools
import math
import operator
from collections.abc import Sequence

from .._core import (
    Tensor,
    as_matrices,
    as_tensor_operand,
    count_up,
    in_double,
    of_all_examples,
    op,
    stack,
    where,
    widened,
)
from .._core import cross as cross_product
from .._core import matmul as matmul
from .._core import vander as vandermonde
from .lapack import identity
from .systems import inv

# For a matrix of norm 1, the rest of the exponential's series is below a float64's rounding.
TERMS = 20


@functools.lru_cache(256)
def _cheapest_cuts(shapes: tuple[tuple[int, ...], ...]) -> dict[tuple[int, int], tuple[int, int]]:
    """For each range of the factors: the fewest multiplications, and where the last product cuts them."""
    count = len(shapes)
    ranks = all(len(shape) == 2 or (len(shape) == 1 and at in (0, count - 1)) for at, shape in enumerate(shapes))
    if count < 2 or not ranks or any(a[-1] != b[0] for a, b in itertools.pairwise(shapes)):
        raise RuntimeError(f"multi_dot: expected two or more matrices that fit, got shapes {[*map(tuple, shapes)]}")
    sizes = [math.prod(shapes[0][:-1]), *(shape[0] for shape in shapes[1:]), math.prod(shapes[-1][1:])]
    best = {(start, start + 1): (0, 0) for start in range(count)}
    for length in range(2, count + 1):
        for start, end in enumerate(range(length, count + 1)):
            best[start, end] = min(
                (best[start, cut][0] + best[cut, end][0] + sizes[start] * sizes[cut] * sizes[end], cut)
                for cut in range(start + 1, end)
            )
    return best


@op(at="linalg", out=True, complex=True)
def multi_dot(tensors: Sequence[Tensor]) -> Tensor:
    """The product of a chain of matrices, in the cheapest order. The first and the last may be vectors."""
    factors = [as_tensor_operand("multi_dot", each) for each in tensors]
    best = _cheapest_cuts(tuple([each.shape for each in factors]))

    def product(start: int, end: int) -> Tensor:
        cut = best[start, end][1]
        return product(start, cut) @ product(cut, end) if cut else factors[start]

    return product(0, len(factors))


@op(at="linalg", out=True, complex=True)
def matrix_power(A: Tensor, n: int) -> Tensor:
    """A square matrix multiplied by itself `n` times; for a negative `n`, its inverse."""
    if as_tensor_operand("matrix_power", A).ndim < 2 or A.size(-1) != A.size(-2):
        raise RuntimeError(f"matrix_power: expected a square matrix or a batch of them, got shape {tuple(A.shape)}")
    if operator.index(n) == 0:
        return where(A.new_zeros((), dtype="bool"), A, identity(A.size(-1), A))
    result = base = inv(A) if n < 0 else A.clone() if n == 1 else A
    for bit in f"{abs(operator.index(n)):b}"[1:]:
        result = result @ result @ base if bit == "1" else result @ result
    return result


def _series(A: Tensor, unit: Tensor) -> Tensor:
    """exp(A) - I, as a polynomial in A^4 whose coefficients are cubics in A: Paterson and Stockmeyer's scheme."""
    square = A @ A
    fourth, powers = square @ square, stack([unit.expand_as(A), A, square, square @ A])
    weights = count_up("matrix_exp", TERMS, A.device).double().clamp(1).cumprod(0).reciprocal().to(A.dtype)
    weights[0] = 0
    *cubics, result = (weights.view(-1, 4) @ powers.flatten(1)).view(-1, *A.shape).unbind()
    for cubic in reversed(cubics):
        result = cubic + fourth @ result
    return result


@op(at="linalg", complex=True)
def matrix_exp(A: Tensor) -> Tensor:
    """The exponential of a square matrix: the series of A / 2^k in float64, squared k times."""
    wide = in_double(as_matrices("matrix_exp", widened(as_tensor_operand("matrix_exp", A)), square=True))
    if A.numel() == 0:
        return A.clone()
    if A.size(-1) == 1:
        return wide.exp().to(A.dtype)
    norms = wide.detach().abs().sum(-1, True).amax(-2, True)
    halvings = norms.log2().ceil().nan_to_num(0, 0, 0).clamp(0)
    scaled = wide * (-halvings).exp2()
    unit = identity(A.size(-1), wide)
    # The power is `ones + rest`. Beside a huge element, the others are scaled to less than the rounding of a 1.
    ones, rest = unit, _series(scaled, unit)
    every = of_all_examples(halvings)
    for done in range(0 if A.is_meta or not every.numel() else int(every.max())):
        grown = ones * (rest.detach().abs() > 0.5)
        ones, rest = ones - grown, rest + grown
        factors = ones.sum(-1, True) + ones.sum(-2, True)
        rest = where(halvings > done, rest @ rest + factors * rest, rest)
    # The series of an infinity ends in infinities of either sign, whatever the limit is.
    # Adding the NaN keeps it in the gradient, which a mask would make zero.
    return (ones + rest + where(norms.isfinite(), 0.0, math.nan)).to(A.dtype)


@op(at="linalg", out=True, complex=True)
def cross(input: Tensor, other: Tensor, *, dim: int = -1) -> Tensor:
    """The cross product along a dimension of size 3."""
    return cross_product(input, other, dim)


@op(at="linalg", complex=True)
def diagonal(A: Tensor, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """A view of a diagonal of each matrix."""
    return as_tensor_operand("diagonal", A).diagonal(offset, dim1, dim2)


@op(at="linalg", complex=True)
def vander(x: Tensor, *, N: int | None = None) -> Tensor:
    """A row of the first `N` powers of each element of a vector, or of a batch of them."""
    x = x if as_tensor_operand("vander", x).ndim else x.unsqueeze(0)
    powers = vandermonde(x.reshape(-1), x.size(-1) if N is None else N, True)
    return powers.view(*x.shape, powers.size(1))
