"""The one door to LAPACK and cuSOLVER, and the checks of what goes through it."""

import math
from typing import Any

import numpy as np

from .._core import Tensor, as_tensor_operand, eye, from_dlpack, require, where, with_gradient
from .._core import make_tensor as tensor
from .._diagnostics.watchers import watched
from ..cuda.devices import driver_on


class LinAlgError(RuntimeError):
    """A matrix is singular, not positive definite or not finite, or an iteration did not converge."""


FAILURES = {"solve": "is singular", "inv": "is singular", "cholesky": "is not positive definite"}


def as_matrices(op: str, value: object, square: bool = False) -> Tensor:
    matrices = as_tensor_operand(op, value)
    if matrices.ndim < 2 or (square and matrices.size(-1) != matrices.size(-2)):
        kind = "square matrix" if square else "matrix"
        raise RuntimeError(f"{op}: expected a {kind} or a batch of them, got shape {tuple(matrices.shape)}")
    if matrices.dtype.name not in ("float32", "float64"):
        raise RuntimeError(f"{op}: expected float32 or float64, got {matrices.dtype.name}")
    return matrices


def identity(size: int, like: Tensor) -> Tensor:
    return eye(size, dtype=like.dtype, device=like.device)


def mirrored(A: Tensor) -> Tensor:
    """The symmetric matrix with this lower triangle."""
    return A.tril() + A.tril(-1).mT


def without_gradient(op: str, result: Tensor, A: Tensor) -> Tensor:
    """A backward pass that reaches the result raises, instead of taking it for a constant."""

    def refuse(g: Tensor) -> Tensor:
        raise NotImplementedError(f"{op}: there is no gradient; detach the matrix, or use qr, lu or solve")

    return with_gradient(op, result, A, refuse)


def _on_host(op: str, routine: str, operands: list[Tensor], options: dict[str, Any]) -> list[Tensor]:
    arrays = [np.empty(each.shape, each.dtype.name) if each.is_cuda else each.numpy() for each in operands]
    try:
        with np.errstate(all="ignore"):
            found = getattr(np.linalg, routine)(*arrays, **options)
    except np.linalg.LinAlgError:
        failure = FAILURES.get(routine, "kept the iteration from converging")
        raise LinAlgError(f"{op}: a matrix {failure}, in a tensor of shape {arrays[0].shape}") from None
    results = found if isinstance(found, tuple) else [found]
    return [tensor(np.asarray(each), operands[0].dtype, operands[0].device) for each in results]


def _on_gpu(op: str, routine: str, operands: list[Tensor], options: dict[str, Any]) -> list[Tensor]:
    with driver_on(op, operands[0].device) as driver:
        found = driver.linear_algebra(routine, [each.contiguous() for each in operands], options)
        results = [from_dlpack(each).clone() for each in found]
    # CuPy does not report failures, since that would mean a wait. They show in the result.
    if routine in FAILURES:
        valid = (results[0].diagonal(0, -2, -1) > 0 if routine == "cholesky" else results[0].isfinite()).all()
        for operand in operands:
            valid = valid | ~operand.isfinite().all()
        require(valid, LinAlgError, f"{op}: a matrix {FAILURES[routine]}")
    return results


def has_no_result(routine: str, A: Tensor) -> Tensor:
    """Which matrices have no result, for a NaN or an infinity among the elements that the routine reads."""
    if routine in ("cholesky", "eigh", "eigvalsh"):
        A = A.tril()
    if routine in ("det", "slogdet"):
        return A.isnan().any((-2, -1))
    if routine in FAILURES:
        # An infinite pivot, such as an infinite variance, gives the result's limit.
        A = where(identity(A.size(-1), A).bool() & A.isinf(), 0, A)
    return ~A.isfinite().all((-2, -1))


def _screened(op: str, routine: str, operands: list[Tensor], options: dict[str, Any]) -> list[Tensor]:
    """LAPACK may loop for ever on what is not finite, or return ordinary numbers. It gets the identity instead."""
    A = operands[0]
    # Without elements there is nothing to copy, so NumPy can work out the shapes for any device.
    if not A.numel() or (not A.is_cuda and A.isfinite().all()):
        return _on_host(op, routine, operands, options)
    undefined = has_no_result(routine, A)
    if routine in ("cholesky", "svd"):
        # PyTorch raises for these, and programs catch that.
        refused = undefined if routine == "cholesky" else A.isnan()
        require(~refused, LinAlgError, f"{op}: a matrix is not finite, in a tensor of shape {tuple(A.shape)}")
    safe = where(undefined[..., None, None], eye(*A.shape[-2:], dtype=A.dtype, device=A.device), A)
    results = (_on_gpu if A.is_cuda else _on_host)(op, routine, [safe, *operands[1:]], options)
    if routine in ("det", "slogdet"):
        # An infinite element can make a pivot 0, so only an infinite determinant is to be trusted.
        size = results[0].abs() if routine == "det" else results[1]
        undefined = undefined | (A.isinf().any((-2, -1)) & size.ne(math.inf))
    return [where(undefined[(..., *[None] * (each.ndim - undefined.ndim))], math.nan, each) for each in results]


def call(op: str, routine: str, *operands: Tensor, **options: Any) -> list[Tensor]:
    """Run a function that `numpy.linalg` and `cupy.linalg` share, unrecorded. Operands have equal batch shapes."""
    return watched(f"{routine} routine", _screened)(op, routine, [each.detach() for each in operands], options)
