"""Masked means, against PyTorch."""

import math

import numpy as np
import pytest

import dyngraph as dg

torch = pytest.importorskip("torch")

VALUES, DIRECTION = np.random.default_rng(0).normal(size=(2, 3, 4))
# The second row and the last column have no element.
MASK = np.array([[1, 0, 1, 0], [0, 0, 0, 0], [1, 1, 0, 0]], bool)


def mean_with_derivatives(library, dim, keepdim, mask):
    def mean(x):
        return library.masked.mean(x, dim, keepdim=keepdim, mask=picked)

    x, picked = library.tensor(VALUES, requires_grad=True), library.tensor(mask)
    value = mean(x)
    (gradient,) = library.autograd.grad(value, x, library.full_like(value, 3))
    _, tangent = library.func.jvp(mean, (x.detach(),), (library.tensor(DIRECTION),))
    return value.detach().numpy(), gradient.numpy(), tangent.numpy()


@pytest.mark.parametrize("mask", [MASK, MASK[0], MASK[1]], ids=["whole", "broadcast", "empty"])
@pytest.mark.parametrize(("dim", "keepdim"), [(0, False), (1, False), (-1, True), ((0, 1), True), (None, False)])
def test_a_mean_has_pytorchs_value_gradient_and_tangent(dim, keepdim, mask):
    found, expected = (mean_with_derivatives(library, dim, keepdim, mask) for library in (dg, torch))
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-14, strict=True)


def test_a_mean_of_no_elements_has_a_nan_tangent_and_sends_back_zeros():
    value, gradient, tangent = mean_with_derivatives(dg, 1, False, MASK)
    assert np.isnan(value).tolist() == np.isnan(tangent).tolist() == [False, True, False]
    assert gradient.tolist() == (1.5 * MASK).tolist()


def test_neither_left_out_nans_nor_empty_rows_reach_the_derivatives_of_other_rows():
    def loss(x):
        return dg.masked.mean(x, 1, mask=dg.tensor(MASK))[::2].square().sum()

    hessian = dg.func.hessian(loss)(dg.tensor(np.where(MASK, VALUES, math.nan)))
    assert hessian.tolist() == np.einsum("ij,ik,kl->ijkl", MASK / 2, np.eye(3), MASK).tolist()


def test_a_mean_of_halves_does_not_overflow_with_their_sum():
    found = dg.masked.mean(dg.full((4,), 60000.0, dtype=dg.float16), mask=dg.tensor(MASK[0]))
    assert (found.item(), found.dtype) == (60000, dg.float16)
