"""What the eliminations share: row exchanges, and LAPACK's `info`. None of it branches on a value."""

import math
from collections.abc import Callable

from .._core import LinAlgError, Tensor, arange, as_tensor_operand, broadcast_shapes, eye, require, surely_all, where


def magnitudes(A: Tensor) -> Tensor:
    """The sizes by which LAPACK picks a pivot."""
    return A.real.abs() + A.imag.abs() if A.is_complex() else A.abs()


def exchange_rows(A: Tensor, first: Tensor, second: Tensor) -> None:
    """In place. The row numbers have the shape (*batch, 1, 1)."""
    first, second = (each.expand(*A.shape[:-2], 1, A.size(-1)) for each in (first, second))
    rows = A.gather(-2, first)
    A.scatter_(-2, first, A.gather(-2, second))
    A.scatter_(-2, second, rows)


def as_pivots(op: str, pivots: Tensor, factors: Tensor, signed: bool = False) -> Tensor:
    """A copy in int32 that a kernel can trust, without signs."""
    rows, expected = factors.size(-2), (*factors.shape[:-2], min(factors.shape[-2:]))
    if as_tensor_operand(op, pivots).dtype.name not in ("int32", "int64") or pivots.shape != expected:
        found = f"{pivots.dtype.name} of shape {tuple(pivots.shape)}"
        raise RuntimeError(f"{op}: expected int32 or int64 pivots of shape {expected}, got {found}")
    if pivots.device != factors.device:
        raise RuntimeError(f"{op}: the pivots are on {pivots.device}, and the factors on {factors.device}")
    given = pivots.abs() if signed else pivots
    valid = given.clamp(1, max(rows, 1))
    require(valid.eq(given), RuntimeError, f"{op}: pivots must name the rows 1 to {rows}")
    return valid.int()


def row_orders(targets: Tensor, rows: int) -> list[Tensor]:
    """Item k is the order in which the exchanges from step k on leave the rows. The targets count from 0."""
    orders = [arange(rows, device=targets.device).expand(*targets.shape[:-1], rows)]
    for step in reversed(range(targets.size(-1))):
        order, target = orders[-1], targets[..., step : step + 1]
        orders.append(where(order.eq(step), target, where(order.eq(target), step, order)))
    return orders[::-1]


def take_rows(A: Tensor, order: Tensor) -> Tensor:
    """The rows in this order. The batches broadcast."""
    shape = *broadcast_shapes(A.shape[:-2], order.shape[:-1]), *A.shape[-2:]
    return A.expand(shape).gather(-2, order.unsqueeze(-1).expand(shape))


def first_failure(failed: Tensor) -> Tensor:
    """LAPACK's `info`: the first step that failed, counted from 1, or 0."""
    return where(failed.any(-1), failed.cumsum(-1).eq(0).sum(-1) + 1, 0).int()


def check_info(op: str, info: Tensor, failure: str) -> None:
    require(info.eq(0), LinAlgError, f"{op}: a matrix {failure}", lambda: f"info={info[info.ne(0)][0].item()}")


def sparing(failed: Tensor, factor: Tensor, gradient: Callable[[Tensor], Tensor]) -> Tensor:
    """`gradient(factor)`. A factorization that failed sends back NaN if it was used, and nothing otherwise."""
    if surely_all(~failed):
        return gradient(factor)
    failed = failed[..., None, None]
    found = gradient(where(failed, eye(*factor.shape[-2:], dtype=factor.dtype, device=factor.device), factor))
    return where(failed & found.ne(0).any((-2, -1), True), math.nan, found)
