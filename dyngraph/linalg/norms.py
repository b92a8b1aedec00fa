"""Norms of vectors and matrices, and the dot product of batches."""

import math
from collections.abc import Sequence

from .._core import (
    Dims,
    DTypeLike,
    Tensor,
    as_inexact_operand,
    as_matrices,
    as_tensor_operand,
    check_same_dtype,
    find_determinant,
    normalize_dims,
    op,
    where,
    widened,
)
from .decompositions import svdvals
from .lapack import identity
from .polar import nuclear_norm
from .systems import inv

MATRIX_ORDERS = ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf)


@op(at="linalg", out=True, autocast="float32 on cuda", complex=True)
def vector_norm(
    x: Tensor,
    ord: float = 2,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike = None,
) -> Tensor:
    """sum(|x| ** ord) ** (1 / ord) over some dimensions, or all; with its limits at 0 and the infinities."""
    if isinstance(ord, str):
        raise TypeError(f"vector_norm: ord must be a number, got {ord!r}")
    x = as_inexact_operand("vector_norm", as_tensor_operand("vector_norm", x).to(dtype=dtype))
    if ord < 0 and x.numel() == 0 and not all(map(x.size, normalize_dims("vector_norm", dim, x.ndim))):
        raise RuntimeError(f"vector_norm: ord={ord} needs elements, and shape {tuple(x.shape)} has none at dim={dim}")
    return x.norm(ord, dim, keepdim)


@op(at="linalg", out=True, autocast="float32 on cuda", complex=True)
def matrix_norm(
    A: Tensor,
    ord: float | str = "fro",
    dim: Sequence[int] = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: DTypeLike = None,
) -> Tensor:
    """'fro', 'nuc', or the largest column sum (1), singular value (2) or row sum (inf); the smallest if negative."""
    A = as_inexact_operand("matrix_norm", as_tensor_operand("matrix_norm", A).to(dtype=dtype))
    if ord not in MATRIX_ORDERS:
        raise RuntimeError(f"matrix_norm: ord must be one of {MATRIX_ORDERS}, got {ord!r}")
    if A.ndim < 2 or not isinstance(dim, Sequence) or len(dim) != 2:
        raise RuntimeError(f"matrix_norm: expected two dimensions, got dim={dim} for shape {tuple(A.shape)}")
    matrices = widened(A) if tuple(dim) in ((-2, -1), (A.ndim - 2, A.ndim - 1)) else widened(A).movedim(dim, (-2, -1))
    if ord == "fro":
        result = matrices.norm(2, (-2, -1))
    elif isinstance(ord, str):
        result = nuclear_norm(matrices)
    elif abs(ord) == 2 and matrices.numel():
        result = svdvals(matrices).amax(-1) if ord > 0 else svdvals(matrices).amin(-1)
    else:
        sizes = svdvals(matrices) if abs(ord) == 2 else matrices.norm(1, -2 if abs(ord) == 1 else -1)
        if sizes.size(-1):
            result = sizes.amax(-1) if ord > 0 else sizes.amin(-1)
        else:
            result = vector_norm(sizes, math.copysign(math.inf, ord), -1)
    return (result[..., None, None].movedim((-2, -1), dim) if keepdim else result).to(A.real.dtype)


@op(at="linalg", out=True, complex=True)
def norm(
    A: Tensor,
    ord: float | str | None = None,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike = None,
) -> Tensor:
    """`vector_norm` over one dimension and `matrix_norm` over two. Without `ord`, the 2-norm of the elements."""
    if ord is None:
        return vector_norm(A, 2, dim, keepdim, dtype=dtype)
    dims = range(as_tensor_operand("norm", A).ndim) if dim is None else dim if isinstance(dim, Sequence) else [dim]
    if len(dims) == 2:
        return matrix_norm(A, ord, tuple(dims), keepdim, dtype=dtype)
    if len(dims) != 1 or isinstance(ord, str):
        raise RuntimeError(f"norm: ord={ord!r} does not go with dim={dim} of shape {tuple(A.shape)}")
    return vector_norm(A, ord, dims[0], keepdim, dtype=dtype)


@op(at="linalg", out=True, autocast="low", complex=True)
def vecdot(x: Tensor, y: Tensor, *, dim: int = -1) -> Tensor:
    """The dot products along a dimension, after broadcasting. x is conjugated."""
    check_same_dtype("vecdot", as_inexact_operand("vecdot", x), y)
    return (widened(x).conj() * widened(y)).sum(dim).to(x.dtype)


@op(at="linalg", out=True, autocast="float32 on cpu", complex=True)
def cond(A: Tensor, p: float | str | None = None) -> Tensor:
    """The condition number: the `matrix_norm` of A times that of its inverse. By default in the 2-norm."""
    if p is not None and p not in (2, -2):
        singular = find_determinant("cond", A, True)[0].eq(0)
        inverse = inv(where(singular[..., None, None], identity(A.size(-1), A), A))
        return where(singular, math.inf, matrix_norm(A, p) * matrix_norm(inverse, p))
    S = svdvals(as_matrices("cond", A))
    if S.size(-1) == 0:
        return S.sum(-1)
    return S[..., -1] / S[..., 0] if p == -2 else S[..., 0] / S[..., -1]
