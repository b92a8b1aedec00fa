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
