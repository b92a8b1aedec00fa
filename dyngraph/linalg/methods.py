"""Linear algebra as top-level functions and as methods."""

from typing import Any, NamedTuple

from .._core import Tensor, as_matrices, as_tensor_operand, op, solve_cholesky, substitute
from . import decompositions, definite, determinants, elimination, least_squares, products, systems


class SVD(NamedTuple):
    U: Tensor
    S: Tensor
    V: Tensor


class TriangularSolveResult(NamedTuple):
    solution: Tensor
    cloned_coefficient: Tensor


@op(complex=True)
def det(input: Tensor) -> Tensor:
    """The determinant."""
    return determinants.det(input)


@op(out=True, complex=True)
def slogdet(input: Tensor) -> Any:
    """The determinant's `sign` and the logarithm of its magnitude, `logabsdet`."""
    return determinants.slogdet(input)


@op(complex=True)
def logdet(input: Tensor) -> Tensor:
    """The logarithm of the determinant: NaN if that is a negative real number."""
    sign, logarithm = slogdet(input)
    result: Tensor = logarithm + sign.log()
    return result


@op(out=True, complex=True)
def inverse(input: Tensor) -> Tensor:
    """The inverse of a square matrix."""
    return systems.inv(input)


@op(complex=True)
def pinverse(input: Tensor, rcond: float = 1e-15) -> Tensor:
    """The Moore-Penrose inverse, without the singular values below `rcond` times the largest."""
    return least_squares.pinv(input, rcond)


@op(out=True, complex=True)
def matrix_power(input: Tensor, n: int) -> Tensor:
    """A square matrix multiplied by itself `n` times; for a negative `n`, its inverse."""
    return products.matrix_power(input, n)


@op(complex=True)
def matrix_exp(input: Tensor) -> Tensor:
    """The exponential of a square matrix."""
    return products.matrix_exp(input)


@op(out=True, complex=True)
def cholesky(input: Tensor, upper: bool = False) -> Tensor:
    """The lower triangle L with L L^H = input, or L^H if `upper`."""
    return definite.cholesky(input, upper=upper)


@op(out=True, autocast="float32 on cpu", complex=True)
def cholesky_solve(input: Tensor, input2: Tensor, upper: bool = False) -> Tensor:
    """The X with A X = input, where `input2` is the Cholesky factor of A. Only that triangle is read."""
    factor = as_matrices("cholesky_solve", input2, True)
    return solve_cholesky(input, factor.mH if upper else factor)


@op(out=True, autocast="float32 on cpu", complex=True)
def cholesky_inverse(input: Tensor, upper: bool = False) -> Tensor:
    """The inverse of the matrix that has this Cholesky factor."""
    ones = as_tensor_operand("cholesky_inverse", input).new_ones(input.shape[-1:])
    return cholesky_solve(ones.diag_embed(), input, upper)


@op(out=True, complex=True)
def qr(input: Tensor, some: bool = True) -> Any:
    """`linalg.qr`: reduced, or complete unless `some`."""
    return decompositions.qr(input, "reduced" if some else "complete")


@op(out=True, complex=True)
def svd(input: Tensor, some: bool = True, compute_uv: bool = True) -> SVD:
    """input = U diag(S) V^H. U and V are square unless `some`, and square zeros unless `compute_uv`."""
    if compute_uv:
        U, S, Vh = decompositions.svd(input, not some)
        return SVD(U, S, Vh.mH)
    S = decompositions.svdvals(input)
    U, V = (input.new_zeros(*input.shape[:-2], size, size) for size in input.shape[-2:])
    return SVD(U, S, V)


@op(out=True, autocast="float32 on cpu", complex=True)
def triangular_solve(
    input: Tensor, A: Tensor, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> TriangularSolveResult:
    """`linalg.solve_triangular` of A, or A^T if `transpose`, and `input`. A copy of A comes with it."""
    as_matrices("triangular_solve", A, True)
    X = substitute("triangular_solve", A.mT if transpose else A, input, upper != transpose, unitriangular)
    return TriangularSolveResult(X, A.expand(*X.shape[:-2], -1, -1).clone())


@op(out=True, complex=True)
def lu(A: Tensor, pivot: bool = True, get_infos: bool = False) -> tuple[Tensor, ...]:
    """The factors and pivots of `linalg.lu_factor_ex`, and its `info` if `get_infos`."""
    return elimination.lu_factor_ex(A, pivot=pivot)[: 3 if get_infos else 2]


@op(out=True, complex=True)
def lu_solve(input: Tensor, LU_data: Tensor, LU_pivots: Tensor) -> Tensor:
    """`linalg.lu_solve`, with the right-hand sides first."""
    return elimination.lu_solve(LU_data, LU_pivots, input)


@op(at="dyngraph", out=True, complex=True)
def chain_matmul(*matrices: Tensor) -> Tensor:
    """`linalg.multi_dot` of one or more matrices."""
    shapes = [tuple(as_tensor_operand("chain_matmul", each).shape) for each in matrices]
    if {len(shape) for shape in shapes} != {2}:
        raise RuntimeError(f"chain_matmul: expected one or more matrices, got shapes {shapes}")
    return products.multi_dot(matrices) if len(matrices) > 1 else matrices[0].clone()
