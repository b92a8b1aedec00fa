"""Tails, extreme parameters, and what PyTorch cannot vouch for, against SciPy and mpmath."""

import math

import numpy as np
import pytest

import dyngraph as dg
from dyngraph import distributions as D

stats = pytest.importorskip("scipy.stats")


def wide(value):
    return dg.tensor(value, dtype=dg.float64)


CASES = {
    "generalized pareto": (lambda c: D.GeneralizedPareto(0, 1, c), stats.genpareto, [-0.5, 0, 1e-12, 1e-3, 3]),
    "weibull": (lambda k: D.Weibull(1, k), stats.weibull_min, [0.1, 1, 200]),
    "inverse gamma": (lambda a: D.InverseGamma(a, 1), stats.invgamma, [0.1, 3, 1e4]),
    "gamma": (lambda a: D.Gamma(a, 1), stats.gamma, [0.1, 3, 1e4]),
    "half cauchy": (D.HalfCauchy, lambda s: stats.halfcauchy(scale=s), [1e-3, 5]),
    "kumaraswamy": (lambda a: D.Kumaraswamy(a, 1), lambda a: stats.beta(a, 1), [0.1, 3, 50]),
    "continuous bernoulli": (
        lambda b: D.ContinuousBernoulli(logits=-b),
        lambda b: stats.truncexpon(b, scale=1 / b),
        [1e-3, 0.03, 5, 500],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_tails_and_draws_are_those_of_scipy(name):
    make, oracle, parameters = CASES[name]
    dg.manual_seed(0)
    for parameter in parameters:
        p, exact = make(wide(parameter)), oracle(parameter)
        x = exact.ppf([1e-8, 1e-3, 0.5, 1 - 1e-6])
        np.testing.assert_allclose(p.log_prob(wide(x)).numpy(), exact.logpdf(x), rtol=1e-8, atol=1e-9)
        np.testing.assert_allclose(p.cdf(wide(x)).numpy(), exact.cdf(x), rtol=1e-7)
        np.testing.assert_allclose(p.entropy().item(), exact.entropy(), rtol=1e-6, atol=1e-9)
        assert stats.kstest(p.sample((1000,)).numpy(), exact.cdf).pvalue > 1e-3


@pytest.mark.parametrize("kappa", [1e-8, 0.5, 30.0, 1e7])
def test_von_mises_at_any_concentration(kappa):
    dg.manual_seed(0)
    p, exact = D.VonMises(0, wide(kappa)), stats.vonmises(kappa)
    draws = p.sample((2000,))
    assert stats.kstest(draws.numpy(), exact.cdf).pvalue > 1e-3
    np.testing.assert_allclose(p.log_prob(draws).numpy(), exact.logpdf(draws.numpy()), atol=1e-9)


@pytest.mark.parametrize("eta", [0.3, 1.0, 20.0])
def test_every_lkj_correlation_has_its_beta_distribution(eta):
    dg.manual_seed(0)
    p = D.LKJCholesky(4, eta)
    lower = p.sample((2000,))
    assert p.log_prob(lower).isfinite().all()
    correlations = D.utils.tril_matrix_to_vec(lower @ lower.mT, -1).numpy()
    assert stats.kstest(correlations, stats.beta(eta + 1, eta + 1, -1, 2).cdf).pvalue.min() > 1e-3


def test_gradients_are_right_where_the_plain_formula_is_zero_over_zero():
    zero, x = wide([0.0, 0.019, -0.021]).requires_grad_(), wide(0.3)
    for make in (lambda t: D.ContinuousBernoulli(logits=t), lambda t: D.GeneralizedPareto(0, 1, t)):

        def everything(t, make=make):
            p = make(t)
            return p.log_prob(x) + p.cdf(x) + p.icdf(x) + p.mean + p.variance + p.entropy()

        assert dg.autograd.gradcheck(everything, (zero,))


def test_closed_forms_that_pytorch_lacks_or_has_wrong():
    assert D.Kumaraswamy(2.0, 3.0).mode.item() == pytest.approx(math.sqrt(1 / 5))
    assert D.Weibull(1.0, 0.5).mode == 0 and D.GeneralizedPareto(0.0, 1.0, -2.0).mode == 0.5
    shares = [0.2, 0.0, 0.3, 0.5]
    assert D.Multinomial(40, wide(shares)).entropy().item() == pytest.approx(stats.multinomial(40, shares).entropy())
    assert D.GeneralizedPareto(0.0, 1.0, dg.tensor([-0.5, 0, 1])).icdf(dg.tensor(1.0)).tolist() == [
        2,
        math.inf,
        math.inf,
    ]


def test_fisher_keeps_its_digits_at_many_degrees_of_freedom():
    mp = pytest.importorskip("mpmath")
    with mp.workdps(50):
        a, x = mp.mpf(10) ** 12 / 2, mp.mpf(1.000001)
        exact = (a - 1) * mp.log(x) - 2 * a * mp.log(1 + x) + mp.loggamma(2 * a) - 2 * mp.loggamma(a)
    assert D.FisherSnedecor(wide(1e12), 1e12).log_prob(wide(1.000001)).item() == pytest.approx(float(exact), abs=1e-6)


def test_extreme_parameters_give_draws_with_a_finite_density():
    dg.manual_seed(0)
    families = [
        D.Kumaraswamy(0.01, 0.01), D.Weibull(1.0, 0.05), D.InverseGamma(0.01, 1.0), D.FisherSnedecor(0.01, 0.01),
        D.ContinuousBernoulli(logits=300.0), D.LKJCholesky(3, 0.01), D.LogisticNormal(dg.zeros(3), 60.0),
    ]  # fmt: skip
    for p in families:
        assert p.log_prob(p.sample((500,))).isfinite().all(), p


def test_wishart_replaces_singular_draws_on_request():
    dg.manual_seed(0)
    p = D.Wishart(2.1, dg.eye(3))
    assert not p.support.check(p.sample((100,))).all()
    assert p.support.check(p.rsample((100,), max_try_correction=15)).all()
    with pytest.raises(ValueError, match="df must be above 2"):
        D.Wishart(2.0, dg.eye(3), validate_args=False)


def test_the_divergence_of_wisharts_is_right_for_each_of_a_batch():
    dg.manual_seed(0)
    p, q = D.Wishart(wide([4.0, 9.0]), wide([[2.0, 0.5], [0.5, 1.0]])), D.Wishart(6, dg.eye(2, dtype=dg.float64))
    draws = p.sample((4000,))
    gaps = p.log_prob(draws) - q.log_prob(draws)
    assert ((D.kl_divergence(p, q) - gaps.mean(0)).abs() < 4 * gaps.std(0) / math.sqrt(4000)).all()
