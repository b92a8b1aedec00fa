"""Each function against PyTorch to second order, and the singular points at which PyTorch is no guide."""

import inspect
import itertools
import math
from operator import attrgetter

import numpy as np
import pytest
from ops.samples import assert_same, gradients, host

import dyngraph as dg
from dyngraph import linalg


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch", reason="PyTorch is the oracle for this test")


def normal(*shape, seed=0, dtype="float64"):
    real, imag = np.random.RandomState(seed).standard_normal((2, *shape))
    return (real + 1j * imag if "complex" in dtype else real).astype(dtype)


def leaf(values, device="cpu"):
    return dg.tensor(np.asarray(values) + 0.0, device=device, requires_grad=True)


def definite(A):
    return A @ A.mH + A.new_ones(A.shape[-1]).diag()


def unsigned(results):
    """Eigenvectors and singular vectors are defined up to their signs or phases."""
    return [each * each.conj() for each in results]


def unordered(values, V):
    """What an order of the eigenvalues does not change."""
    return [(V * V.conj() * values.unsqueeze(-2) ** power).sum(-1) for power in (1, 2)]


SQUARE, TALL, WIDE = (2, 3, 3), (2, 4, 2), (2, 4)
CASES = {
    "solve": (lambda L, A, B: L.solve(A, B), SQUARE, (4, 1, 3, 2)),
    "solve, shared matrix": (lambda L, A, B: L.solve(A, B), (3, 3), (2, 3, 4)),
    "solve, vector": (lambda L, A, B: L.solve(A, B), SQUARE, (3,)),
    "solve, vectors": (lambda L, A, B: L.solve(A, B), SQUARE, (2, 3)),
    "solve, right": (lambda L, A, B: L.solve(A, B, left=False), SQUARE, (4, 3)),
    "inv": (lambda L, A: L.inv(A), SQUARE),
    "det": (lambda L, A: L.det(A), SQUARE),
    "det, one": (lambda L, A: L.det(A), (4, 4)),
    "slogdet": (lambda L, A: L.slogdet(A)[::-1], SQUARE),
    "cholesky": (lambda L, A: L.cholesky(definite(A)), SQUARE),
    "cholesky, upper": (lambda L, A: L.cholesky(definite(A), upper=True), (3, 3)),
    "qr, complete": (lambda L, A: L.qr(A, "complete"), SQUARE),
    "eigh": (lambda L, A: unsigned(L.eigh(A + A.mH)), SQUARE),
    "eigh, upper": (lambda L, A: L.eigh(A, "U").eigenvalues, SQUARE),
    "eig": (lambda L, A: unordered(*L.eig(A)), SQUARE),
    "eigvals": (lambda L, A: [L.eigvals(A).exp().sum(-1), L.eigvals(A.detach()).prod(-1)], SQUARE),
    "eigvalsh": (lambda L, A: L.eigvalsh(A), SQUARE),
    "svd, full": (lambda L, A: unsigned(L.svd(A)), SQUARE),
    "pinv, hermitian": (lambda L, A: L.pinv(A + A.mH, hermitian=True), SQUARE),
    "pinv, low rank": (lambda L, A, B: L.pinv(A @ B, rtol=1e-5), TALL, (2, 3)),
    "lstsq": (lambda L, A, B: L.lstsq(A, B, driver="gelsd")[:3], TALL, (2, 4, 3)),
    "lstsq, underdetermined": (lambda L, A, B: L.lstsq(A, B).solution, WIDE, (2,)),
    "matrix_rank": (lambda L, A, B: [L.matrix_rank(A @ B), L.matrix_rank(A, atol=2.0)], TALL, (2, 3)),
    "vecdot": (lambda L, A, B: L.vecdot(A, B, dim=-2), TALL, (4, 1)),
    "norm": (lambda L, A: [L.norm(A), L.norm(A[0], 1), L.norm(A, 3, 1), L.norm(A, "nuc", (2, 0), True)], TALL),
    "multi_dot": (lambda L, v, A, B: L.multi_dot([v, A, B, B.mT, A.mT]), (2,), WIDE, (4, 3)),
    "matrix_power": (lambda L, A: [L.matrix_power(A, n) for n in (1, 5, -2)] + [L.matrix_power(A.detach(), 0)], SQUARE),
    "matrix_exp": (lambda L, A: L.matrix_exp(A), SQUARE),
    "cond, by norms": (
        lambda L, A: [L.cond(A), L.cond(A, -2), L.cond(A.detach(), 1), L.cond(A.detach(), "fro")],
        SQUARE,
    ),
    "cross": (lambda L, A: L.cross(A[:, 1:, :3], A[:, :-1, 1:]), (2, 4, 4)),
    "diagonal": (lambda L, A: L.diagonal(A, offset=1), SQUARE),
    "matmul": (lambda L, A: L.matmul(A, A), SQUARE),
    "vander": (lambda L, A: [L.vander(A, N=3), L.vander(A.sum(), N=2)], WIDE),
    "cholesky_ex": (lambda L, A: [*L.cholesky_ex(definite(A)), L.cholesky_ex(definite(A), upper=True).L], SQUARE),
    "inv_ex": (lambda L, A: L.inv_ex(A), SQUARE),
    "solve_ex": (lambda L, A, B: [*L.solve_ex(A, B), L.solve_ex(A, B[0, 0], left=False).result], SQUARE, (4, 1, 3, 3)),
    "solve_ex, vectors": (lambda L, A, B: L.solve_ex(A, B), SQUARE, (2, 3)),
    "lu_factor_ex": (lambda L, A: L.lu_factor_ex(A), SQUARE),
    "ldl_factor": (lambda L, A: L.ldl_factor(A.detach()), SQUARE),
    "ldl_factor_ex": (lambda L, A: L.ldl_factor_ex((A + A.mH).detach(), hermitian=True), SQUARE),
    "ldl_solve": (lambda L, A, B: L.ldl_solve(*L.ldl_factor(A.detach()), B.detach()), SQUARE, (3, 4)),
    "householder_product": (lambda L, A, tau: L.householder_product(A, tau), (2, 4, 3), (2, 3)),
    "householder_product, few": (lambda L, A, tau: L.householder_product(A, tau), (5, 4), (2,)),
    "tensorinv": (lambda L, A: [L.tensorinv(A), L.tensorinv(A.permute(2, 0, 1), 1)], (4, 1, 4)),
    "tensorsolve": (lambda L, A, B: L.tensorsolve(A, B, (1, 0)), (1, 4, 4, 1), (4, 1)),
}
for left, adjoint in itertools.product([False, True], repeat=2):
    options = {"left": left, "adjoint": adjoint}
    CASES[f"lu_solve, {options}"] = (lambda L, A, B, o=options: L.lu_solve(*L.lu_factor(A), B, **o), SQUARE, (3, 3))
for shape in (TALL, WIDE):
    CASES[f"lu, {shape}"] = (lambda L, A: L.lu(A), shape)
    CASES[f"lu_factor, {shape}"] = (lambda L, A: L.lu_factor(A), shape)
    CASES[f"qr, {shape}"] = (lambda L, A: L.qr(A), shape)
    CASES[f"svd, {shape}"] = (lambda L, A: unsigned(L.svd(A, False)), shape)
    CASES[f"svdvals, {shape}"] = (lambda L, A: L.svdvals(A), shape)
    CASES[f"pinv, {shape}"] = (lambda L, A: L.pinv(A), shape)
for flags in itertools.product([False, True], repeat=3):
    options = dict(zip(("upper", "left", "unitriangular"), flags, strict=True))
    CASES[f"solve_triangular, {flags}"] = (lambda L, A, B, o=options: L.solve_triangular(A, B, **o), SQUARE, (3, 3))
for order in ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf):
    CASES[f"matrix_norm, {order}"] = (lambda L, A, order=order: L.matrix_norm(A, order, (2, 1), True), TALL)
for order in (0, 1, 2, 3.5, -1, math.inf):
    CASES[f"vector_norm, {order}"] = (lambda L, A, order=order: L.vector_norm(A, order, (0, 2)), TALL)


def outcome(library, name, device="cpu", dtype="float64", order=2, resized=tuple):
    function, *shapes = CASES[name]
    arrays = [normal(*resized(shape), seed=seed, dtype=dtype) for seed, shape in enumerate(shapes)]
    leaves = [library.tensor(array, device=device, requires_grad=True) for array in arrays]
    results = function(library.linalg, *leaves)
    results = found = list(results) if isinstance(results, tuple | list) else [results]
    for step in range(1, order + 1):
        results = gradients(library, [each * each for each in results], leaves, create_graph=step < order)
        found = found + results
    return found


def test_every_function_has_a_case():
    assert {name.split(",")[0] for name in CASES} == {*dg._core.NAMESPACES["linalg"], "matmul"}


@pytest.mark.parametrize(("double", "single"), [("float64", "float32"), ("complex128", "complex64")])
@pytest.mark.parametrize("name", CASES)
def test_values_and_two_derivatives_are_pytorchs(torch, name, double, single):
    assert_same(*(outcome(library, name, dtype=double) for library in (dg, torch)), tolerance=1e-7)
    assert_same(*(outcome(library, name, dtype=single, order=1) for library in (dg, torch)), tolerance=2e-3)


@pytest.mark.parametrize("name", [name for name in CASES if "norm" not in name and name != "lstsq"])
@pytest.mark.parametrize("size", [2, 3])
def test_empty_batches_and_matrices_give_what_pytorch_gives(torch, name, size):
    def resized(shape):
        return [0 if each == size else each for each in shape]

    assert_same(outcome(dg, name, order=1, resized=resized), outcome(torch, name, order=1, resized=resized))


ON_A_GPU = ["solve", "inv", "det, one", "slogdet", "cholesky", "qr, (2, 4)", "eigh", "svd, (2, 4, 2)", "lstsq"]
ON_A_GPU += ["lu, (2, 4, 2)", "solve_ex, vectors", "cholesky_ex", "ldl_solve", "householder_product", "eig", "eigvals"]


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("name", ON_A_GPU)
def test_cuda_gives_what_the_cpu_gives(cuda, name, dtype):
    assert_same(outcome(dg, name, "cuda", dtype, order=1), outcome(dg, name, "cpu", dtype, order=1))


def test_cuda_is_not_waited_for_where_no_status_is_read(cuda):
    machine = getattr(pytest.importorskip("cupy"), "machine", None) or pytest.skip("needs the emulator")
    A = leaf(normal(3, 3), "cuda")
    dg.cuda.synchronize()
    before = machine.counts.copy()
    (linalg.det(A) + linalg.solve_triangular(A, A, upper=False).sum()).backward()
    (linalg.inv_ex(A).inverse + linalg.cholesky_ex(A).L + linalg.lu(A).U).sum().backward()
    linalg.ldl_solve(*linalg.ldl_factor(A), A)
    assert not {"waits", "downloads", "uploads"} & set(machine.counts - before)


def test_the_real_cupy_takes_the_options_that_it_is_given():
    cupy = pytest.importorskip("cupy", reason="CuPy is not installed")
    if hasattr(cupy, "machine"):
        pytest.skip("the emulator hides the real CuPy")
    inspect.signature(cupy.linalg.svd).bind(None, full_matrices=False, compute_uv=False)
    inspect.signature(cupy.linalg.qr).bind(None, mode="reduced")


@pytest.mark.parametrize("upper", [False, True])
def test_a_large_triangle_is_solved_in_blocks_that_read_no_other_element(torch, upper):
    def solved(library):
        A, B = (library.tensor(each, requires_grad=True) for each in (normal(131, 131) / 20, normal(2, 131, 2)))
        X = library.linalg.solve_triangular(A, B, upper=upper, unitriangular=True)
        return [X, *gradients(library, [X], [A, B])]

    assert_same(solved(dg), solved(torch))


def leibniz(A):
    size = len(A)
    signs = {order: round(np.linalg.det(np.eye(size)[list(order)])) for order in itertools.permutations(range(size))}
    return sum(sign * math.prod(A[i, j] for i, j in enumerate(order)) for order, sign in signs.items())


def two_derivatives(function, values):
    A = leaf(values)
    first = gradients(dg, [function(A)], [A], create_graph=True)
    return [*gradients(dg, [function(A)], [A]), *first, *gradients(dg, first, [A])]


@pytest.mark.parametrize(
    "values",
    [np.arange(9).reshape(3, 3), np.ones((3, 3)), np.zeros((2, 2)), [[0]], np.eye(4), normal(4, 3) @ normal(3, 4)],
)
def test_det_has_both_derivatives_at_any_rank(values):
    assert_same(two_derivatives(linalg.det, values), two_derivatives(leibniz, values))


def derivatives(function, values, order, device="cpu"):
    """Each is taken along a direction that depends on the matrix, so that the directions are differentiated too."""
    A = leaf(values, device)
    found = [function(A)]
    for step in range(order):
        weights = dg.tensor(normal(*A.shape, seed=step), device=device) + A if step else 1
        found += dg.autograd.grad((found[-1] * weights).sum(), A, create_graph=True)
    return found


DEGENERATE = {
    "identity": np.eye(4),
    "repeated": np.diag([2.0, 2, -2, 1, 1]),
    "generic": normal(5, 5),
    "rank 3": normal(4, 3) @ normal(3, 4),
    "rank 1": np.ones((5, 5)),
    "zero": np.zeros((4, 4)),
    "graded": np.diag([1, 1e-4, 1e-8, 1e-100, 1e-300]),
    "small": np.eye(2),
    "three rows": np.arange(9.0).reshape(3, 3),
    "single": [[0.0]],
}


@pytest.mark.parametrize("name", DEGENERATE)
def test_det_has_derivatives_of_every_order_at_any_rank(name):
    order = 5 if len(DEGENERATE[name]) < 5 else 4
    assert_same(derivatives(linalg.det, DEGENERATE[name], order), derivatives(leibniz, DEGENERATE[name], order))


@pytest.mark.parametrize("rank", [1, 3, 4])
def test_a_complex_determinant_has_three_derivatives_at_any_rank(rank):
    def outcome(function):
        A = leaf(normal(4, rank, dtype="complex128") @ normal(rank, 4, seed=1, dtype="complex128"))
        found = [function(A)]
        for _ in range(3):
            found += gradients(dg, [found[-1] * A], [A], create_graph=True)
        return found

    assert_same(outcome(linalg.det), outcome(leibniz))


@pytest.mark.parametrize(
    ("function", "shape", "dtype"),
    [
        (lambda A: linalg.eigh(A + A.mH), (3, 3), "complex128"),
        (lambda A: linalg.svd(A, False), (3, 2), "complex128"),
        (lambda A: linalg.svd(A, False), (2, 3), "complex128"),
        (linalg.eig, (3, 3), "complex128"),
        (linalg.eig, (4, 4), "float64"),
    ],
)
def test_a_loss_that_depends_on_the_phases_of_vectors_has_its_derivatives(function, shape, dtype):
    def of_pairs(pairs):
        results = function(dg.view_as_complex(pairs) if dtype == "complex128" else pairs[..., 0])
        return tuple(dg.view_as_real(each.contiguous()) if each.is_complex() else each for each in results)

    pairs = leaf(normal(*shape, 2))
    assert dg.autograd.gradcheck(of_pairs, [pairs]) and dg.autograd.gradgradcheck(of_pairs, [pairs])


def test_det_has_a_third_derivative_for_each_matrix_of_a_batch(device):
    batch = np.stack([DEGENERATE[name] for name in ("identity", "rank 3", "zero")])
    expected = derivatives(lambda A: dg.stack([leibniz(each) for each in A]), batch, 3)
    assert_same(derivatives(linalg.det, batch, 3, device), expected)


@pytest.mark.parametrize(("dtype", "scale"), [("float32", 1e12), ("float64", 1e-90), ("complex128", 1e90)])
def test_cofactors_are_in_range_though_the_determinant_is_not(dtype, scale):
    A = dg.tensor(normal(4, 4, dtype=dtype), requires_grad=True)
    scaled, plain = (dg.autograd.grad(linalg.det(x), x, A.new_ones(()))[0] for x in (A * scale, A))
    assert_same([scaled / scale**3], [plain])


def test_cofactors_survive_an_overflow_on_the_way():
    for values in ([1e-40, 1e12], [1e20, 1e20, 1e-20, 1e-20]):
        A = dg.tensor(values).diag().requires_grad_()
        exact = host(A).diagonal().astype("float64")
        for create_graph in (False, True):
            (gradient,) = dg.autograd.grad(linalg.det(A), A, create_graph=create_graph)
            np.testing.assert_allclose(host(gradient).diagonal(), exact.prod() / exact, rtol=1e-4)


@pytest.mark.parametrize("values", [np.eye(3), np.eye(4, 2), np.eye(2, 3)[::-1].copy(), normal(3, 2)])
def test_the_nuclear_norm_is_smooth_at_equal_singular_values(values):
    def by_iteration(A):
        Q = A / 4
        for _ in range(20):
            Q = 1.5 * Q - 0.5 * Q @ Q.mT @ Q
        return (Q * A).sum()

    assert_same(derivatives(lambda A: linalg.matrix_norm(A, "nuc"), values, 3), derivatives(by_iteration, values, 3))


@pytest.mark.parametrize(
    "top", [lambda A: linalg.eigvalsh(A + A.mT)[-1], lambda A: linalg.svdvals(A)[0], lambda A: linalg.norm(A, 2)]
)
def test_the_largest_value_has_a_second_derivative_though_the_others_are_equal(top):
    tied, apart = (derivatives(top, np.diag([3, 1, 1 + gap]), 2) for gap in (0, 1e-9))
    assert_same(tied, apart, tolerance=1e-7)


ROUTINES = {
    **{name: getattr(linalg, name) for name in ("det", "slogdet", "inv", "qr", "eigh", "eigvalsh", "matrix_exp")},
    **{name: getattr(linalg, name) for name in ("cholesky", "svd", "svdvals", "pinv", "matrix_rank", "cond")},
    **{name: getattr(linalg, name) for name in ("eig", "eigvals")},
    "logdet": dg.logdet,
    "solve": lambda A: linalg.solve(A, A.new_ones(4)),
    "solve_triangular": lambda A: linalg.solve_triangular(A, A.new_ones(4, 1), upper=False),
    "lstsq": lambda A: linalg.lstsq(A, A.new_ones(4)).solution,
    "spectral norm": lambda A: linalg.matrix_norm(A, 2),
    "nuclear norm": lambda A: linalg.matrix_norm(A, "nuc"),
    "cond by sums": lambda A: linalg.cond(A, 1),
}
BY_SVD = {"svd", "svdvals", "pinv", "cond", "spectral norm", "nuclear norm"}


@pytest.mark.parametrize("bad", [math.nan, -math.inf])
@pytest.mark.parametrize("name", ROUTINES)
def test_a_matrix_that_is_not_finite_spoils_what_depends_on_it_and_spares_its_batch(name, bad, device):
    def results(A):
        found = ROUTINES[name](dg.tensor(A, device=device))
        return [host(each) for each in (found if isinstance(found, tuple) else [found])]

    batch = np.ones((2, 4, 4)) + np.eye(4)
    batch[1, 2, 0] = bad
    if name in ("cholesky", "eig", "eigvals", "matrix_rank", "lstsq") or (name in BY_SVD and math.isnan(bad)):
        with pytest.raises(linalg.LinAlgError, match="not finite"):
            results(batch)
        return
    found = results(batch)
    if device != "cpu" or name not in ("inv", "solve", "solve_triangular", "qr"):
        assert not np.isfinite(found[-1][1]).any()
    elif math.isinf(bad) and name in ("inv", "solve"):
        np.testing.assert_allclose(found[-1][1], results(np.nan_to_num(batch[1], neginf=-1e30))[-1], atol=1e-12)
    else:
        assert not np.isfinite(found[-1][1, -1, ...].flat[-1])
    for each, alone in zip(found, results(batch[0]), strict=True):
        np.testing.assert_allclose(each[0], alone)


def test_an_infinity_gives_the_limit_or_nan(device):
    inf, nan = math.inf, math.nan
    A = dg.tensor([[[inf, 1], [1, 2]], [[1, inf], [1, 1]], [[inf, 1], [1, 0]], [[nan, 1], [1, 1]]], device=device)
    np.testing.assert_array_equal(host(linalg.det(A)), [inf, -inf, nan, nan])
    np.testing.assert_array_equal(host(dg.stack(linalg.slogdet(A))), [[1, -1, nan, nan], [inf, inf, nan, nan]])
    assert linalg.inv(A[0]).tolist() == [[0, 0], [0, 0.5]]


@pytest.mark.parametrize("function", [linalg.cholesky, linalg.eigvalsh, lambda A: linalg.pinv(A, hermitian=True)])
def test_a_nan_in_the_triangle_that_is_not_read_does_no_harm(function, device):
    spoilt, whole = (dg.tensor([[2, corner], [1, 2]], device=device) for corner in (math.nan, 1.0))
    assert function(spoilt).tolist() == function(whole).tolist()


def test_a_huge_element_does_not_round_the_rest_of_an_exponential_away():
    A = leaf([np.diag([-1e30, 1, -50]), np.diag([0.1, 0, 0])])
    np.testing.assert_allclose(host(linalg.matrix_exp(A)), np.exp(host(A)) * np.eye(3), rtol=1e-12)


def test_the_exponential_of_a_negative_infinity_is_never_infinite(device):
    assert linalg.matrix_exp(dg.tensor([[[-math.inf]], [[0]]], device=device)).tolist() == [[[0]], [[1]]]
    assert linalg.matrix_exp(dg.tensor([[-math.inf, 1], [1, 1]], device=device)).isnan().all()


def test_the_exponential_takes_the_half_types():
    A = dg.tensor(normal(3, 3)).bfloat16()
    assert dg.equal(linalg.matrix_exp(A), linalg.matrix_exp(A.double()).bfloat16())


def test_a_singular_matrix_has_an_infinite_condition_number(device):
    assert linalg.cond(dg.tensor([[[1.0, 1], [1, 1]], [[2, 0], [0, 1]]], device=device), 1).tolist() == [math.inf, 2]


def test_a_hermitian_pseudo_inverse_has_pytorchs_gradient(torch):
    def gradient(library):
        A = library.tensor(normal(3, 3) + normal(3, 3).T, requires_grad=True)
        return gradients(library, [library.linalg.pinv(A, hermitian=True)], [A])

    assert_same(gradient(dg), gradient(torch))


def test_the_full_rank_driver_keeps_a_small_column(device):
    A = dg.tensor(normal(1000, 2) * [1, 1e-5], dtype="float32", device=device)
    found = linalg.lstsq(A, A[:, 1] * 3, driver="gels" if device == "cpu" else None).solution
    np.testing.assert_allclose(host(found), [0, 3], atol=1e-4)


def test_a_singular_or_nan_matrix_does_not_spoil_the_rest_of_its_batch():
    A = leaf([np.eye(2) * 2, np.ones((2, 2)), np.full((2, 2), np.nan)])
    for function, slope in ((linalg.det, 2), (lambda A: linalg.slogdet(A).logabsdet, 0.5)):
        (gradient,) = dg.autograd.grad(function(A)[0], A)
        np.testing.assert_allclose(host(gradient), [np.eye(2) * slope, np.zeros((2, 2)), np.zeros((2, 2))])


@pytest.mark.parametrize("columns", [lambda A: linalg.qr(A, "complete").Q, lambda A: linalg.svd(A).U])
def test_the_completing_columns_have_the_derivatives_of_the_space_that_they_span(columns):
    def by_columns(A):
        return columns(A)[:, 2:] @ columns(A)[:, 2:].mT

    def by_inverse(A):
        return dg.eye(4, dtype="float64") - A @ linalg.inv(A.mT @ A) @ A.mT

    assert_same(two_derivatives(by_columns, normal(4, 2)), two_derivatives(by_inverse, normal(4, 2)))


@pytest.mark.parametrize("top", [lambda A: linalg.eigh(A).eigenvectors[:, -1], lambda A: linalg.svd(A).U[:, 0]])
def test_equal_values_do_no_harm_if_their_vectors_are_unused(top):
    tied, apart = leaf(np.diag([3.0, 0, 0])), leaf(np.diag([3, 1e-12, 2e-12]))
    assert_same(*(gradients(dg, [(top(A) + top(A)[0]) ** 2], [A]) for A in (tied, apart)))


def test_a_second_derivative_at_equal_eigenvalues_is_nan_and_not_a_wrong_number():
    assert two_derivatives(lambda A: linalg.eigh(A).eigenvalues.square(), np.zeros((2, 2)))[-1].isnan().any()


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("rank", [7, 12])
def test_lstsq_of_many_columns_is_the_pseudo_inverses_at_any_rank(rank, dtype):
    def outcome(solver):
        leaves = [leaf(normal(*shape, dtype=dtype)) for shape in ((2, 30, rank), (rank, 12), (2, 30, 3))]
        X = solver(leaves[0] @ leaves[1], leaves[2])
        return [X, *gradients(dg, [X], leaves)]

    assert_same(outcome(lambda A, B: linalg.lstsq(A, B).solution), outcome(lambda A, B: linalg.pinv(A) @ B), 1e-7)


def test_lstsq_fits_an_ill_conditioned_float32_system():
    A = dg.tensor(np.vander(np.linspace(0, 1, 30), 7), dtype="float32")
    b = A @ dg.arange(7.0)
    assert (A @ linalg.lstsq(A, b).solution - b).abs().max() < 1e-5


def test_results_have_names_and_can_go_to_out():
    A, out = dg.tensor(normal(3, 2)), [dg.empty(0, dtype="float64") for _ in range(3)]
    result = linalg.svd(A, False, out=out)
    assert all(found is target for found, target in zip(attrgetter("U", "S", "Vh")(result), out, strict=True))
    assert dg.allclose(result.U * result.S @ result.Vh, A) and linalg.qr(A, "r").Q.shape == (0,)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (linalg.inv, "inv: a matrix is singular"),
        (lambda A: linalg.solve(A, A[0]), "solve: a matrix is singular"),
        (lambda A: linalg.solve_triangular(A - 1, A, upper=True), "solve_triangular: a matrix is singular"),
        (linalg.cholesky, "cholesky: a matrix is not positive definite"),
    ],
)
def test_a_failure_is_a_linalg_error(call, message, device):
    with pytest.raises(linalg.LinAlgError, match=message):
        call(dg.ones(2, 2, dtype="float64", device=device)).cpu()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda A: linalg.det(A[:1]), RuntimeError, r"det: expected a square matrix .* \(1, 3\)"),
        (lambda A: linalg.svd(A[0]), RuntimeError, r"svd: expected a matrix .* \(3,\)"),
        (
            lambda A: linalg.inv(A.half()),
            RuntimeError,
            "inv: expected float32, float64 or a complex dtype, got float16",
        ),
        (lambda A: linalg.solve(A, None), TypeError, "solve: expected a tensor"),
        (lambda A: linalg.solve(A, A[:2]), RuntimeError, r"solve: shapes \(3, 3\) and \(2, 3\)"),
        (lambda A: linalg.lstsq(A, A.double()), RuntimeError, "lstsq: the dtypes"),
        (lambda A: linalg.lstsq(A, A, driver="qr"), RuntimeError, "lstsq: driver"),
        (lambda A: linalg.qr(A, "raw"), RuntimeError, "qr: mode .* 'raw'"),
        (lambda A: linalg.eigh(A, "X"), RuntimeError, "eigh: UPLO .* 'X'"),
        (lambda A: linalg.svdvals(A * math.nan), linalg.LinAlgError, "svdvals: a matrix is not finite"),
        (lambda A: linalg.matrix_norm(A, 3), RuntimeError, "matrix_norm: ord .* 3"),
        (lambda A: linalg.norm(A[None], 1), RuntimeError, "norm: ord=1"),
        (lambda A: linalg.vector_norm(A[:0], -1), RuntimeError, "vector_norm: ord=-1 needs elements"),
    ],
)
def test_bad_arguments_are_refused(call, error, message):
    with pytest.raises(error, match=message):
        call(dg.eye(3))
