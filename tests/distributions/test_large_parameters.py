"""Large counts and concentrations, against the textbook formulas in 60 digits."""

import math

import numpy as np
import pytest

import dyngraph as dg
from dyngraph import distributions as D

mp = pytest.importorskip("mpmath", reason="mpmath is the oracle for these tests")
log, lgamma, psi = mp.log, mp.loggamma, mp.digamma


def multinomial(counts, weights):
    terms = (k * log(w / sum(weights)) - lgamma(k + 1) for k, w in zip(counts, weights, strict=True))
    return lgamma(sum(counts) + 1) + sum(terms)


def dirichlet(alphas, logs):
    return lgamma(sum(alphas)) + sum((a - 1) * x - lgamma(a) for a, x in zip(alphas, logs, strict=True))


def dirichlet_cross(alphas, others):
    return -dirichlet(others, [psi(a) - psi(sum(alphas)) for a in alphas])


def gamma_cross(a, r, b, s):
    return lgamma(b) - b * log(s) - (b - 1) * (psi(a) - log(r)) + s * a / r


def geometric_cross(p, q):
    return -(1 - p) / p * log(1 - q) - log(q)


def student(df):
    return log(df * mp.pi) / 2 + lgamma(df / 2) - lgamma((df + 1) / 2)


def negative_binomial(n, p, k):
    return lgamma(n + k) - lgamma(n) - lgamma(k + 1) + k * log(p) + n * log(1 - p)


def vector(*values):
    return dg.stack(values)


def near(n):
    return float(math.floor(n + 2 * math.sqrt(n)))


# The arguments at a size n, dyngraph's function of them, and the formula.
CASES = {
    "poisson": (
        lambda n: (n, near(n)),
        lambda r, k: D.Poisson(r).log_prob(k),
        lambda r, k: k * log(r) - r - lgamma(k + 1),
    ),
    "poisson, far": (
        lambda n: (1e-3, n),
        lambda r, k: D.Poisson(r).log_prob(k),
        lambda r, k: k * log(r) - r - lgamma(k + 1),
    ),
    "binomial": (
        lambda n: (n, 0.3, near(0.3 * n)),
        lambda n, p, k: D.Binomial(n, p).log_prob(k),
        lambda n, p, k: multinomial([k, n - k], [p, 1 - p]),
    ),
    "binomial, rare": (
        lambda n: (n, 2 / n, 3),
        lambda n, p, k: D.Binomial(n, p).log_prob(k),
        lambda n, p, k: multinomial([k, n - k], [p, 1 - p]),
    ),
    "binomial, logits": (
        lambda n: (n, -1, near(n / (1 + math.e))),
        lambda n, z, k: D.Binomial(n, logits=z).log_prob(k),
        lambda n, z, k: multinomial([k, n - k], [mp.exp(z), 1]),
    ),
    "negative binomial": (
        lambda n: (n, 0.5, near(n)),
        lambda n, p, k: D.NegativeBinomial(n, p).log_prob(k),
        negative_binomial,
    ),
    "negative binomial, rare": (
        lambda n: (n, 2 / n, 3),
        lambda n, p, k: D.NegativeBinomial(n, p).log_prob(k),
        negative_binomial,
    ),
    "negative binomial, mean": (
        lambda n: (n, 2 / n),
        lambda n, p: D.NegativeBinomial(n, p).mean,
        lambda n, p: n * p / (1 - p),
    ),
    "multinomial": (
        lambda n: (near(n), 2 * n, 1, 2),
        lambda j, k, v, w: D.Multinomial(10**14, vector(v, w)).log_prob(vector(j, k)),
        lambda j, k, v, w: multinomial([j, k], [v, w]),
    ),
    "multinomial, logits": (
        lambda n: (n, near(n * math.e), 0, 1),
        lambda j, k, v, w: D.Multinomial(10**14, logits=vector(v, w)).log_prob(vector(j, k)),
        lambda j, k, v, w: multinomial([j, k], [mp.exp(v), mp.exp(w)]),
    ),
    "geometric": (
        lambda n: (math.log(n), 3),
        lambda z, k: D.Geometric(logits=z).log_prob(k),
        lambda z, k: z - (k + 1) * log(1 + mp.exp(z)),
    ),
    "gamma": (
        lambda n: (n, 3, near(n) / 3),
        lambda a, r, x: D.Gamma(a, r).log_prob(x),
        lambda a, r, x: a * log(r) + (a - 1) * log(x) - r * x - lgamma(a),
    ),
    "beta": (
        lambda n: (near(n), 3 * n, 0.25),
        lambda a, b, x: D.Beta(a, b).log_prob(x),
        lambda a, b, x: dirichlet([a, b], [log(x), log(1 - x)]),
    ),
    "dirichlet": (
        lambda n: (near(n), 3 * n, 0.25, 0.75),
        lambda a, b, x, y: D.Dirichlet(vector(a, b)).log_prob(vector(x, y)),
        lambda a, b, x, y: dirichlet([a, b], [log(x), log(y)]),
    ),
    "student": (
        lambda n: (n, 1.5),
        lambda df, x: D.StudentT(df).log_prob(x),
        lambda df, x: -(df + 1) / 2 * log(1 + x * x / df) - student(df),
    ),
    "student, entropy": (
        lambda n: (n,),
        lambda df: D.StudentT(df).entropy(),
        lambda df: (df + 1) / 2 * (psi((df + 1) / 2) - psi(df / 2)) + student(df),
    ),
    "chi2, entropy": (
        lambda n: (n,),
        lambda df: D.Chi2(df).entropy(),
        lambda df: gamma_cross(df / 2, 0.5, df / 2, 0.5),
    ),
    "beta, entropy": (
        lambda n: (n, 3),
        lambda a, b: D.Beta(a, b).entropy(),
        lambda a, b: dirichlet_cross([a, b], [a, b]),
    ),
    "geometric, entropy": (lambda n: (1 / n,), lambda p: D.Geometric(p).entropy(), lambda p: geometric_cross(p, p)),
    "geometric, kl": (
        lambda n: (1 / n, 2 / n),
        lambda p, q: D.kl_divergence(D.Geometric(p), D.Geometric(q)),
        lambda p, q: geometric_cross(p, q) - geometric_cross(p, p),
    ),
    "poisson, kl": (
        lambda n: (n, near(n)),
        lambda p, q: D.kl_divergence(D.Poisson(p), D.Poisson(q)),
        lambda p, q: p * log(p / q) + q - p,
    ),
    "gamma, kl": (
        lambda n: (n, 3, near(2 * n), 6),
        lambda a, r, b, s: D.kl_divergence(D.Gamma(a, r), D.Gamma(b, s)),
        lambda a, r, b, s: gamma_cross(a, r, b, s) - gamma_cross(a, r, a, r),
    ),
    "beta, kl": (
        lambda n: (n, 2 * n, near(n), 2 * n),
        lambda a, b, c, d: D.kl_divergence(D.Beta(a, b), D.Beta(c, d)),
        lambda a, b, c, d: dirichlet_cross([a, b], [c, d]) - dirichlet_cross([a, b], [a, b]),
    ),
    "dirichlet, kl": (
        lambda n: (n, 2 * n, near(n), 2 * n),
        lambda a, b, c, d: D.kl_divergence(D.Dirichlet(vector(a, b)), D.Dirichlet(vector(c, d))),
        lambda a, b, c, d: dirichlet_cross([a, b], [c, d]) - dirichlet_cross([a, b], [a, b]),
    ),
}


def check(name, size, dtype, device, tolerance):
    arguments, function, formula = CASES[name]
    leaves = [dg.tensor(float(each), dtype=dtype, device=device, requires_grad=True) for each in arguments(size)]
    result = function(*leaves)
    assert result.dtype.name == dtype
    found = [each.item() for each in (result, *dg.autograd.grad(result, leaves))]
    with mp.workdps(60):
        point = [mp.mpf(each.item()) for each in leaves]
        slopes = [mp.diff(formula, point, order, h=1e-30) for order in np.eye(len(point), dtype=int).tolist()]
        expected = [float(each) for each in (formula(*point), *slopes)]
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=1e-13)


@pytest.mark.parametrize("size", [20.0, 9000.0, 3e4, 4e6, 1e9, 1e12])
@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients_keep_their_digits(name, size):
    check(name, size, "float32", "cpu", 2e-6)
    check(name, size, "float64", "cpu", 1e-7)


@pytest.mark.parametrize("name", ["binomial", "gamma, kl"])
def test_cuda_keeps_them_too(cuda, name):
    check(name, 4e6, "float32", "cuda", 2e-6)


@pytest.mark.parametrize("make", [int, dg.tensor])
def test_a_total_that_float32_cannot_hold_is_exact(make):
    n = 2**24 + 1
    nearly_sure = D.Binomial(make(n), logits=dg.tensor(17.0))
    with mp.workdps(60):
        expected = [float(multinomial([k, n - k], [mp.exp(17), 1])) for k in (n, n - 1, n - 3)]
    assert nearly_sure.log_prob(dg.tensor([n, n - 1, n - 3])).tolist() == pytest.approx(expected)
    sure = D.Binomial(make(n + 2), dg.tensor(1.0))
    assert sure.log_prob(sure.sample()).item() == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("n", [5.0, 1e8])
def test_a_certain_count_has_probability_one_and_an_impossible_one_a_finite_loss(n):
    ends = dg.tensor([0.0, 1.0], requires_grad=True)
    counts = dg.tensor([[0, n], [n, 0]])
    for found in (
        D.Binomial(n, ends).log_prob(counts),
        D.Multinomial(int(n), ends).log_prob(counts),
        D.NegativeBinomial(n, ends[0]).log_prob(counts[0]),
    ):
        assert found[0].abs().max() < 1e-9 and found.isfinite().all() and (found[1] < -50).all()
        assert dg.autograd.grad(found.sum(), ends)[0].isfinite().all()
    assert D.Poisson(0.0).log_prob(counts[0]).tolist() == [0, -math.inf]
    assert D.NegativeBinomial(0.0, 0.5).log_prob(counts[0]).tolist() == [0, -math.inf]


def test_an_element_does_not_depend_on_the_sizes_of_the_others():
    counts, k = dg.tensor([9.0, 1e9], dtype="float64"), dg.tensor(4.0)
    assert D.Binomial(counts, 0.3).log_prob(k)[0] == D.Binomial(counts[0], 0.3).log_prob(k)
