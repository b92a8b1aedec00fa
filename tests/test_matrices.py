"""The top-level functions and methods of linear algebra, against PyTorch's."""

import itertools

import numpy as np
import pytest
from ops.samples import assert_same, gradients

import dyngraph as dg

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

BOTH = False, True
CASES = {
    "det": lambda A, _: [A.det(), A.slogdet().logabsdet, (A @ A.mT).logdet(), (-A @ A.mT).logdet().isnan()],
    "inverse": lambda A, _: [A.inverse(), A[..., :2].pinverse()],
    "powers": lambda A, _: [A.matrix_power(-3), A.matrix_exp()],
    "cholesky_solve": lambda A, _: [A.cholesky_solve(A.tril()), A[0].cholesky_solve((A @ A.mH).cholesky(True), True)],
    "cholesky_inverse": lambda A, _: [(A @ A.mH).cholesky(upper).cholesky_inverse(upper) for upper in BOTH],
    "qr": lambda A, _: A.qr(),
    "svd": lambda A, _: [each * each.conj() for each in (*A[..., :2].svd(), *A[..., :2].svd(compute_uv=False))],
    "lu": lambda A, lib: [*A.lu(), *lib.lu(A[:, :2], get_infos=True), A[0].lu_solve(*A.lu())],
    "lu_unpack": lambda A, lib: [*lib.lu_unpack(*A[..., :2].lu()), *lib.lu_unpack(*A.detach().lu(), False, False)],
    "geqrf": lambda A, _: [*A.detach()[..., :2].geqrf(), *A.detach()[:, :2].geqrf(), A.orgqr(A[:, 0])],
    "ormqr": lambda A, _: [A.ormqr(A[:, 0], A.mT, left, adjoint) for left in BOTH for adjoint in BOTH],
    "triangular_solve": lambda A, _: [A.triangular_solve(A[0], *flags)[0] for flags in itertools.product(*[BOTH] * 3)],
    "chain_matmul": lambda A, lib: [lib.chain_matmul(A[0]), lib.chain_matmul(A[0, :1], A[1], A[0].T)],
}


@pytest.mark.parametrize("parts", [(1, 0), (1, 1j)], ids=["real", "complex"])
@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients_are_pytorchs(name, parts):
    def outcome(library):
        A = library.tensor(np.random.RandomState(0).standard_normal((2, 3, 3, 2)) @ parts, requires_grad=True)
        results = list(CASES[name](A, library))
        return results + gradients(library, results, [A])

    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")
    assert_same(outcome(dg), outcome(torch), tolerance=1e-8)


@pytest.mark.parametrize("dtype", [dg.float64, dg.complex128])
@pytest.mark.parametrize("upper", BOTH)
@pytest.mark.parametrize("shapes", [((3, 3), (2, 3, 2)), ((2, 3, 3), (3, 1)), ((3, 3), (3, 0))])
def test_a_cholesky_factor_has_the_derivatives_of_its_product(shapes, upper, dtype):
    noise, B, direction = (dg.randn(shape, dtype=dtype) for shape in (*shapes, shapes[0]))
    factor = (noise.triu() if upper else noise.tril()) + 5 * dg.eye(3)

    def outcome(solve, factor):
        inputs = [B.clone().requires_grad_(), factor.clone().requires_grad_()]
        first = dg.autograd.grad(solve(*inputs).square().sum().real, inputs, create_graph=True)
        second = dg.autograd.grad((first[1] * direction).sum().real, inputs)
        mapped = dg.vmap(dg.func.grad(lambda L: solve(B, L).square().sum().real))(dg.stack([factor, 2 * factor]))
        return [*first, *second, mapped, *dg.func.jvp(solve, (B, factor), (B, direction))]

    expected = outcome(lambda B, L: (L.mH @ L if upper else L @ L.mH).inverse() @ B, factor)
    for given in (factor, factor + (noise.tril(-1) if upper else noise.triu(1))):
        dg.testing.assert_close(outcome(lambda B, L: B.cholesky_solve(L, upper), given), expected)
