"""Linear algebra as top-level functions and as methods. `linalg` itself is imported by the first call."""

from importlib import import_module
from typing import Any, NamedTuple

from ._core import UPWARD, Tensor, as_tensor_operand, op


class SVD(NamedTuple):
    U: Tensor
    S: Tensor
    V: Tensor


def _call(name: str, *args: Any, **options: Any) -> Any:
    return getattr(import_module(".linalg", __package__), name)(*args, **options)


def _tensor(name: str, *args: Any, **options: Any) -> Tensor:
    result: Tensor = _call(name, *args, **options)
    return result


@op
def det(input: Tensor) -> Tensor:
    """The determinant."""
    return _tensor("det", input)


@op
def slogdet(input: Tensor) -> Any:
    """The determinant's `sign` and the logarithm of its magnitude, `logabsdet`."""
    return _call("slogdet", input)


@op
def logdet(input: Tensor) -> Tensor:
    """The logarithm of the determinant: NaN if that is negative."""
    sign, logarithm = slogdet(input)
    result: Tensor = logarithm + sign.detach().log()
    return result


@op(out=True)
def inverse(input: Tensor) -> Tensor:
    """The inverse of a square matrix."""
    return _tensor("inv", input)


@op
def pinverse(input: Tensor, rcond: float = 1e-15) -> Tensor:
    """The Moore-Penrose inverse, without the singular values below `rcond` times the largest."""
    return _tensor("pinv", input, rcond)


@op(out=True)
def matrix_power(input: Tensor, n: int) -> Tensor:
    """A square matrix multiplied by itself `n` times; for a negative `n`, its inverse."""
    return _tensor("matrix_power", input, n)


@op
def matrix_exp(input: Tensor) -> Tensor:
    """The exponential of a square matrix."""
    return _tensor("matrix_exp", input)


@op(out=True)
def cholesky(input: Tensor, upper: bool = False) -> Tensor:
    """The lower triangle L with L L^T = input, or L^T if `upper`."""
    return _tensor("cholesky", input, upper=upper)


@op(out=True, autocast="float32 on cpu")
def cholesky_solve(input: Tensor, input2: Tensor, upper: bool = False) -> Tensor:
    """The X with A X = input, where `input2` is the Cholesky factor of A. Only that triangle is read."""
    lower = as_tensor_operand("cholesky_solve", input2).mT if upper else input2
    halfway = _tensor("solve_triangular", lower, input, upper=False)
    return _tensor("solve_triangular", lower.mT, halfway, upper=True)


@op(out=True, autocast="float32 on cpu")
def cholesky_inverse(input: Tensor, upper: bool = False) -> Tensor:
    """The inverse of the matrix that has this Cholesky factor."""
    ones = as_tensor_operand("cholesky_inverse", input).new_ones(input.shape[-1:])
    return cholesky_solve(ones.diag_embed(), input, upper)


@op
def qr(input: Tensor, some: bool = True) -> Any:
    """`linalg.qr`: reduced, or complete unless `some`."""
    return _call("qr", input, "reduced" if some else "complete")


@op
def svd(input: Tensor, some: bool = True, compute_uv: bool = True) -> SVD:
    """input = U diag(S) V^T. U and V are square unless `some`, and square zeros unless `compute_uv`."""
    if compute_uv:
        U, S, Vh = _call("svd", input, not some)
        return SVD(U, S, Vh.mT)
    S = _tensor("svdvals", input)
    U, V = (input.new_zeros(*input.shape[:-2], size, size) for size in input.shape[-2:])
    return SVD(U, S, V)


UPWARD.nuclear_norm = lambda input, dims, keepdim: _tensor("matrix_norm", input, "nuc", dims, keepdim)
