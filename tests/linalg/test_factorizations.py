"""LU, LDL and the forms with `info`: pivots, panels, and matrices that fail."""

import math

import numpy as np
import pytest
from ops.samples import assert_same, gradients, host

import dyngraph as dg
from dyngraph import linalg

DTYPES = ["float64", "complex128"]


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch", reason="PyTorch is the oracle for this test")


def normal(*shape, dtype="float64"):
    real, imag = np.random.RandomState(0).standard_normal((2, *shape))
    return (real + 1j * imag if "complex" in dtype else real).astype(dtype)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(2, 70, 70), (75, 33), (33, 75)])
def test_lu_of_several_panels_is_pytorchs(torch, shape, dtype):
    def outcome(library):
        A = library.tensor(normal(*shape, dtype=dtype), requires_grad=True)
        results = library.linalg.lu_factor(A)
        return [*results, *gradients(library, results, [A])]

    assert_same(outcome(dg), outcome(torch), tolerance=1e-8)


@pytest.mark.parametrize("dtype", DTYPES)
def test_cholesky_ex_of_several_panels_is_cholesky(dtype):
    A = dg.tensor(normal(2, 70, 80, dtype=dtype))
    assert_same([linalg.cholesky_ex(A @ A.mH).L], [linalg.cholesky(A @ A.mH)])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("hermitian", [False, True])
def test_ldl_has_lapacks_pivots_and_solves_indefinite_systems(torch, hermitian, dtype):
    values = normal(20, 9, 9, dtype=dtype)
    values[:10] *= 1 - np.eye(9)
    values = values + (values.conj() if hermitian else values).mT
    A, B = dg.tensor(values), dg.tensor(normal(9, 2, dtype=dtype))
    LD, pivots = linalg.ldl_factor(A.tril() + dg.full((9, 9), math.nan).triu(1), hermitian=hermitian)
    assert pivots.lt(0).any() and pivots.gt(dg.arange(1, 10)).any()
    assert_same([LD, pivots], torch.linalg.ldl_factor(torch.tensor(values), hermitian=hermitian))
    assert_same([linalg.ldl_solve(LD, pivots, B, hermitian=hermitian)], [linalg.solve(A, B)])
    assert_same([linalg.ldl_solve(LD, pivots, B.requires_grad_(), hermitian=hermitian)], [linalg.solve(A, B)])


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_a_block_of_ldl_does_not_overflow(scale):
    A = dg.tensor([[0.0, 2, 1], [2, 0, 1], [1, 1, 3]]) * scale
    assert_same([linalg.ldl_solve(*linalg.ldl_factor(A), A)], [dg.eye(3)])


FAILING = [[[2, 1, 0], [1, 2, 1], [0, 1, 2]], [[1, 2, 3], [2, 4, 6], [3, 6, 1]], [[0, 0, 0], [0, 1, 0], [0, 0, 0]]]
REPORTING = {
    "lu_factor_ex": lambda L, A, **options: L.lu_factor_ex(A, **options),
    "cholesky_ex": lambda L, A, **options: L.cholesky_ex(A, **options),
    "inv_ex": lambda L, A, **options: L.inv_ex(A, **options),
    "solve_ex": lambda L, A, **options: L.solve_ex(A, A.new_ones(3), **options),
    "ldl_factor_ex": lambda L, A, **options: L.ldl_factor_ex(A, **options),
}


@pytest.mark.parametrize("name", REPORTING)
def test_info_says_which_matrix_failed_and_where(torch, name, device):
    values = np.array(FAILING, "float64")
    A = dg.tensor(values, device=device)
    found, expected = REPORTING[name](linalg, A), REPORTING[name](torch.linalg, torch.tensor(values))
    assert found.info.ne(0).tolist() == [False, True, True]
    assert_same([found.info, found[0][0]], [expected.info, expected[0][0]])
    with pytest.raises(linalg.LinAlgError, match=f"{name}: a matrix is"):
        REPORTING[name](linalg, A, check_errors=True).info.cpu()


@pytest.mark.parametrize("name", [name for name in REPORTING if "ldl" not in name])
def test_a_failed_matrix_that_is_not_used_gets_a_zero_gradient(name, device):
    A = dg.tensor(FAILING, dtype="float64", device=device, requires_grad=True)
    in_batch, alone = REPORTING[name](linalg, A)[0][0], REPORTING[name](linalg, A[0])[0]
    assert_same(gradients(dg, [in_batch], [A]), gradients(dg, [alone], [A]))


@pytest.mark.parametrize("name", ["lu_factor_ex", "cholesky_ex"])
def test_a_failed_factor_that_is_used_sends_back_nan(name):
    A = dg.tensor(FAILING, dtype="float64", requires_grad=True)
    (gradient,) = gradients(dg, [REPORTING[name](linalg, A)[0]], [A])
    assert gradient[0].isfinite().all() and gradient[1:].isnan().all()


@pytest.mark.parametrize("bad", [math.nan, math.inf])
@pytest.mark.parametrize("name", REPORTING)
def test_an_element_that_is_not_finite_shows_or_gives_the_limit_and_spares_its_batch(name, bad, device):
    A = dg.tensor([FAILING[0], FAILING[0]], dtype="float64", device=device)
    A[1, 2, 0] = bad
    found = REPORTING[name](linalg, A)[0]
    if bad == math.inf and name in ("inv_ex", "solve_ex"):
        A[1, 2, 0] = 1e30
        assert_same([found], [REPORTING[name](linalg, A)[0]])
    else:
        assert not found[1].isfinite().all()
    assert_same([found[0]], [REPORTING[name](linalg, A[0])[0]])


def test_lu_takes_a_singular_matrix_and_can_do_without_pivoting():
    A = dg.tensor(FAILING, dtype="float64")
    P, L, U = linalg.lu(A)
    np.testing.assert_allclose(host(P @ L @ U), FAILING, atol=1e-15)
    P, L, U = linalg.lu(dg.tensor([[1.0, 2], [3, 4]]), pivot=False)
    assert (P.shape, L.tolist(), U.tolist()) == ((0,), [[1, 0], [3, 1]], [[1, 2], [0, -2]])


def test_autocast_leaves_the_steps_of_a_factorization_alone():
    A = dg.tensor(normal(70, 70, dtype="float32"))
    expected = [linalg.lu_factor(A).LU, linalg.solve_triangular(A, A, upper=True, unitriangular=True)]
    with dg.autocast("cpu"):
        found = [linalg.lu_factor(A).LU, linalg.solve_triangular(A, A, upper=True, unitriangular=True)]
    assert all(map(dg.equal, found, expected))


def pivots(*values):
    return dg.tensor(values, dtype="int32")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda A: linalg.lu_factor(A * 0), linalg.LinAlgError, "lu_factor: a matrix is singular, got info=1"),
        (lambda A: linalg.lu(A.flip(0), pivot=False), linalg.LinAlgError, "lu: .* without pivoting"),
        (lambda A: linalg.lu_solve(A, pivots(1, 2, 4), A), RuntimeError, "lu_solve: pivots must name the rows 1 to 3"),
        (lambda A: linalg.lu_solve(A, pivots(1, 2), A), RuntimeError, r"lu_solve: .* pivots of shape \(3,\)"),
        (lambda A: linalg.ldl_factor(A * 0), linalg.LinAlgError, "ldl_factor: a matrix is singular"),
        (lambda A: linalg.ldl_solve(A, pivots(1, 2, -3), A), RuntimeError, "ldl_solve: negative pivots"),
        (lambda A: linalg.ldl_solve(A * 0, pivots(1, 2, 3), A), linalg.LinAlgError, "ldl_solve: a matrix is singular"),
        (lambda A: linalg.ldl_factor(A.requires_grad_()).LD.sum().backward(), NotImplementedError, "no gradient"),
        (lambda A: linalg.householder_product(A[:2], A[0, :2]), RuntimeError, "no more columns than rows"),
        (lambda A: linalg.householder_product(A, A), RuntimeError, "householder_product: tau needs"),
        (lambda A: linalg.tensorsolve(A, A), RuntimeError, "tensorsolve: shapes"),
        (lambda A: linalg.tensorinv(A, 0), RuntimeError, "tensorinv: ind=0"),
    ],
)
def test_bad_arguments_are_refused(call, error, message):
    with pytest.raises(error, match=message):
        call(dg.eye(3))


def test_the_exponential_of_a_matrix_with_nan_has_nan_in_its_gradient(device):
    A = dg.tensor([[[1, math.nan], [0, 1]], [[1, 2], [0, 1]]], device=device, requires_grad=True)
    linalg.matrix_exp(A).sum().backward()
    assert A.grad.isnan().any((1, 2)).tolist() == [True, False]
