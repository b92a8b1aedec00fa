"""The factorizations and solvers that have kernels. A back end without those runs `dyngraph.linalg.fallbacks`."""

from libc.stdint cimport int64_t

from ...backend cimport Backend
from ...dtypes cimport FLOAT32, FLOAT64, INT32, INT64, is_complex, real_dtype
from ...layout cimport Shape, broadcast_into, ceil_div, check_shape, matrix_shape, product, round_up
from ...tensor cimport (
    RESULT, Gradients, Node, Scope, Tensor, alias, as_operand, new_like, new_tensor, node_of, protect, recording,
    records, state_of, view_or_null,
)
from ...upcalls cimport upward
from ..shape.triangles cimport triangle
from ..shape.views cimport reshape_to, transpose_last_two
from ..tape.tangents cimport declare_tangent, plus

from ..pointwise.operation import conj

cdef int64_t BANDED_SIDE = 128  # from which a product of triangles is worth cutting up


cdef object fallbacks():
    return upward.find_module("dyngraph.linalg.fallbacks")


cdef inline int rank(Tensor tensor) noexcept:
    return tensor.view.layout.shape.ndim


cdef inline int64_t side(Tensor tensor, int dim) noexcept:
    return tensor.view.layout.shape.sizes[rank(tensor) + dim]


cdef inline Tensor conjugate(Tensor tensor):
    return conj(tensor) if is_complex(tensor.view.dtype) else tensor


cdef inline Tensor adjoint(Tensor matrices):
    return transpose_last_two(conjugate(matrices))


cdef Tensor new_for_each(Tensor matrices, int dtype, int64_t rows=-1, int64_t columns=-1):
    """A number, a vector or a matrix for each matrix."""
    cdef Shape shape = matrices.view.layout.shape
    shape.sizes[shape.ndim - 2], shape.sizes[shape.ndim - 1] = rows, columns
    shape.ndim -= (rows < 0) + (columns < 0)
    check_shape("linalg", &shape)
    return new_tensor(&shape, dtype, matrices.view.backend)


cpdef Tensor as_matrices(str op, object value, bint square=False):
    cdef Tensor matrices = as_operand(op, value)
    if rank(matrices) < 2 or (square and side(matrices, -1) != side(matrices, -2)):
        kind = "square matrix" if square else "matrix"
        raise RuntimeError(f"{op}: expected a {kind} or a batch of them, got shape {tuple(matrices.shape)}")
    if real_dtype(matrices.view.dtype) != FLOAT32 and real_dtype(matrices.view.dtype) != FLOAT64:
        raise RuntimeError(f"{op}: expected float32, float64 or a complex dtype, got {matrices.dtype.name}")
    return matrices


cpdef check_alike(str op, Tensor A, Tensor B):
    if A.view.dtype != B.view.dtype or A.view.backend != B.view.backend:
        found = f"{A.dtype.name} on {A.device} and {B.dtype.name} on {B.device}"
        raise RuntimeError(f"{op}: the dtypes and devices must be the same, got {found}")


cpdef check_system(str op, Tensor A, object B, int dim=-2):
    if side(as_matrices(op, B), dim) != side(A, -2):
        raise RuntimeError(f"{op}: shapes {tuple(A.shape)} and {tuple(B.shape)} do not make a system of equations")
    check_alike(op, A, B)


cdef Tensor new_solution(str op, Tensor A, Tensor B):
    cdef Shape shape = B.view.layout.shape, batch = A.view.layout.shape
    shape.ndim -= 2
    batch.ndim -= 2
    if batch.ndim:
        broadcast_into(op, &shape, &batch)
    shape.sizes[shape.ndim], shape.sizes[shape.ndim + 1] = side(B, -2), side(B, -1)
    shape.ndim += 2
    check_shape(op, &shape)
    return new_tensor(&shape, B.view.dtype, B.view.backend)


# If a batch shares one matrix, its right-hand sides are solved as the columns of one system.

cdef Tensor side_by_side(Tensor B):
    cdef Shape shape = matrix_shape(product(&B.view.layout.shape, 0, rank(B) - 2) * side(B, -1), side(B, -2))
    return transpose_last_two(reshape_to(transpose_last_two(B), &shape))


cdef Tensor taken_apart(Tensor X, Tensor B):
    cdef Shape shape = B.view.layout.shape
    shape.sizes[shape.ndim - 2], shape.sizes[shape.ndim - 1] = side(B, -1), side(B, -2)
    return transpose_last_two(reshape_to(transpose_last_two(X), &shape))


cdef struct Triangle:
    bint upper, unit


cpdef Tensor substitute(str op, object A, object B, bint upper, bint unitriangular=False):
    """A^-1 B, for one triangle of A. The batches broadcast."""
    cdef Scope scope
    protect(&scope, A, B, None)
    check_system(op, as_matrices(op, A, True), B)
    cdef Tensor a = A, b = B, X
    if rank(a) == 2 < rank(b):
        return taken_apart(substitute(op, a, side_by_side(b), upper, unitriangular), b)
    if a.view.backend.substitute == NULL:
        X = alias(fallbacks().substitute(op, alias(a), alias(b), upper, unitriangular))
    else:
        X = new_solution(op, a, b)
        a.view.backend.substitute(op, &X.view, &a.view, &b.view, upper, unitriangular)
    if not records(a, b, None):
        return X
    cdef Node node = node_of(op, substitution_rule, a)
    node.connect(b)
    node.save(0, a)
    node.save(RESULT, None if node.first is None else X)
    state_of[Triangle](node)[0] = Triangle(upper, unitriangular)
    return node.attach(X)


cdef int substitution_rule(Node node, Tensor grad, Gradients inputs) except -1:
    cdef Triangle form = state_of[Triangle](node)[0]
    cdef Tensor gB = substitute(node.name, adjoint(node.saved(0)), grad, not form.upper, form.unit)
    cdef int offset = form.unit if form.upper else -form.unit
    if inputs.wants(0):
        inputs.add(0, triangle(node.name, -gB @ adjoint(node.saved(RESULT)), offset, form.upper))
    return inputs.add(1, gB)


def try_cholesky(str op, A):
    """The factor, unrecorded, and the order of the first leading block that is not positive definite, or 0."""
    cdef Tensor a = alias(as_matrices(op, A, True))
    if a.view.backend.cholesky == NULL:
        return fallbacks().try_cholesky(a)
    cdef Tensor L = new_like(a), info = new_for_each(a, INT32)
    a.view.backend.cholesky(op, &L.view, &info.view, &a.view)
    return L, info


def factor_cholesky(str op, A, bint upper):
    """The lower triangle L with L L^H = A, or L^H if `upper`."""
    cdef Scope scope
    protect(&scope, A, None, None)
    cdef Tensor a = as_matrices(op, A, True), L
    if upper:
        a = transpose_last_two(a)
    if a.view.backend.cholesky == NULL:
        L = alias(fallbacks().cholesky(op, alias(a)))
    else:
        L = new_like(a)
        a.view.backend.cholesky(op, &L.view, NULL, &a.view)
    cdef Node node
    if records(a, None, None):
        node = node_of(op, cholesky_rule, a)
        node.save(RESULT, L)
        state_of[Triangle](node).upper = upper
        node.attach(L)
    return transpose_last_two(L) if upper else L


cdef Tensor lower_product(Tensor above, Tensor g):
    """above @ g on and below the diagonal, for an upper triangle `above`. Bands of rows need a third of the terms."""
    cdef int64_t n = side(g, -1), band = round_up(ceil_div(n, 4), 12)
    if n < BANDED_SIDE:
        return above @ g
    whole = g.new_zeros(g.shape)
    for start in range(0, n, band):
        end = start + band
        whole[..., start:end, :end] = above[..., start:end, start:] @ g[..., start:, :end]
    return whole


cpdef Tensor cholesky_gradient(Tensor g, Tensor L, bint upper):
    # As in PyTorch, the diagonal keeps its imaginary part, to which no Hermitian change of the matrix responds.
    cdef Tensor above = adjoint(L), whole = lower_product(above, g)
    cdef Tensor inner = triangle("tril", whole, -upper, False) + adjoint(triangle("tril", whole, upper - 1, False))
    cdef Tensor halfway = substitute("cholesky", above, inner * 0.5, True)
    return transpose_last_two(substitute("cholesky", transpose_last_two(L), transpose_last_two(halfway), True))


cpdef Tensor cholesky_tangent(Tensor t, Tensor L, bint upper):
    """Along a Hermitian `t` this is the transposed gradient, in fewer steps. Along another it is PyTorch's choice."""
    cdef Tensor halfway = substitute("cholesky", L, adjoint(t) if upper else t, False)
    cdef Tensor inner = adjoint(substitute("cholesky", L, adjoint(halfway), False))
    return L @ ((triangle("tril", inner, 0, False) + triangle("tril", inner, -1, False)) * 0.5)


cdef int cholesky_rule(Node node, Tensor grad, Gradients inputs) except -1:
    return inputs.add(0, cholesky_gradient(grad, node.saved(RESULT), state_of[Triangle](node).upper))


cdef object cholesky_tangent_rule(Node node, list tangents):
    return cholesky_tangent(tangents[0], node.saved(RESULT), state_of[Triangle](node).upper)


cpdef Tensor solve_cholesky(object B, object L):
    """The X with L L^H X = B, for the lower triangle of L.

    It is differentiated through A = L L^H, also at the zeros of L: so it agrees with a solve by that product.
    """
    cdef Scope scope
    protect(&scope, B, L, None)
    cdef str op = "cholesky_solve"
    cdef Tensor lower = as_matrices(op, L, True), b = as_operand(op, B)
    if not records(lower, None, None):
        return substitute(op, adjoint(lower), substitute(op, lower, b, False), True)
    cdef Tensor X = alias(solve_cholesky(alias(b), alias(lower)))
    cdef Node node = node_of(op, cholesky_solve_rule, b)
    node.connect(lower)
    node.save(1, lower)
    node.save(RESULT, X)
    return node.attach(X)


cdef Tensor zero_above(Tensor L):
    """Unlike with `tril`, the zeros keep their derivatives."""
    return L - triangle("triu", alias(L), 1, True) if recording() else triangle("tril", L, 0, False)


cdef int cholesky_solve_rule(Node node, Tensor grad, Gradients inputs) except -1:
    cdef Tensor L = node.saved(1), Y = solve_cholesky(grad, L)
    if inputs.wants(1):
        X, factor = node.saved(RESULT), zero_above(L)
        # In this order, one right-hand side costs no product of whole matrices.
        inputs.add(1, -(Y @ (adjoint(X) @ factor) + X @ (adjoint(Y) @ factor)))
    return inputs.add(0, Y)


cdef object cholesky_solve_tangent(Node node, list tangents):
    change, dL = tangents
    cdef Tensor L = node.saved(1), X = node.saved(RESULT)
    if dL is not None:
        factor = zero_above(L)
        change = plus(change, -(dL @ (adjoint(factor) @ X) + factor @ (adjoint(dL) @ X)))
    return solve_cholesky(change, L)


cpdef tuple factor_lu(str op, object A, bint pivot=True):
    """L and U in one matrix, LAPACK's pivots, and its `info`. They are unrecorded."""
    cdef Tensor a = alias(as_matrices(op, A))
    if a.view.backend.factor_lu == NULL:
        return fallbacks().factor_lu(op, a, pivot)
    cdef Tensor LU = new_like(a), info = new_for_each(a, INT32)
    cdef Tensor pivots = new_for_each(a, INT32, min(side(a, -2), side(a, -1)))
    a.view.backend.factor_lu(&LU.view, &pivots.view, &info.view, &a.view, pivot)
    return LU, pivots, info


def solve_square(str op, A, B):
    """A^-1 B, or the inverse if B is None. The batches broadcast."""
    cdef Scope scope
    protect(&scope, A, B, None)
    cdef Tensor a = as_matrices(op, A, True)
    if B is not None:
        check_system(op, a, B)
    LU, pivots, _ = (None, None, None) if a.view.backend.solve_lu == NULL else factor_lu(op, a)
    return solve_factored(op, a, B, LU, pivots)


cdef struct SolveState:
    bint transposed, strict, inverts


cpdef Tensor solve_factored(
    str op, Tensor A, Tensor B, Tensor LU, Tensor pivots, bint transposed=False, bint strict=True
):
    """`solve_square` of a checked system, from the factors of A, or of A^T if `transposed`.

    They are constants, which serve every order of derivative. So A is not read, and may be None. The pivots must be
    valid, contiguous and the caller's own. Unless `strict`, a singular matrix gives zeros.
    """
    cdef Scope scope
    protect(&scope, A, B, LU)
    cdef Tensor matrix = A if LU is None else LU, X
    cdef Backend* backend = matrix.view.backend
    if B is not None and rank(matrix) == 2 < rank(B):
        return taken_apart(solve_factored(op, A, side_by_side(B), LU, pivots, transposed, strict), B)
    if backend.solve_lu != NULL:
        X = new_like(LU) if B is None else new_solution(op, LU, B)
        backend.solve_lu(op, &X.view, &LU.view, &pivots.view, view_or_null(B), transposed, strict)
    elif LU is None:
        X = alias(fallbacks().solve(op, alias(A), None if B is None else alias(B)))
    else:
        X = alias(fallbacks().solve_lu(op, alias(LU), pivots, None if B is None else alias(B), transposed, strict))
    if not records(X, A, B):
        return X
    cdef Node node = node_of(op, solve_rule, A)
    node.connect(B)
    if B is not None:
        node.save(0, A)
        node.save(2, LU)
        node.context = pivots
    node.save(RESULT, None if node.first is None else X)
    state_of[SolveState](node)[0] = SolveState(transposed, strict, B is None)
    return node.attach(X)


cdef int solve_rule(Node node, Tensor grad, Gradients inputs) except -1:
    cdef SolveState state = state_of[SolveState](node)[0]
    cdef Tensor gB, A
    if state.inverts:
        gB = adjoint(node.saved(RESULT)) @ grad
    else:
        A = node.saved(0)
        gB = conjugate(solve_factored(
            node.name, None if A is None else transpose_last_two(A), conjugate(grad), node.saved(2), node.context,
            not state.transposed, state.strict,
        ))
    if inputs.wants(0):
        inputs.add(0, -gB @ adjoint(node.saved(RESULT)))
    return inputs.add(1, gB)


def find_determinant(str op, A, bint logarithm):
    """The determinant twice, or its sign and `logarithm`, unrecorded. Then the factors and pivots, if there are any."""
    cdef Tensor a = alias(as_matrices(op, A, True)), LU, pivots
    if a.view.backend.determinant == NULL:
        return *fallbacks().determinant(op, a, logarithm), None
    LU, pivots, _ = factor_lu(op, a)
    cdef Tensor value = new_for_each(a, a.view.dtype)
    cdef Tensor size = new_for_each(a, real_dtype(a.view.dtype)) if logarithm else None
    a.view.backend.determinant(&value.view, view_or_null(size), &LU.view, &pivots.view)
    return value, size if logarithm else value, (LU, pivots)


def order_rows(Tensor pivots not None, int64_t rows):
    """The order in which the exchanges leave the rows. The pivots are as `solve_factored` needs them."""
    if pivots.view.backend.order_rows == NULL:
        return fallbacks().order_rows(pivots, rows)
    cdef Shape shape = pivots.view.layout.shape
    shape.sizes[shape.ndim - 1] = rows
    cdef Tensor order = new_tensor(&shape, INT64, pivots.view.backend)
    pivots.view.backend.order_rows(&order.view, &pivots.view)
    return order


def factor_ldl(str op, A, bint hermitian):
    """L and D in one matrix, LAPACK's pivots, and its `info`. They are unrecorded."""
    cdef Tensor a = alias(as_matrices(op, A, True))
    if a.view.backend.factor_ldl == NULL:
        return fallbacks().factor_ldl(a, hermitian)
    cdef Tensor LD = new_like(a), pivots = new_for_each(a, INT32, side(a, -1)), info = new_for_each(a, INT32)
    a.view.backend.factor_ldl(&LD.view, &pivots.view, &info.view, &a.view, hermitian)
    return LD, pivots, info


def solve_ldl(str op, Tensor LD not None, Tensor pivots not None, Tensor B not None, bint hermitian):
    """The solution of a checked system, and its `info`. None if that must be recorded, or there is no kernel."""
    cdef Scope scope
    protect(&scope, LD, B, None)
    if records(LD, B, None) or LD.view.backend.solve_ldl == NULL:
        return None
    cdef Tensor X = new_solution(op, LD, B), info = new_for_each(X, INT32)
    LD.view.backend.solve_ldl(&X.view, &info.view, &LD.view, &pivots.view, &B.view, hermitian)
    return X, info


cpdef tuple factor_qr(str op, object A):
    """R with the vectors of Q's reflections below it, and their factors. They are unrecorded."""
    cdef Tensor a = alias(as_matrices(op, A))
    if a.view.backend.factor_qr == NULL:
        return fallbacks().factor_qr(op, a)
    cdef Tensor factors = new_like(a), tau = new_for_each(a, a.view.dtype, min(side(a, -2), side(a, -1)))
    a.view.backend.factor_qr(&factors.view, &tau.view, &a.view)
    return factors, tau


def find_qr(str op, A, str mode):
    """Q and R, unrecorded. Q is empty if the mode is 'r'."""
    cdef Tensor a = alias(as_matrices(op, A)), factors, tau, Q
    if a.view.backend.form_q == NULL:
        return fallbacks().find_qr(op, a, mode)
    factors, tau = factor_qr(op, a)
    cdef int64_t inner = side(a, -2) if mode == "complete" else side(tau, -1)
    if mode == "r":
        Q = a.new_empty(0)
    else:
        Q = new_for_each(a, a.view.dtype, side(a, -2), inner)
        a.view.backend.form_q(&Q.view, &factors.view, &tau.view)
    return Q, triangle(op, factors if inner == side(a, -2) else factors[..., :inner, :], 0, True)


declare_tangent(cholesky_rule, cholesky_tangent_rule)
declare_tangent(cholesky_solve_rule, cholesky_solve_tangent)
