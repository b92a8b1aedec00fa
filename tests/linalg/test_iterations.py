"""The routines that find a part of a spectrum, against the whole of it."""

import math

import numpy as np
import pytest
from ops.samples import assert_same, gradients

import dyngraph as dg
from dyngraph import linalg

DTYPES = ["float64", "complex128"]


def normal(*shape, dtype="float64", device="cpu"):
    real, imag = np.random.RandomState(sum(shape)).standard_normal((2, *shape))
    return dg.tensor((real + 1j * imag if "complex" in dtype else real).astype(dtype), device=device)


def with_two_derivatives(results, leaves):
    first = gradients(dg, results, leaves, create_graph=True)
    return [*results, *first, *gradients(dg, first, leaves)]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(9, 5), (2, 5, 9)])
@pytest.mark.parametrize("name", ["svd", "svd with M", "pca"])
def test_a_sketch_of_the_full_rank_is_exact(name, shape, dtype):
    left, M = normal(*shape[:-1], 3, dtype=dtype).requires_grad_(), normal(shape[-1], dtype=dtype)
    A = left @ normal(3, shape[-1], dtype=dtype)
    if name == "pca":
        (U, S, V), A = dg.pca_lowrank(A, 3), A - A.mean(-2, True)
    else:
        U, S, V = dg.svd_lowrank(A, 3) if name == "svd" else dg.svd_lowrank(A + M, 3, M=M)
    found, expected = [U * S.unsqueeze(-2) @ V.mH, S], [A, linalg.svdvals(A)[..., :3]]
    assert_same(*(each + gradients(dg, each, [left], create_graph=True) for each in (found, expected)), tolerance=1e-8)


def test_a_sketch_finds_the_largest_values_of_a_falling_spectrum(device):
    values = 0.5 ** dg.arange(20, dtype="float64", device=device)
    A = linalg.qr(normal(30, 20, device=device)).Q * values
    assert_same([dg.svd_lowrank(A)[1][:3]], [values[:3]], tolerance=1e-6)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("largest", [True, False])
def test_lobpcg_gives_the_end_of_the_spectrum_and_two_derivatives(largest, dtype):
    def outcome(function):
        A = normal(2, 12, 12, dtype=dtype).requires_grad_()
        values, X = function(A + A.mH)
        return with_two_derivatives([values, X.abs().square()], [A])

    def by_eigh(A):
        return [(each.flip(-1) if largest else each)[..., :2] for each in linalg.eigh(A)]

    assert_same(outcome(lambda A: dg.lobpcg(A, 2, n=3, tol=1e-13, largest=largest)), outcome(by_eigh), tolerance=1e-7)


def test_lobpcg_solves_a_generalized_problem_in_fewer_steps_with_a_preconditioner():
    A, B = dg.arange(1.0, 41).double().square().diag(), normal(40, 80) @ normal(40, 80).T
    steps = []
    for iK in None, A.inverse():
        seen = []
        values, X = dg.lobpcg(A, B=B, X=normal(40, 2), iK=iK, largest=False, tracker=seen.append)
        steps.append(len(seen))
        root = linalg.cholesky(B).inverse()
        assert_same([values, X.T @ B @ X], [linalg.eigvalsh(root @ A @ root.T)[:2], dg.eye(2).double()], tolerance=1e-7)
    assert steps[1] < steps[0] / 2


def test_lobpcg_stops_when_it_is_told_to(device):
    def tracker(state):
        steps.append(state.ivars["istep"])
        state.bvars["force_stop"] = len(steps) == 2

    A, steps = dg.arange(30.0, device=device).diag(), []
    dg.lobpcg(A, tracker=tracker)
    dg.lobpcg(A, niter=3, tracker=tracker)
    assert steps == [1, 2, 1, 2, 3]


@pytest.mark.parametrize("scale", [0, 1])
def test_lobpcg_ends_at_once_if_every_vector_will_do(scale):
    assert_same([dg.lobpcg(dg.eye(6) * scale, 2, niter=-1)[0]], [dg.ones(2) * scale])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda A: dg.lobpcg(A, 3), ValueError, "lobpcg: .* k=3"),
        (lambda A: dg.lobpcg(A, method="power"), ValueError, "lobpcg: method"),
        (lambda A: dg.lobpcg(A, X=A[1:, :1]), RuntimeError, r"lobpcg: X of shape \(5, 1\)"),
        (lambda A: dg.lobpcg(A * math.nan, niter=-1), linalg.LinAlgError, "lobpcg: .* not finite"),
        (lambda A: dg.lobpcg(A.requires_grad_(), B=A), ValueError, "lobpcg: there is no gradient"),
        (lambda A: dg.pca_lowrank(A, 7), ValueError, "pca_lowrank: .* q=7"),
        (lambda A: dg.svd_lowrank(A, niter=-1), ValueError, "svd_lowrank: .* niter=-1"),
    ],
)
def test_bad_arguments_are_refused(call, error, message):
    with pytest.raises(error, match=message):
        call(dg.eye(6))
