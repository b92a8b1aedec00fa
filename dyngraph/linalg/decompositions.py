"""QR, symmetric eigenvalue and singular value decompositions."""

from typing import Any, NamedTuple

from .._core import Tensor, cat, is_grad_enabled, op, where, with_gradient
from ..autograd.function import Function
from .lapack import as_matrices, call, identity, mirrored
from .systems import solve_triangular


class QRResult(NamedTuple):
    Q: Tensor
    R: Tensor


class EighResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class SVDResult(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


def _leading(basis: Tensor, g: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The first columns of an orthogonal basis, and their gradient. The others turn just enough to stay orthogonal."""
    if basis.size(-1) == count:
        return basis, g
    first = basis[..., :count]
    return first, g[..., :count] - basis[..., count:] @ (g[..., count:].mT @ first)


class QR(Function):
    """For matrices that are not wide."""

    @staticmethod
    def forward(ctx: Any, A: Tensor, mode: str) -> tuple[Tensor, Tensor]:
        Q, R = call("qr", "qr", A, mode=mode)
        ctx.save_for_backward(Q, R)
        return Q, R

    @staticmethod
    def backward(ctx: Any, gQ: Tensor, gR: Tensor) -> tuple[Tensor, None]:
        Q, R = ctx.saved_tensors
        count = R.size(-1)
        Q, gQ = _leading(Q, gQ, count)
        R, gR = R[..., :count, :], gR[..., :count, :]
        return solve_triangular(R.mT, gQ + Q @ mirrored(R @ gR.mT - gQ.mT @ Q), upper=False, left=False), None


@op(at="linalg", out=True, autocast="float32 on cpu")
def qr(A: Tensor, mode: str = "reduced") -> QRResult:
    """A = Q R, with orthonormal columns in Q and an upper triangle R. 'complete' makes Q square, and 'r' empty."""
    if mode not in ("reduced", "complete", "r"):
        raise RuntimeError(f"qr: mode must be 'reduced', 'complete' or 'r', got {mode!r}")
    rows, columns = as_matrices("qr", A).shape[-2:]
    Q, R = QR.apply(A[..., :rows], "reduced" if mode == "r" else mode)
    if columns > rows:
        R = cat([R, Q.mT @ A[..., rows:]], -1)
    return QRResult(A.new_empty(0) if mode == "r" else Q, R)


def _rotation(vectors: Tensor, g: Tensor) -> Tensor:
    """The gradient for turning each pair of the vectors in their plane."""
    overlaps = vectors.mT @ g
    return overlaps - overlaps.mT


def _unused(g: Tensor) -> Tensor:
    return g.eq(0).all(-2, True)


def _over(rotation: Tensor, gaps: Tensor, unused: Tensor | None) -> Tensor:
    """rotation / gaps, off the diagonal. Equal values do no harm if neither of their vectors was used."""
    skipped = identity(gaps.size(-1), gaps).bool()
    if unused is not None:
        skipped = skipped | (unused & unused.mT & gaps.eq(0))
    return where(skipped, 0, rotation / where(skipped, 1, gaps))


class Eigh(Function):
    """Within a gradient it is `strict`: there a vector's gradient can be zero where its limit over a gap is not."""

    @staticmethod
    def forward(ctx: Any, A: Tensor, strict: bool) -> tuple[Tensor, Tensor]:
        values, V = call("eigh", "eigh", A)
        ctx.strict = strict
        ctx.save_for_backward(A, values, V)
        return values, V

    @staticmethod
    def backward(ctx: Any, g_values: Tensor, gV: Tensor) -> tuple[Tensor, None]:
        A, values, V = ctx.saved_tensors
        if is_grad_enabled() and not ctx.strict:
            values, V = Eigh.apply(A, True)
        gaps = values.unsqueeze(-2) - values.unsqueeze(-1)
        inner = _over(_rotation(V, gV), 2 * gaps, None if ctx.strict else _unused(gV))
        return V @ (inner + g_values.diag_embed()) @ V.mT, None


def _lower(op: str, A: Tensor, UPLO: str) -> Tensor:
    if UPLO not in ("L", "U", "l", "u"):
        raise RuntimeError(f"{op}: UPLO must be 'L' or 'U', got {UPLO!r}")
    as_matrices(op, A, square=True)
    return A if UPLO in "Ll" else A.mT


@op(at="linalg", out=True, autocast="float32 on cpu")
def eigh(A: Tensor, UPLO: str = "L") -> EighResult:
    """The rising eigenvalues of a symmetric matrix, and its eigenvectors as columns. Only one triangle is read."""
    return EighResult(*Eigh.apply(_lower("eigh", A, UPLO), False))


def _eigenvalue_gradient(g: Tensor, x: Tensor) -> Tensor:
    # A constant g that is 0 stays so nearby, so there an unused vector is unused in the limit too.
    V: Tensor = Eigh.apply(x, g.requires_grad)[1]
    return (V * g.unsqueeze(-2)) @ V.mT


@op(at="linalg", out=True, autocast="float32 on cpu")
def eigvalsh(A: Tensor, UPLO: str = "L") -> Tensor:
    """The eigenvalues of `eigh`."""
    A = _lower("eigvalsh", A, UPLO)
    return with_gradient("eigvalsh", call("eigvalsh", "eigvalsh", A)[0], A, _eigenvalue_gradient)


def _outside(basis: Tensor, g: Tensor, S: Tensor, strict: bool) -> Tensor:
    """The gradient for turning singular vectors out of their span."""
    scales = S.unsqueeze(-2) if strict else where(_unused(g) & S.unsqueeze(-2).eq(0), 1, S.unsqueeze(-2))
    return (g - basis @ (basis.mT @ g)) / scales


class SVD(Function):
    """`strict` is as in `Eigh`."""

    @staticmethod
    def forward(ctx: Any, A: Tensor, full: bool, strict: bool) -> tuple[Tensor, Tensor, Tensor]:
        U, S, Vh = call("svd", "svd", A, full_matrices=full)
        ctx.full, ctx.strict = full, strict
        ctx.save_for_backward(A, U, S, Vh)
        return U, S, Vh

    @staticmethod
    def backward(ctx: Any, gU: Tensor, gS: Tensor, gVh: Tensor) -> tuple[Tensor, None, None]:
        A, U, S, Vh = ctx.saved_tensors
        if is_grad_enabled() and not ctx.strict:
            U, S, Vh = SVD.apply(A, ctx.full, True)
        count = S.size(-1)
        (U, gU), (V, gV) = _leading(U, gU, count), _leading(Vh.mT, gVh.mT, count)
        left, right = _rotation(U, gU) / 2, _rotation(V, gV) / 2
        unused = None if ctx.strict else _unused(gU) & _unused(gV)
        across, down = S.unsqueeze(-2), S.unsqueeze(-1)
        inner = _over(left + right, across - down, unused) + _over(left - right, across + down, unused)
        gA = U @ (inner + gS.diag_embed()) @ V.mT
        if U.size(-2) > count:
            gA = gA + _outside(U, gU, S, ctx.strict) @ V.mT
        if V.size(-2) > count:
            gA = gA + U @ _outside(V, gV, S, ctx.strict).mT
        return gA, None, None


@op(at="linalg", out=True, autocast="float32 on cpu")
def svd(A: Tensor, full_matrices: bool = True, *, driver: str | None = None) -> SVDResult:
    """A = U diag(S) Vh, with S falling. U and Vh are square if `full_matrices`. `driver` is a hint."""
    return SVDResult(*SVD.apply(as_matrices("svd", A), bool(full_matrices), False))


def _singular_value_gradient(g: Tensor, x: Tensor) -> Tensor:
    U, _, Vh = SVDResult(*SVD.apply(x, False, g.requires_grad))
    return (U * g.unsqueeze(-2)) @ Vh


@op(at="linalg", out=True, autocast="float32 on cpu")
def svdvals(A: Tensor) -> Tensor:
    """The singular values of `svd`."""
    (S,) = call("svdvals", "svd", as_matrices("svdvals", A), compute_uv=False)
    return with_gradient("svdvals", S, A, _singular_value_gradient)
