"""The less common families, the transforms and the mixtures."""

import numpy as np
import pytest

import dyngraph as dg
from dyngraph import distributions as D


def squashed(D, new):
    return D.TransformedDistribution(D.Normal(new(3), 0.5), [D.AffineTransform(new(2, 1), -1.5), D.TanhTransform()])


def chained(D, new):
    inner = D.ComposeTransform([D.SoftplusTransform(), D.PowerTransform(new(4).exp()), D.ExpTransform().inv])
    steps = [inner, D.AffineTransform(1.0, new(4).exp(), event_dim=1), D.SigmoidTransform()]
    return D.TransformedDistribution(D.Normal(new(2, 3, 4), 0.5), steps)


# Each makes a batch of shape (2, 3).
FAMILIES = {
    "laplace": lambda D, new: D.Laplace(new(2, 1), new(3).exp()),
    "cauchy": lambda D, new: D.Cauchy(new(2, 1), new(3).exp()),
    "gumbel": lambda D, new: D.Gumbel(new(2, 1), new(3).exp()),
    "student": lambda D, new: D.StudentT(new(2, 3).exp() + 6, new(3), 2.0),
    "exponential": lambda D, new: D.Exponential(new(2, 3).exp()),
    "chi2": lambda D, new: D.Chi2(new(2, 3).exp() + 1),
    "half normal": lambda D, new: D.HalfNormal(new(2, 3).exp()),
    "log normal": lambda D, new: D.LogNormal(new(2, 3), new(3).exp() / 5),
    "dirichlet": lambda D, new: D.Dirichlet(new(2, 3, 4).exp() + 1),
    "poisson": lambda D, new: D.Poisson((new(2, 3) * 4).exp()),
    "geometric": lambda D, new: D.Geometric(logits=new(2, 3)),
    "binomial": lambda D, new: D.Binomial(11, new(2, 3).sigmoid()),
    "negative binomial": lambda D, new: D.NegativeBinomial(new(3).exp() + 1, logits=new(2, 3)),
    "one hot": lambda D, new: D.OneHotCategorical(logits=new(2, 3, 4)),
    "straight through": lambda D, new: D.OneHotCategoricalStraightThrough(new(2, 3, 4).exp()),
    "multinomial": lambda D, new: D.Multinomial(5, logits=new(2, 3, 4)),
    "relaxed one hot": lambda D, new: D.RelaxedOneHotCategorical(new().exp(), logits=new(2, 3, 4)),
    "relaxed bernoulli": lambda D, new: D.RelaxedBernoulli(new().exp(), logits=new(2, 3)),
    "mixture": lambda D, new: D.MixtureSameFamily(D.Categorical(logits=new(2, 3, 4)), D.Normal(new(2, 3, 4) * 3, 1.0)),
    "vector mixture": lambda D, new: D.MixtureSameFamily(
        D.Categorical(logits=new(2, 3, 4)), D.Independent(D.Normal(new(2, 3, 4, 2) * 3, 1.0), 1)
    ),
    "half cauchy": lambda D, new: D.HalfCauchy(new(2, 3).exp()),
    "pareto": lambda D, new: D.Pareto(new(3).exp(), new(2, 3).exp() + 4),
    "generalized pareto": lambda D, new: D.GeneralizedPareto(new(2, 1), new(3).exp(), new(2, 3) / 5),
    "weibull": lambda D, new: D.Weibull(new(2, 1).exp(), new(3).exp() + 1),
    "kumaraswamy": lambda D, new: D.Kumaraswamy(new(2, 1).exp() + 1, new(3).exp() + 1),
    "inverse gamma": lambda D, new: D.InverseGamma(new(2, 3).exp() + 4, new(3).exp()),
    "fisher": lambda D, new: D.FisherSnedecor(new(2, 3).exp() + 2, new(3).exp() + 8),
    "continuous bernoulli": lambda D, new: D.ContinuousBernoulli(logits=new(2, 3) * 5),
    "von mises": lambda D, new: D.VonMises(new(2, 1) * 3, (new(3) * 3).exp()),
    "logistic normal": lambda D, new: D.LogisticNormal(new(2, 3, 4), new(4).exp()),
    "lkj": lambda D, new: D.LKJCholesky(3, new(2, 3).exp()),
    "wishart": lambda D, new: D.Wishart(new(2, 1).exp() + 4, scale_tril=new(3, 2, 2).exp().tril()),
    "low rank": lambda D, new: D.LowRankMultivariateNormal(new(2, 1, 4), new(3, 4, 2), new(4).exp()),
    "logit relaxed": lambda D, new: D.relaxed_bernoulli.LogitRelaxedBernoulli(new().exp(), logits=new(2, 3)),
    "exp relaxed": lambda D, new: D.relaxed_categorical.ExpRelaxedCategorical(new().exp(), logits=new(2, 3, 4)),
    "squashed": squashed,
    "chained": chained,
}
# PyTorch refuses these or has them wrong. Those that have a value are checked in test_tails.py.
ELSEWHERE = {
    ("squashed", "icdf"),
    ("kumaraswamy", "mode"),
    ("multinomial", "entropy"),
    ("inverse gamma", "cdf"),
    ("wishart", "kl"),
}


def built(family, lib, device="cpu", count=1):
    random, leaves = np.random.default_rng(0), []

    def new(*shape):
        leaves.append(lib.tensor(np.asarray(random.uniform(-1, 1, shape)), device=device, requires_grad=True))
        return leaves[-1]

    return *(FAMILIES[family](lib.distributions, new) for _ in range(count)), leaves


@pytest.mark.parametrize("family", FAMILIES)
def test_values_and_gradients_are_those_of_pytorch(family, device, request):
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")
    # Its GeneralizedPareto works only in the default dtype.
    torch.set_default_dtype(torch.float64)
    request.addfinalizer(lambda: torch.set_default_dtype(torch.float32))
    dg.manual_seed(0)
    draws = built(family, dg, device)[0].sample((2,)).cpu().numpy()
    questions = {
        "log_prob": lambda D, p, q, x: p.log_prob(x),
        "expanded": lambda D, p, q, x: p.expand((5, 2, 3)).log_prob(x[0]),
        "entropy": lambda D, p, q, x: p.entropy(),
        "cdf": lambda D, p, q, x: (p if family != "chi2" else D.Chi2(p.df.detach())).cdf(x),
        "icdf": lambda D, p, q, x: p.icdf((x / 9).tanh() * 0.4 + 0.5),
        "kl": lambda D, p, q, x: D.kl_divergence(p, q),
        "kl to normal": lambda D, p, q, x: D.kl_divergence(p, D.Normal(x.mean(), 2.0)),
        **{name: lambda D, p, q, x, name=name: getattr(p, name) for name in ("mean", "mode", "variance")},
    }

    def answer(lib, question, device):
        p, q, leaves = built(family, lib, device, 2)
        value = questions[question](lib.distributions, p, q, lib.tensor(draws, device=device))
        if value.requires_grad and value.isfinite().all():
            value.square().sum().backward()
        grads = [leaf * 0 if leaf.grad is None else leaf.grad for leaf in leaves]
        return [each.detach().cpu().numpy() for each in (value, *grads)]

    for question in questions:
        if (family, question) in ELSEWHERE:
            continue
        try:
            expected = answer(torch, question, "cpu")
        except NotImplementedError:
            with pytest.raises(NotImplementedError):
                answer(dg, question, device)
            continue
        for got, want in zip(answer(dg, question, device), expected, strict=True):
            assert got.shape == want.shape, question
            np.testing.assert_allclose(got, want, rtol=1e-6, atol=1e-7, err_msg=question)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Singular sample")
@pytest.mark.parametrize("family", [each for each in FAMILIES if each != "lkj"])
def test_draws_are_distributed_as_those_of_pytorch(family):
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")
    stats = pytest.importorskip("scipy.stats")
    dg.manual_seed(0)
    torch.manual_seed(0)
    got, want = (built(family, lib)[0].sample((2000,)).numpy() for lib in (dg, torch))
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    assert stats.ks_2samp(got.reshape(2000, -1), want.reshape(2000, -1), method="asymp").pvalue.min() > 1e-4


@pytest.mark.parametrize("family", FAMILIES)
def test_only_rsample_carries_a_gradient(family):
    p, _ = built(family, dg)
    assert not p.sample().requires_grad
    assert not p.has_rsample or p.rsample().requires_grad


def test_counts_are_right_at_the_ends_of_their_range():
    assert D.Binomial(dg.tensor([7, 7, 0]), dg.tensor([0.0, 1.0, 0.5])).sample().tolist() == [0, 7, 0]
    assert D.Poisson(dg.tensor([0.0, 1e9])).sample().tolist() == pytest.approx([0, 1e9], rel=1e-3)
    assert D.Geometric(1.0).sample() == 0


def test_a_cached_transform_inverts_a_saturated_draw():
    p = D.TransformedDistribution(D.Normal(dg.full((3,), 20.0), 1.0), D.TanhTransform(cache_size=1))
    assert p.log_prob(p.rsample()).isfinite().all()


@pytest.mark.parametrize(
    "make",
    [
        lambda: D.Poisson(1.0).log_prob(dg.tensor(0.5)),
        lambda: D.Binomial(2, 0.5).log_prob(dg.tensor(3.0)),
        lambda: D.Geometric(0.0),
        lambda: D.OneHotCategorical(dg.ones(2)).log_prob(dg.ones(2)),
        lambda: D.MixtureSameFamily(D.Categorical(dg.ones(2)), D.Normal(dg.zeros(3), 1.0)),
        lambda: D.TransformedDistribution(D.Normal(0.0, 1.0), dg.exp),
    ],
)
def test_invalid_parameters_and_values_are_refused(make):
    with pytest.raises(ValueError, match=r"^\w+: "):
        make()


@pytest.mark.parametrize(
    "family", [each for each in FAMILIES if each not in ("poisson", "binomial", "negative binomial")]
)
def test_cuda_is_not_waited_for(family, cuda):
    machine = getattr(pytest.importorskip("cupy"), "machine", None) or pytest.skip("needs the emulator")
    p, _ = built(family, dg, "cuda")
    before = machine.counts.copy()
    p.expand((2, 2, 3)).log_prob(p.sample()).sum().backward()
    assert not {"waits", "downloads"} & set(machine.counts - before)


@pytest.mark.parametrize("dtype", [dg.float32, dg.float64])
@pytest.mark.parametrize("family", FAMILIES)
def test_results_keep_the_dtype_and_allow_no_draws(family, dtype):
    p = FAMILIES[family](D, lambda *shape: dg.full(shape, 0.5, dtype=dtype))
    draws = p.sample((0,))
    assert draws.shape == (0, 2, 3, *p.event_shape) and draws.dtype is dtype
    logs = p.log_prob(draws)
    assert logs.shape == (0, 2, 3) and logs.dtype is dtype


@pytest.mark.parametrize(
    "call",
    [
        lambda z: D.Normal(z, 1.0, validate_args=False),
        lambda z: D.Normal(1j, 1.0),
        lambda z: D.Gamma(np.complex64(1 + 1j), 1.0),
        lambda z: D.Categorical(logits=z),
        lambda z: D.MultivariateNormal(z, dg.eye(2)),
        lambda z: D.Normal(0.0, 1.0).log_prob(z),
    ],
)
def test_complex_parameters_and_values_are_refused(call):
    with pytest.raises(ValueError, match="must be real"):
        call(dg.tensor([1 + 2j, 3j]))
