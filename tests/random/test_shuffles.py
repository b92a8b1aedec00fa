"""A shuffle is independent of whatever else its seed gives, and takes one draw."""

import numpy as np
import pytest

import dyngraph as dg
from dyngraph.nn import init
from dyngraph.utils import data

N = 2000
ITEMS = range(N)


def seeded(seed):
    return dg.Generator().manual_seed(seed)


SHUFFLES = {
    "randperm": lambda g: dg.randperm(N, generator=g).tolist(),
    "multinomial": lambda g: dg.multinomial(dg.ones(N), N, generator=g).tolist(),
    "random_split": lambda g: data.random_split(ITEMS, [N], g)[0].indices,
    "random": lambda g: data.RandomSampler(ITEMS, generator=g),
    "replacement": lambda g: data.RandomSampler(ITEMS, True, generator=g),
    "subset": lambda g: data.SubsetRandomSampler(ITEMS, g),
    "weighted": lambda g: data.WeightedRandomSampler([1] * N, N, True, g),
    "weighted once": lambda g: data.WeightedRandomSampler([1] * N, N, False, g),
    "distributed": lambda g: data.DistributedSampler(ITEMS, 1, 0, seed=g.initial_seed()),
}
DRAWS = [
    lambda g: dg.randint(10, (N,), generator=g),
    lambda g: dg.rand(N, 2, generator=g)[:, 1],
    lambda g: dg.rand(N, dtype=dg.float64, generator=g),
    lambda g: dg.randn(N, dtype=dg.float64, generator=g).abs(),
    lambda g: dg.randperm(N + 1, generator=g).argsort()[:N],
]


def correlation(a, b):
    return abs(np.corrcoef(a, b)[0, 1])


@pytest.mark.parametrize("seed", [0, 42])
@pytest.mark.parametrize("name", SHUFFLES)
def test_a_shuffle_neither_sorts_nor_follows_the_other_draws_of_its_seed(name, seed):
    order = list(SHUFFLES[name](seeded(seed)))
    for draw in DRAWS:
        values = draw(seeded(seed)).numpy()
        # The deviation of either is about 0.022.
        assert correlation(values[order], ITEMS) < 0.1 and correlation(values, order) < 0.1


def test_a_weighted_shuffle_is_independent_of_a_plain_one():
    plain, weighted = (np.argsort(SHUFFLES[name](seeded(1))) for name in ("randperm", "multinomial"))
    assert correlation(plain, weighted) < 0.1


def test_sparse_picks_its_zeros_whatever_else_the_seed_gave():
    zeros = init.sparse_(dg.empty(N, 1), 0.5, generator=seeded(0))[:, 0] == 0
    generator = seeded(0)
    dg.rand(1, generator=generator)
    assert correlation(zeros.numpy(), dg.rand(N, dtype=dg.float64, generator=generator).argsort().numpy()) < 0.1


@pytest.mark.parametrize("name", sorted(SHUFFLES.keys() - {"distributed"}))
def test_a_shuffle_takes_one_draw(name):
    generator, twin = seeded(3), seeded(3)
    list(SHUFFLES[name](generator)), dg.rand(1, generator=twin)
    assert generator.get_state().equal(twin.get_state())


def test_every_device_shuffles_alike(device):
    def shuffles(device):
        weights = dg.arange(1.0, 41, device=device).view(2, 20)
        order = dg.randperm(50, generator=seeded(2), device=device)
        return order.tolist(), dg.multinomial(weights, 9, generator=seeded(2)).tolist()

    assert shuffles(device) == shuffles("cpu")
