"""QR, eigenvalue and singular value decompositions."""

from typing import Any, NamedTuple

from .._core import Tensor, as_matrices, cat, find_qr, is_recording, is_tracked, op, solve_square, where, with_gradient
from ..autograd.function import Function
from .definite import cholesky as cholesky  # Stored pickles name it here.
from .lapack import call, identity, mirrored
from .systems import solve_triangular


class QRResult(NamedTuple):
    Q: Tensor
    R: Tensor


class EighResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class EigResult(NamedTuple):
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
    return first, g[..., :count] - basis[..., count:] @ (g[..., count:].mH @ first)


class QR(Function):
    @staticmethod
    def forward(ctx: Any, A: Tensor, mode: str) -> tuple[Tensor, Tensor]:
        Q, R = find_qr("qr", A, mode)
        ctx.save_for_backward(Q, R)
        return Q, R

    @staticmethod
    def backward(ctx: Any, gQ: Tensor, gR: Tensor) -> tuple[Tensor, None]:
        Q, R = ctx.saved_tensors
        rows, columns = R.shape[-2:]
        beside = None
        if rows > columns:
            (Q, gQ), R, gR = _leading(Q, gQ, columns), R[..., :columns, :], gR[..., :columns, :]
        elif rows < columns:
            # What lies beside the leading square of R is Q^H times that part of A.
            beside = Q @ gR[..., rows:]
            gQ, R, gR = gQ + Q @ (R[..., rows:] @ gR[..., rows:].mH), R[..., :rows], gR[..., :rows]
        gA = solve_triangular(R.mH, gQ + Q @ mirrored(R @ gR.mH - gQ.mH @ Q), upper=False, left=False)
        return gA if beside is None else cat([gA, beside], -1), None


@op(at="linalg", out=True, autocast="float32 on cpu", complex=True)
def qr(A: Tensor, mode: str = "reduced") -> QRResult:
    """A = Q R, with orthonormal columns in Q and an upper triangle R. 'complete' makes Q square, and 'r' empty."""
    if mode not in ("reduced", "complete", "r"):
        raise RuntimeError(f"qr: mode must be 'reduced', 'complete' or 'r', got {mode!r}")
    if not (is_tracked(as_matrices("qr", A)) and is_recording()):
        return QRResult(*find_qr("qr", A, mode))
    Q, R = QR.apply(A, "reduced" if mode == "r" else mode)
    return QRResult(A.new_empty(0) if mode == "r" else Q, R)


def _rotation(vectors: Tensor, g: Tensor) -> Tensor:
    """The gradient for turning each pair of the vectors in their plane."""
    overlaps = vectors.mH @ g
    return overlaps - overlaps.mH


def _unused(g: Tensor) -> Tensor:
    return g.eq(0).all(-2, True)


def _over(rotation: Tensor, gaps: Tensor, unused: Tensor | None, diagonal: bool = False) -> Tensor:
    """rotation / gaps, off the diagonal or on it too. Equal values do no harm if neither of their vectors was used."""
    skipped = identity(gaps.size(-1), gaps.real).bool() & (not diagonal)
    if unused is not None:
        skipped = skipped | (unused & unused.mT & gaps.eq(0))
    return where(skipped, 0, rotation / where(skipped, 1, gaps))


def phases(V: Tensor) -> Tensor:
    """Divided by these, each column has a real largest element, of the same sign.

    A complex vector is defined up to its phase, which the gradients below ignore. Choosing the phase with recorded
    operations makes the vector a function of the matrix, so that any loss gets its true gradient.
    """
    if not V.size(-2):
        return V.new_ones(())[None, None]
    largest = V.gather(-2, V.detach().abs().argmax(-2, True))
    return where(largest.real.lt(0), -largest, largest) / largest.abs()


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
        if is_recording() and not ctx.strict:
            values, V = Eigh.apply(A, True)
        gaps = values.unsqueeze(-2) - values.unsqueeze(-1)
        inner = _over(_rotation(V, gV), 2 * gaps, None if ctx.strict else _unused(gV))
        return V @ (inner + g_values.diag_embed()) @ V.mH, None


def _lower(op: str, A: Tensor, UPLO: str) -> Tensor:
    if UPLO not in ("L", "U", "l", "u"):
        raise RuntimeError(f"{op}: UPLO must be 'L' or 'U', got {UPLO!r}")
    as_matrices(op, A, square=True)
    return A if UPLO in "Ll" else A.mH


@op(at="linalg", out=True, autocast="float32 on cpu", complex=True)
def eigh(A: Tensor, UPLO: str = "L") -> EighResult:
    """The rising eigenvalues of a Hermitian matrix, and its eigenvectors as columns. Only one triangle is read."""
    A = _lower("eigh", A, UPLO)
    values, V = Eigh.apply(A, False) if is_tracked(A) else call("eigh", "eigh", A)
    return EighResult(values, V / phases(V) if V.is_complex() else V)


def _eigenvalue_gradient(g: Tensor, x: Tensor, V: Tensor) -> Tensor:
    if is_recording():
        # A constant g that is 0 stays so nearby, so there an unused vector is unused in the limit too.
        V = Eigh.apply(x, is_tracked(g))[1]
    return (V * g.unsqueeze(-2)) @ V.mH


@op(at="linalg", out=True, autocast="float32 on cpu", complex=True)
def eigvalsh(A: Tensor, UPLO: str = "L") -> Tensor:
    """The eigenvalues of `eigh`."""
    A = _lower("eigvalsh", A, UPLO)
    if not (is_tracked(A) and is_recording()):
        return call("eigvalsh", "eigvalsh", A)[0]
    values, V = call("eigvalsh", "eigh", A)
    return with_gradient("eigvalsh", values, A, lambda g, x: _eigenvalue_gradient(g, x, V))


class Eig(Function):
    """`strict` is as in `Eigh`."""

    @staticmethod
    def forward(ctx: Any, A: Tensor, strict: bool) -> tuple[Tensor, Tensor]:
        values, V = call("eig", "eig", A)
        ctx.strict = strict
        ctx.save_for_backward(A, values, V)
        return values, V

    @staticmethod
    def backward(ctx: Any, g_values: Tensor, gV: Tensor) -> tuple[Tensor, None]:
        A, values, V = ctx.saved_tensors
        if is_recording() and not ctx.strict:
            values, V = Eig.apply(A, True)
        # A vector keeps its length and phase, so only what is orthogonal to it counts.
        overlaps = V.mH @ (gV - V * (V.conj() * gV).sum(-2, True))
        gaps = (values.unsqueeze(-2) - values.unsqueeze(-1)).conj()
        inner = _over(overlaps, gaps, None if ctx.strict else _unused(gV))
        gA = solve_square("eig", V.mH, (inner + g_values.diag_embed()) @ V.mH)
        return gA if A.is_complex() else gA.real, None


@op(at="linalg", out=True, autocast="float32 on cpu", complex=True)
def eig(A: Tensor) -> EigResult:
    """The complex eigenvalues of a square matrix, in no set order, and its eigenvectors as columns of length 1."""
    values, V = Eig.apply(A, False) if is_tracked(as_matrices("eig", A, True)) else call("eig", "eig", A)
    return EigResult(values, V / phases(V))


@op(at="linalg", out=True, autocast="float32 on cpu", complex=True)
def eigvals(A: Tensor) -> Tensor:
    """The eigenvalues of `eig`."""
    # Without the vectors LAPACK may order the values differently, so the gradient cannot compute those afterwards.
    if is_tracked(as_matrices("eigvals", A, square=True)) and is_recording():
        return EigResult(*Eig.apply(A, False)).eigenvalues
    return call("eigvals", "eigvals", A)[0]


def _outside(basis: Tensor, g: Tensor, S: Tensor, strict: bool) -> Tensor:
    """The gradient for turning singular vectors out of their span."""
    scales = S.unsqueeze(-2) if strict else where(_unused(g) & S.unsqueeze(-2).eq(0), 1, S.unsqueeze(-2))
    return (g - basis @ (basis.mH @ g)) / scales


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
        if is_recording() and not ctx.strict:
            U, S, Vh = SVD.apply(A, ctx.full, True)
        count = S.size(-1)
        (U, gU), (V, gV) = _leading(U, gU, count), _leading(Vh.mH, gVh.mH, count)
        left, right = _rotation(U, gU) / 2, _rotation(V, gV) / 2
        unused = None if ctx.strict else _unused(gU) & _unused(gV)
        across, down = S.unsqueeze(-2), S.unsqueeze(-1)
        # The diagonal is the phase between a left vector and its right one.
        inner = _over(left + right, across - down, unused) + _over(left - right, across + down, unused, A.is_complex())
        gA = U @ (inner + gS.diag_embed()) @ V.mH
        if U.size(-2) > count:
            gA = gA + _outside(U, gU, S, ctx.strict) @ V.mH
        if V.size(-2) > count:
            gA = gA + U @ _outside(V, gV, S, ctx.strict).mH
        return gA, None, None


@op(at="linalg", out=True, autocast="float32 on cpu", complex=True)
def svd(A: Tensor, full_matrices: bool = True, *, driver: str | None = None) -> SVDResult:
    """A = U diag(S) Vh, with S falling. U and Vh are square if `full_matrices`. `driver` is a hint."""
    full, tracked = bool(full_matrices), is_tracked(as_matrices("svd", A))
    U, S, Vh = SVD.apply(A, full, False) if tracked else call("svd", "svd", A, full_matrices=full)
    if A.is_complex():
        count = S.size(-1)
        turn = phases(U[..., :count])
        U = cat([U[..., :count] / turn, U[..., count:]], -1)
        Vh = cat([Vh[..., :count, :] * turn.mT, Vh[..., count:, :]], -2)
    return SVDResult(U, S, Vh)


def _singular_value_gradient(g: Tensor, x: Tensor, U: Tensor, Vh: Tensor) -> Tensor:
    if is_recording():
        U, _, Vh = SVD.apply(x, False, is_tracked(g))
    return (U * g.unsqueeze(-2)) @ Vh


@op(at="linalg", out=True, autocast="float32 on cpu", complex=True)
def svdvals(A: Tensor) -> Tensor:
    """The singular values of `svd`."""
    if not (is_tracked(as_matrices("svdvals", A)) and is_recording()):
        return call("svdvals", "svd", A, compute_uv=False)[0]
    U, S, Vh = call("svdvals", "svd", A, full_matrices=False)
    return with_gradient("svdvals", S, A, lambda g, x: _singular_value_gradient(g, x, U, Vh))
