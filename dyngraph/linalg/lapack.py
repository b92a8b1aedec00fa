"""The one door to LAPACK and cuSOLVER, and the checks of what goes through it."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._core import (
    LinAlgError,
    Tensor,
    all_finite,
    empty,
    eye,
    foreign,
    from_numpy,
    make_filled,
    promote_types,
    require,
    require_driver,
    where,
    with_gradient,
)
from .._diagnostics.watchers import watched

FAILURES = {"solve": "is singular", "inv": "is singular", "cholesky": "is not positive definite"}
LOOPS = {
    name.removesuffix("_lo"): getattr(getattr(np.linalg, "_umath_linalg", None), name, None)
    for name in ("eig", "eigvals", "eigh_lo", "eigvalsh_lo", "svd", "svd_s", "svd_f")
}


def identity(size: int, like: Tensor) -> Tensor:
    return eye(size, dtype=like.dtype, device=like.device)


def with_real_diagonal(A: Tensor) -> Tensor:
    return where(identity(A.size(-1), A.real).bool(), A.real, A) if A.is_complex() else A


def mirrored(A: Tensor) -> Tensor:
    """The Hermitian matrix with this lower triangle."""
    return with_real_diagonal(A.tril() + A.tril(-1).mH)


def without_gradient(op: str, result: Tensor, A: Tensor) -> Tensor:
    """A backward pass that reaches the result raises, instead of taking it for a constant."""

    def refuse(g: Tensor) -> Tensor:
        raise NotImplementedError(f"{op}: there is no gradient; detach the matrix, or use qr, lu or solve")

    return with_gradient(op, result, A, refuse)


def _empty_results(routine: str, operands: list[Tensor], options: dict[str, Any]) -> list[Tensor]:
    A = operands[0]
    shape = tuple(A.shape)
    if routine == "eigh":
        dtype, device = A.dtype, A.device
        return [
            make_filled(routine, shape[:-1], None, dtype.to_real(), device, False),
            make_filled(routine, shape, None, dtype, device, False),
        ]
    if routine in ("eig", "eigvals"):
        dtype = promote_types(A.dtype, "complex64")
        return [A.new_empty(each, dtype=dtype) for each in (shape[:-1], shape)[: 1 + (routine == "eig")]]
    batch, m, n, k = shape[:-2], shape[-2], shape[-1], min(shape[-2:])
    if routine == "eigvalsh" or not options.get("compute_uv", True):
        return [A.real.new_empty((*batch, k))]
    left, right = (m, n) if options.get("full_matrices") or options.get("mode") == "complete" else (k, k)
    match routine:
        case "svd":
            return [A.new_empty((*batch, m, left)), A.real.new_empty((*batch, k)), A.new_empty((*batch, right, n))]
        case "qr":
            sizes = [(n, m), (k,)] if options["mode"] == "raw" else [(m, left), (left, n)]
            return [A.new_empty((*batch, *each)) for each in sizes]
        case "det" | "slogdet":
            return [A.new_empty(batch), A.real.new_empty(batch)][: 1 + (routine == "slogdet")]
    return [A.new_empty(operands[-1].shape)]


def _run(
    function: Callable[..., Any], op: str, routine: str, operands: list[Tensor], options: dict[str, Any]
) -> list[Tensor]:
    results = _empty_results(routine, operands, options)
    foreign(op, partial(function, op, routine, options), operands, results)
    return results


def _routine(op: str, routine: str, options: dict[str, Any], xp: Any, *arrays: Any) -> Any:
    try:
        with np.errstate(all="ignore"):
            return getattr(xp.linalg, routine)(*arrays, **options)
    except np.linalg.LinAlgError:
        failure = FAILURES.get(routine, "kept the iteration from converging")
        raise LinAlgError(f"{op}: a matrix {failure}, in a tensor of shape {arrays[0].shape}") from None


def _with_status(op: str, routine: str, options: dict[str, Any], xp: Any, *arrays: Any) -> Any:
    """Unasked, CuPy reports no failure, and what cuSOLVER then leaves may look like any result."""
    with require_driver(op).reading_status():
        return _routine(op, routine, options, xp, *arrays)


def has_no_result(routine: str, A: Tensor) -> Tensor:
    """Which matrices have no result, for a NaN or an infinity among the elements that the routine reads."""
    if routine in ("cholesky", "eigh", "eigvalsh"):
        A = A.tril()
    if routine in ("det", "slogdet"):
        return A.isnan().any((-2, -1))
    if routine in FAILURES:
        # An infinite pivot, such as an infinite variance, gives the result's limit.
        A = where(identity(A.size(-1), A.real).bool() & A.isinf(), 0, A)
    return ~A.isfinite().all((-2, -1))


def _screened(op: str, routine: str, operands: list[Tensor], options: dict[str, Any]) -> list[Tensor]:
    """LAPACK may loop for ever on what is not finite, or return ordinary numbers. It gets the identity instead."""
    A = operands[0]
    undefined = has_no_result(routine, A)
    if routine in ("cholesky", "eig", "eigvals", "svd"):
        # PyTorch raises for these, and programs catch that.
        refused = A.isnan() if routine == "svd" else undefined
        require(~refused, LinAlgError, f"{op}: a matrix is not finite, in a tensor of shape {tuple(A.shape)}")
    safe = where(undefined[..., None, None], eye(*A.shape[-2:], dtype=A.dtype, device=A.device), A)
    # A caller that has `checked` the matrix itself spares a GPU the wait for the status.
    function = _with_status if A.is_cuda and routine in FAILURES and "checked" not in options else _routine
    options = {name: value for name, value in options.items() if name != "checked"}
    results = _run(function, op, routine, [safe, *operands[1:]], options)
    if routine in ("det", "slogdet"):
        # An infinite element can make a pivot 0, so only an infinite determinant is to be trusted.
        size = results[0].abs() if routine == "det" else results[1]
        undefined = undefined | (A.isinf().any((-2, -1)) & size.ne(math.inf))
    return [where(undefined[(..., *[None] * (each.ndim - undefined.ndim))], math.nan, each) for each in results]


def _loop_of(routine: str, options: dict[str, Any]) -> Any:
    """The generalised ufunc under a function of `numpy.linalg`, or None.

    The function would compute single precision in double, and its checks take longer than a small matrix does.
    """
    if routine == "svd" and options.get("compute_uv", True):
        routine = "svd_f" if options["full_matrices"] else "svd_s"
    return LOOPS.get(routine)


@np.errstate(all="ignore", invalid="raise")
def _fill_on_host(op: str, routine: str, options: dict[str, Any], loop: Any, xp: Any, A: Any, *results: Any) -> None:
    """For finite matrices. What fails takes the general way."""
    try:
        loop(A, *results)
        return
    except FloatingPointError:
        pass
    for result, found in zip(results, _screened(op, routine, [from_numpy(A)], options), strict=True):
        result[...] = found.numpy()


def _on_any_device(op: str, routine: str, operands: list[Tensor], options: dict[str, Any]) -> list[Tensor]:
    A = operands[0]
    on_cpu = A.is_cpu
    if on_cpu and not A.numel():
        return _run(_routine, op, routine, operands, options)
    # On the host it costs no wait to look first.
    if on_cpu and (loop := _loop_of(routine, options)) and all_finite(A):
        results = _empty_results(routine, operands, options)
        foreign(op, partial(_fill_on_host, op, routine, options, loop), operands, results, in_place=True)
        return results
    if A.numel():
        return _screened(op, routine, operands, options)
    # Without elements there is nothing to copy, and NumPy knows these cases.
    stand_ins = [empty(each.shape, dtype=each.dtype, device="cpu") for each in operands]
    return [each.to(A.device) for each in _on_any_device(op, routine, stand_ins, options)]


def call(op: str, routine: str, *operands: Tensor, **options: Any) -> list[Tensor]:
    """Run a function that `numpy.linalg` and `cupy.linalg` share, unrecorded. Operands have equal batch shapes."""
    return watched(f"{routine} routine", _on_any_device)(op, routine, [*map(Tensor.detach, operands)], options)
