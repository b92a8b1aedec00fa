"""The native factorizations, at sizes on both sides of each of their blocks."""

import hashlib
import os
import subprocess
import sys

import numpy as np
import pytest
from ops.samples import host

import dyngraph as dg
from dyngraph import linalg

DTYPES = ["float32", "float64", "complex64", "complex128"]
SHAPES = [(1, 1), (3, 5), (12, 12), (13, 2), (2, 37), (25, 25), (49, 49), (130, 61), (61, 130), (20, 70), (301, 301)]


def normal(*shape, dtype="float64"):
    real, imag = np.random.RandomState(0).standard_normal((2, *shape))
    return dg.tensor(real + 1j * imag if "complex" in dtype else real, dtype=dtype)


def assert_rebuilt(found, A, terms):
    assert (found - A).abs().max() <= 4 * terms * dg.finfo(A.real.dtype).eps * A.abs().max()


def definite(n, dtype):
    root = normal(n, n, dtype=dtype)
    return root @ root.mH / n + dg.eye(n)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", SHAPES)
def test_the_factors_multiply_back(shape, dtype):
    A, size = normal(2, *shape, dtype=dtype), max(shape)
    P, L, U = linalg.lu(A)
    assert_rebuilt(P @ L @ U, A, size)
    assert L.abs().max() <= (1.5 if A.is_complex() else 1)
    for mode in ("reduced", "complete"):
        Q, R = linalg.qr(A, mode)
        assert_rebuilt(Q @ R, A, size)
        assert_rebuilt(Q.mH @ Q, dg.eye(Q.size(-1), dtype=dtype), size)
    S = definite(size, dtype)
    L = linalg.cholesky(S.tril() + dg.full((size, size), np.nan).triu(1))
    assert_rebuilt(L @ L.mH, S, size)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [*SHAPES, (301, 3)])
def test_the_solutions_multiply_back(shape, dtype):
    size = shape[0]
    B, A = normal(*shape, dtype=dtype), definite(size, dtype).roll(size // 2, 0)
    assert_rebuilt(A @ linalg.solve(A, B), B, size)
    assert_rebuilt(A.mH @ linalg.lu_solve(*linalg.lu_factor(A), B, adjoint=True), B, size)
    assert_rebuilt(A @ linalg.inv(A), dg.eye(size, dtype=dtype), size)
    for T in (definite(size, dtype), definite(size, dtype).mT):
        assert_rebuilt(T.triu() @ linalg.solve_triangular(T, B, upper=True), B, size)
        assert_rebuilt(T.tril() @ linalg.solve_triangular(T, B.mT.contiguous().mT, upper=False), B, size)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("shape", [(5, 3), (70, 60)])
def test_the_reflections_are_lapacks(shape, dtype):
    A = normal(*shape, dtype=dtype)
    (transposed, tau), found = np.linalg.qr(host(A), "raw"), A.geqrf()
    np.testing.assert_allclose(host(found.a), transposed.T, atol=1e-12)
    np.testing.assert_allclose(host(found.tau), tau, atol=1e-12)


@pytest.mark.parametrize(("dtype", "scale"), [("float32", 1e30), ("complex64", 1e-30), ("float64", 1e-300)])
def test_no_square_or_product_on_the_way_leaves_the_range(dtype, scale):
    A = normal(9, 9, dtype=dtype)
    assert_rebuilt(linalg.qr(A * scale).R / scale, linalg.qr(A).R, 9)
    assert linalg.slogdet(A * scale)[1].item() == pytest.approx(linalg.slogdet(A)[1].item() + 9 * np.log(scale))
    graded = dg.tensor([scale] * 12 + [1 / scale] * 12, dtype=dtype).diag()
    assert linalg.det(graded).item() == pytest.approx(1, rel=1e-5)


def test_a_failure_names_its_matrix_and_step():
    A = dg.eye(30).repeat(5, 1, 1)
    A[3, 17, 17] = 0
    with pytest.raises(linalg.LinAlgError, match=r"batch element 3.*minor of order 18"):
        linalg.cholesky(A)
    with pytest.raises(linalg.LinAlgError, match=r"inv: .*batch element 3.*pivot 18 is zero"):
        linalg.inv(A)


@pytest.mark.parametrize("in_dims", [(0, 0), (0, None), (None, 0)])
def test_vmap_gives_each_example_its_own_result(in_dims):
    def function(A, B):
        results = [linalg.solve(A, B), B.cholesky_solve(linalg.cholesky(A @ A.mT)), *linalg.lu(A), *linalg.qr(B)]
        return *results, *linalg.slogdet(A), linalg.cross(A[..., :2], B[None], dim=1), linalg.inv_ex(A).info

    pair = normal(4, 2, 3, 3), normal(4, 3, 2)
    found = dg.vmap(function, in_dims)(
        *(each[0] if dim is None else each for each, dim in zip(pair, in_dims, strict=True))
    )
    expected = function(*(each[0 if dim is None else 3] for each, dim in zip(pair, in_dims, strict=True)))
    assert all(dg.equal(stack[3], alone) for stack, alone in zip(found, expected, strict=True))
    with pytest.raises(linalg.LinAlgError, match="singular"):
        dg.vmap(linalg.inv)(pair[0] * dg.arange(4).view(4, 1, 1, 1))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("size", [1, 3, 12])
def test_a_small_matrix_has_the_same_bits_in_a_batch_and_alone(size, dtype):
    def results(A, B):
        found = [*linalg.lu_factor_ex(A), *linalg.cholesky_ex(A @ A.mT), *linalg.solve_ex(A, B), *linalg.inv_ex(A)]
        found += [linalg.solve_triangular(A, B, upper=upper, unitriangular=True) for upper in (False, True)]
        return [*found, linalg.solve_ex(A, B.mT, left=False).result, A @ B]

    A, B = normal(19, size, size, dtype=dtype), normal(size, 2, dtype=dtype)
    A[5, :, 0], A[18, -1, 0] = 0, np.nan
    for together, *alone in zip(results(A, B), *(results(each, B) for each in A), strict=True):
        np.testing.assert_array_equal(host(together), host(dg.stack(alone)))


def fingerprint():
    digest = hashlib.sha256()
    for dtype in DTYPES:
        for shape in [(400, 3, 3), (3, 29, 29), (110, 110) if "complex" in dtype else (260, 260)]:
            A = normal(*shape, dtype=dtype).requires_grad_()
            L = linalg.cholesky(A @ A.mH + dg.eye(shape[-1]))
            results = [L, *linalg.qr(A), linalg.lu_factor(A).LU, linalg.solve(A, L), *linalg.slogdet(A), linalg.inv(A)]
            results += [A.cholesky_solve(L), linalg.cross(A[..., :3], L[..., :3]), linalg.det(A[..., :9, :9])]
            results += dg.autograd.grad(sum(each.real.sum() for each in results), A)
            results.append(linalg.ldl_solve(*linalg.ldl_factor(A.detach(), hermitian=True), L.detach()))
            for each in results:
                digest.update(host(each).tobytes())
    for dtype in ("bfloat16", "float16"):
        A = normal(301, 301).to(dtype)
        for each in (A @ A, A.T @ A.T, A[:3] @ A.T, A[:40] @ A.T):
            digest.update(host(each.float()).tobytes())
    return digest.hexdigest()


@pytest.mark.slow
def test_every_thread_count_and_instruction_set_gives_the_same_bits():
    def run(isa, threads):
        settings = {"DYNGRAPH_ISA": isa, "OMP_NUM_THREADS": str(threads), "PYTHONPATH": os.pathsep.join(sys.path)}
        return subprocess.check_output([sys.executable, __file__], env=os.environ | settings, text=True).strip()

    isas = dg._core.AVAILABLE_ISAS
    assert {run(isa, 2 + place) for place, isa in enumerate(isas)} | {run(isas[-1], 1)} == {fingerprint()}


if __name__ == "__main__":
    print(fingerprint())
