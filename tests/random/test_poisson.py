import math

import pytest

import dyngraph as dg


def test_counts_have_their_rate_as_mean_and_variance():
    rates = dg.tensor([0.0, 0.5, 30.0])
    counts = dg.poisson(rates.expand(2000, 3), dg.Generator().manual_seed(0))
    assert counts.dtype == dg.float32 and counts.equal(counts.round())
    assert counts.mean(0).allclose(rates, rtol=0.1) and counts.var(0).allclose(rates, rtol=0.2)


def test_a_given_generator_is_the_only_one_used():
    state, rates = dg.get_rng_state(), dg.full((8,), 5.0)
    first, second = (dg.poisson(rates, generator=dg.Generator().manual_seed(1)) for _ in range(2))
    assert first.equal(second) and dg.get_rng_state().equal(state)


@pytest.mark.parametrize("rate", [-1.0, math.nan, math.inf])
def test_an_impossible_rate_is_refused(rate):
    with pytest.raises(RuntimeError, match=f"poisson: .* got {rate}"):
        dg.poisson(dg.tensor([1.0, rate]))


def assert_follows(counts, log_probability):
    """Each count's frequency, and that of all the unlikely ones together, is within 4.5 standard deviations."""
    seen = counts.long().bincount().double()
    expected = dg.tensor([math.exp(log_probability(k)) for k in range(len(seen))], dtype=dg.float64) * len(counts)
    likely = expected > 10
    assert ((seen - expected).abs() < 4.5 * expected.sqrt())[likely].all()
    rest = len(counts) - expected[likely].sum().item()
    assert abs(seen[~likely].sum().item() - rest) < 4.5 * math.sqrt(max(rest, 1))


@pytest.mark.parametrize("rate", [0.01, 3.0, 29.99, 30.0, 47.5, 3000.0])
def test_poisson_counts_follow_the_distribution(rate):
    counts = dg.poisson(dg.full((200_000,), rate, dtype=dg.float64), dg.Generator().manual_seed(0))
    assert_follows(counts, lambda k: k * math.log(rate) - rate - math.lgamma(k + 1))


@pytest.mark.parametrize("n, p", [(1, 0.5), (59, 0.5), (60, 0.5), (60, 0.9), (200, 0.7), (10**6, 3e-5), (5000, 0.3)])
def test_binomial_counts_follow_the_distribution(n, p):
    trials = dg.full((200_000,), n, dtype=dg.float64)
    counts = dg.binomial(trials, trials.new_tensor(p), dg.Generator().manual_seed(0))

    def log_probability(k):
        return math.log(math.comb(n, k)) + k * math.log(p) + (n - k) * math.log1p(-p)

    assert_follows(counts, log_probability)


def test_huge_parameters_keep_their_variance():
    dg.manual_seed(0)
    huge = dg.full((50_000,), 1e20, dtype=dg.float64)
    for counts in (dg.poisson(huge), dg.binomial(4 * huge, huge.new_tensor(0.5)) - huge):
        deviations = (counts - huge) / 1e10
        assert abs(deviations.mean()) < 0.02 and abs(deviations.var() - 1) < 0.03


def test_certain_outcomes_of_a_binomial():
    assert dg.binomial(dg.tensor([0.0, 7, 7]), dg.tensor([0.5, 0, 1])).tolist() == [0, 0, 7]


@pytest.mark.parametrize("count, p", [(-1.0, 0.5), (3.0, 1.5), (3.0, math.nan), (math.inf, 0.5)])
def test_an_impossible_binomial_is_refused(count, p, device):
    with pytest.raises(RuntimeError, match="binomial: a count must be"):
        dg.binomial(dg.tensor([count], device=device), dg.tensor([p], device=device)).tolist()


def test_a_count_depends_on_its_position_alone(device):
    def draws(rates):
        dg.manual_seed(3)
        gamma = dg.distributions.Gamma(rates, 1.0).sample()
        return dg.stack([dg.poisson(rates), dg.binomial(rates.round(), rates / 50), (rates / 50).bernoulli(), gamma])

    rates = dg.linspace(0.1, 50, 300, dtype=dg.float64)
    assert draws(rates[:200].to(device)).cpu().allclose(draws(rates)[:, :200], rtol=1e-14, atol=0)
