"""What stands in for the kernels of linear algebra on a back end without them. Nothing here is recorded.

CuPy's functions serve where they can. They give no pivots and do not say which matrix failed, so the rest eliminates
column by column with tensor operations.
"""

import math

from .._core import LinAlgError, Tensor, arange, broadcast_shapes, cat, require, where
from .lapack import call, identity, mirrored, with_real_diagonal
from .pivots import exchange_rows, first_failure, magnitudes, row_orders, take_rows

BLOCK, PANEL = 64, 32
# For LDL, this threshold gives the least bound on the growth of the elements.
ALPHA = (1 + math.sqrt(17)) / 8


def solve(op: str, A: Tensor, B: Tensor | None, **options: bool) -> Tensor:
    if B is None:
        return call(op, "inv", A)[0]
    batch = broadcast_shapes(A.shape[:-2], B.shape[:-2])
    A, B = A.expand(*batch, -1, -1), B.expand(*batch, -1, -1)
    return call(op, "solve", A, B, **options)[0] if B.numel() else B.clone()


def substitute(op: str, A: Tensor, B: Tensor, upper: bool, unit: bool = False) -> Tensor:
    """Only the smallest blocks are factorised."""
    if A.size(-1) > BLOCK:
        # Solve for the half that depends on no other, and substitute.
        halves = slice(A.size(-1) // 2), slice(A.size(-1) // 2, None)
        first, second = halves[::-1] if upper else halves
        known = substitute(op, A[..., first, first], B[..., first, :], upper, unit)
        found = substitute(op, A[..., second, second], B[..., second, :] - A[..., second, first] @ known, upper, unit)
        return cat([found, known] if upper else [known, found], -2)
    if not upper:
        # LU leaves an upper triangle as it is, but would pivot a lower one. So that is solved in reverse order.
        return substitute(op, A.flip(-2, -1), B.flip(-2), True, unit).flip(-2)
    if not unit and B.numel():
        require(A.diagonal(0, -2, -1).ne(0), LinAlgError, f"{op}: a matrix is singular")
    return solve(op, A.triu(1) + identity(A.size(-1), A) if unit else A.triu(), B, checked=True)


def cholesky(op: str, A: Tensor) -> Tensor:
    return call(op, "cholesky", A)[0]


def try_cholesky(A: Tensor) -> tuple[Tensor, Tensor]:
    L = A.tril()
    for start in range(0, A.size(-1), PANEL):
        panel = L[..., start:, start : start + PANEL]
        if start:
            panel.sub_(L[..., start:, :start] @ L[..., start : start + PANEL, :start].mH)
        for k in range(panel.size(-1)):
            head, below = panel[..., k : k + 1, k : k + 1], panel[..., k + 1 :, k : k + 1]
            root = head.real.sqrt()
            head.copy_(root)
            below /= root
            panel[..., k + 1 :, k + 1 :].sub_(below * below[..., : panel.size(-1) - k - 1, :].mH)
    return L.tril(), first_failure(~L.diagonal(0, -2, -1).real.gt(0))


def factor_lu(op: str, A: Tensor, pivot: bool) -> tuple[Tensor, Tensor, Tensor]:
    """The rest is updated once for a panel of columns."""
    LU, count = A.new_empty(A.shape).copy_(A), min(A.shape[-2:])
    steps = arange(count, device=A.device)
    targets = steps.expand(*A.shape[:-2], count).clone()
    for start in range(0, count, PANEL):
        end = min(start + PANEL, count)
        for k in range(start, end):
            column = LU[..., k:, k : k + 1]
            if pivot:
                target = magnitudes(column).argmax(-2, True) + k
                exchange_rows(LU, steps[k], target)
                targets[..., k] = target[..., 0, 0]
            head, below = column[..., :1, :], column[..., 1:, :]
            below /= where(head.eq(0), 1, head)
            LU[..., k + 1 :, k + 1 : end].sub_(below * LU[..., k : k + 1, k + 1 : end])
        if end < A.size(-1):
            right = LU[..., start:end, end:]
            right.copy_(substitute(op, LU[..., start:end, start:end], right, upper=False, unit=True))
            LU[..., end:, end:].sub_(LU[..., end:, start:end] @ right)
    return LU, (targets + 1).int(), first_failure(LU.diagonal(0, -2, -1).eq(0))


def order_rows(pivots: Tensor, rows: int) -> Tensor:
    return row_orders(pivots.long() - 1, rows)[0]


def solve_lu(op: str, LU: Tensor, pivots: Tensor, B: Tensor | None, transposed: bool, strict: bool) -> Tensor:
    unit, order = identity(LU.size(-1), LU), order_rows(pivots, LU.size(-1))
    B = unit if B is None else B
    if not strict:
        singular = LU.diagonal(0, -2, -1).eq(0).any(-1)[..., None, None]
        LU, B = where(singular, unit, LU), where(singular, 0, B)
    if transposed:
        return take_rows(substitute(op, LU.mT, substitute(op, LU.mT, B, False), True, unit=True), order.argsort(-1))
    return substitute(op, LU, substitute(op, LU, take_rows(B, order), False, unit=True), True)


def determinant(op: str, A: Tensor, logarithm: bool) -> list[Tensor]:
    return call(op, "slogdet", A) if logarithm else 2 * call(op, "det", A)


def _transposed(A: Tensor, hermitian: bool) -> Tensor:
    return A.mH if hermitian else A.mT


def _choose_pivot(rest: Tensor, done: Tensor) -> tuple[Tensor, Tensor]:
    """The row to bring forward, and whether it joins the first in a 2 x 2 block."""
    corner = magnitudes(rest[..., :1, :1])
    column_max, row = magnitudes(rest[..., 1:, :1]).max(-2, True)
    row = row + 1
    sizes = magnitudes(rest.gather(-2, row.expand(*row.shape[:-1], rest.size(-1))))
    row_max = sizes.scatter(-1, row, 0).amax(-1, True)
    moves = ~done & (corner < ALPHA * column_max * (column_max / row_max).clamp(max=1))
    return where(moves, row, 0), moves & (sizes.gather(-1, row) < ALPHA * row_max)


def factor_ldl(A: Tensor, hermitian: bool) -> tuple[Tensor, Tensor, Tensor]:
    """The matrices of a batch go in step, so one that eliminated two columns at once sits the next step out."""
    LD = mirrored(A) if hermitian else A.tril() + A.tril(-1).mT
    pivots = arange(1, A.size(-1) + 1, device=A.device).expand(A.shape[:-1]).clone()
    done = A.new_zeros(*A.shape[:-2], 1, 1, dtype="bool")
    for k in range(A.size(-1) - 1):
        rest = LD[..., k:, k:]
        row, pair = _choose_pivot(rest, done)
        exchange_rows(rest, pair.long(), row)
        exchange_rows(rest.mT, pair.long(), row)
        place, pivot = pivots[..., None, k : k + 2], row + (k + 1)
        place[..., :1] = where(done, place[..., :1], pivot)
        place.copy_(where(pair, -pivot, place))

        # The two columns times the inverse of the block, which is scaled so that its determinant cannot overflow.
        scale = rest[..., 1:2, :1].abs()
        a, b, c = (rest[..., i : i + 1, j : j + 1] / scale for i, j in ((0, 0), (1, 0), (1, 1)))
        x, y, above = rest[..., 1:, :1], rest[..., 1:, 1:2], _transposed(b, hermitian)
        double = cat([x * c - y * b, y * a - x * above], -1) / ((a * c - b * above) * scale)
        double[..., 0, :] = 0
        single = x / where(rest[..., :1, :1].eq(0), 1, rest[..., :1, :1])
        multipliers = where(pair, double, where(done, 0, cat([single, single.new_zeros(single.shape)], -1)))
        rest[..., 1:, 1:].sub_(multipliers @ _transposed(rest[..., 1:, :2], hermitian))
        x.copy_(where(pair | done, x, single))
        rest[..., 2:, :2] = where(pair, double[..., 1:, :], rest[..., 2:, :2])
        done = pair
    LD = (with_real_diagonal(LD) if hermitian else LD).tril()
    diagonal = LD.diagonal(0, -2, -1)
    return LD, pivots.int(), first_failure((diagonal.eq(0) & pivots.gt(0)) | diagonal.isnan())


def factor_qr(op: str, A: Tensor) -> tuple[Tensor, Tensor]:
    transposed, tau = call(op, "qr", A, mode="raw")
    return transposed.mT.contiguous(), tau


def find_qr(op: str, A: Tensor, mode: str) -> tuple[Tensor, Tensor]:
    Q, R = call(op, "qr", A, mode="reduced" if mode == "r" else mode)
    return A.new_empty(0) if mode == "r" else Q, R
