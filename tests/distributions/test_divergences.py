"""Every pair of classes that PyTorch has a divergence for."""

import math

import numpy as np
import pytest

import dyngraph as dg
from dyngraph import distributions as D

# From two parameters between 0 and 1.
FAMILIES = {
    "Bernoulli": lambda D, a, b: D.Bernoulli(a),
    "Beta": lambda D, a, b: D.Beta(3 * a, 3 * b),
    "Binomial": lambda D, a, b: D.Binomial(5, a),
    "ContinuousBernoulli": lambda D, a, b: D.ContinuousBernoulli(a),
    "Exponential": lambda D, a, b: D.Exponential(2 * a),
    "Gamma": lambda D, a, b: D.Gamma(3 * a, b),
    "Gumbel": lambda D, a, b: D.Gumbel(a, b + 1),
    "Laplace": lambda D, a, b: D.Laplace(a, b),
    "Normal": lambda D, a, b: D.Normal(a, b),
    "Pareto": lambda D, a, b: D.Pareto(a / 2, 6 * b),
    "Poisson": lambda D, a, b: D.Poisson(a),
    "Uniform": lambda D, a, b: D.Uniform(a - 0.3, a + b),
    "MultivariateNormal": lambda D, a, b: D.MultivariateNormal(a, (b[..., None] * b[..., None, :]) + a.diag_embed()),
    "LowRankMultivariateNormal": lambda D, a, b: D.LowRankMultivariateNormal(b, a[..., None], b),
}
PARAMETERS = np.random.default_rng(0).uniform(0.1, 0.9, (4, 2, 12))


@pytest.mark.parametrize("first", FAMILIES)
def test_divergences_and_their_gradients_are_those_of_pytorch(first, device):
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")

    def results(lib, second, device):
        D, x = lib.distributions, lib.tensor(PARAMETERS, device=device, requires_grad=True)
        value = D.kl_divergence(FAMILIES[first](D, x[0], x[1]), FAMILIES[second](D, x[2], x[3]))
        if value.isfinite().any():
            value[value.isfinite()].sum().backward()
        return value.detach().cpu().numpy(), (x.detach() * 0 if x.grad is None else x.grad).cpu().numpy()

    for second in FAMILIES:
        try:
            value, gradient = results(torch, second, "cpu")
        except NotImplementedError:
            with pytest.raises(NotImplementedError):
                results(dg, second, device)
            continue
        found, found_gradient = results(dg, second, device)
        np.testing.assert_allclose(found, value, rtol=1e-6, atol=1e-7, err_msg=second, strict=True)
        # PyTorch has NaN in some places where the divergence is infinite.
        known = np.isfinite(gradient)
        np.testing.assert_allclose(found_gradient[known], gradient[known], rtol=1e-6, atol=1e-6, err_msg=second)


def test_every_pair_that_pytorch_registers_has_a_rule():
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")
    ours, theirs = ({(p.__name__, q.__name__) for p, q in lib.distributions.kl._KL_REGISTRY} for lib in (dg, torch))
    assert theirs <= ours


def test_supports_that_share_an_end_give_a_finite_divergence():
    flat = D.Uniform(0.0, 1.0)
    for other in (D.ContinuousBernoulli(0.5), D.Beta(1.0, 1.0)):
        assert abs(D.kl_divergence(flat, other)) + abs(D.kl_divergence(other, flat)) < 1e-6
    assert D.kl_divergence(flat, D.Gamma(2.0, 1.0)).item() == pytest.approx(1.5)
    assert D.kl_divergence(flat, D.Beta(2.0, 2.0)).item() == pytest.approx(2 - math.log(6))


def test_binomials_of_different_counts():
    assert D.kl_divergence(D.Binomial(3, 0.5), D.Binomial(2, 0.5)) == math.inf
    with pytest.raises(NotImplementedError, match="more trials"):
        D.kl_divergence(D.Binomial(2, 0.5), D.Binomial(3, 0.5))


@pytest.mark.parametrize(
    "name", ["Bernoulli", "Beta", "ContinuousBernoulli", "Exponential", "Gamma", "Normal", "Poisson"]
)
def test_natural_parameters_give_the_same_results_and_gradients_as_closed_forms(name):
    x = dg.tensor(PARAMETERS, requires_grad=True)
    p, q = FAMILIES[name](D, x[0], x[1]), FAMILIES[name](D, x[2, 0], x[3, 0])
    pairs = [(D.kl._KL_REGISTRY[D.ExponentialFamily, D.ExponentialFamily](p, q), D.kl_divergence(p, q))]
    if name not in ("Beta", "Poisson"):
        pairs.append((D.ExponentialFamily.entropy(p), p.entropy()))
    for pair in pairs:
        assert dg.allclose(*pair)
        assert dg.allclose(*(dg.autograd.grad(each.sum(), x, retain_graph=True)[0] for each in pair))


def test_two_rules_that_fit_equally_well_are_reported():
    class Special(D.Normal):
        pass

    D.register_kl(Special, D.Normal)(lambda p, q: 1)
    D.register_kl(D.Normal, Special)(lambda p, q: 2)
    with pytest.warns(RuntimeWarning, match=r"register_kl\(Special, Special\)"):
        assert D.kl_divergence(Special(0, 1), Special(0, 1)) == 1
