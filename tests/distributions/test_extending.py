"""What libraries that derive from these classes rely on, and what earlier releases stored."""

import importlib
import pickle
import pkgutil
from pathlib import Path

import pytest

import dyngraph as dg
from dyngraph import distributions as D
from dyngraph.compat.names import lookup

C = D.constraints
# Properties in PyTorch, and here attributes of each instance.
KEPT = "concentration0", "concentration1", "mixture_distribution", "component_distribution"


def test_every_module_and_public_name_of_pytorch_is_there():
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")
    assert set(torch.distributions.__all__) <= set(D.__all__)
    for _, name, _ in pkgutil.iter_modules(torch.distributions.__path__):
        ours, theirs = (importlib.import_module(f"{lib}.distributions.{name}") for lib in ("dyngraph", "torch"))
        assert getattr(D, name) is ours
        for member in theirs.__all__:
            found, expected = getattr(ours, member), getattr(theirs, member)
            assert lookup(f"torch.distributions.{name}.{member}") is found
            if isinstance(expected, type):
                assert {each for each in dir(expected) if each[0] != "_"} <= set(dir(found)) | set(KEPT), member


class Tagged(D.Normal):
    def __init__(self, loc, tag):
        self.tag = tag
        super().__init__(loc, 1.0)

    def expand(self, batch_shape, _instance=None):
        new = self._get_checked_instance(Tagged, _instance)
        new.tag = self.tag.expand(batch_shape)
        return super().expand(batch_shape, _instance=new)


def test_expand_fills_the_instance_of_a_subclass():
    wide = Tagged(dg.zeros(3), dg.ones(3)).expand((2, 3))
    assert type(wide) is Tagged and wide.tag.shape == wide.scale.shape == wide.batch_shape == (2, 3)

    class Further(Tagged):
        def __init__(self):
            super().__init__(dg.zeros(3), dg.ones(3))

    with pytest.raises(NotImplementedError, match="its own expand"):
        Further().expand((2, 3))


def test_expand_forgets_what_was_derived_for_the_smaller_batch():
    class Doubled(D.Normal):
        twice = D.utils.lazy_property(lambda self: 2 * self.loc)

    p = Doubled(dg.zeros(3), 1.0)
    assert p.twice.shape == (3,) and p.expand((2, 3)).twice.shape == (2, 3)


def test_a_distribution_can_also_be_a_module():
    class Prior(D.Normal, dg.nn.Module):
        def __init__(self):
            super().__init__(dg.zeros(2), 1.0)
            self.loc = dg.nn.Parameter(dg.zeros(2))

    class Flow(D.ExpTransform, dg.nn.Module):
        def __init__(self):
            super().__init__(cache_size=1)
            self.weight = dg.nn.Parameter(dg.ones(1))

    assert len(list(Flow().parameters())) == 1
    assert Prior().log_prob(dg.zeros(2)).requires_grad


def test_a_constraint_of_ones_own_is_checked_and_can_be_registered():
    class Even(C.Constraint):
        is_discrete = True

        def check(self, value):
            return value % 2 == 0

    class Own(D.Distribution):
        arg_constraints = {"n": Even(), "unset": C.dependent}  # noqa: RUF012

        def __init__(self, n):
            self.n = n
            super().__init__()

        @C.dependent_property(is_discrete=True, event_dim=0)
        def support(self):
            return C.integer_interval(0, self.n)

    assert C.is_dependent(Own.support) and Own.support.is_discrete and Own(dg.tensor(2)).support.upper_bound == 2
    with pytest.raises(ValueError, match="Own: n must be in the set Even, got 3"):
        Own(dg.tensor(3))
    registry = D.constraint_registry.ConstraintRegistry()
    registry.register(Even)(lambda constraint: D.AffineTransform(0, 2))
    assert registry(Even())(dg.tensor(2)) == 4


def test_broadcast_all_keeps_integers_and_fractions():
    index, one, half = D.utils.broadcast_all(dg.tensor([1, 2]), 1, 0.5)
    assert index.dtype is one.dtype is dg.int64 and half.tolist() == [0.5, 0.5]


# The gamma, Poisson and binomial samplers have changed since, as the changelog says.
RESAMPLED = ("Gamma", "Chi2", "Beta", "Dirichlet", "StudentT", "Poisson", "Binomial", "NegativeBinomial")


def test_what_8471a21_pickled_gives_the_same_densities_and_draws():
    rows, sets = pickle.loads((Path(__file__).parent / "fixtures/distributions.pickle").read_bytes())
    for p, draws, logs in rows:
        dg.manual_seed(0)
        found = p.sample((3,))
        if type(p).__name__ in RESAMPLED:
            assert found.shape == dg.tensor(draws).shape and p.support.check(found).all(), p
        else:
            assert dg.allclose(found.double(), dg.tensor(draws).double(), rtol=1e-6), p
        wide = p.expand((3, *p.batch_shape))
        assert wide.log_prob(dg.tensor(draws)).allclose(dg.tensor(logs)), p
    assert [each.check(dg.tensor([0.5, 1, 2])).tolist() for each in sets] == [[0, 1, 0], [0, 1, 1], [1, 1, 0]]


@pytest.mark.parametrize("name", ["StudentT", "Gamma"])
def test_a_broadcast_parameter_gives_what_its_copies_give(name):
    def log_prob(first):
        return getattr(dg.distributions, name)(first, second).log_prob(dg.tensor(1.5))

    second, column = dg.rand(3, 4) + 1, dg.tensor([[0.5], [3.0], [4000.0]])
    assert log_prob(3.0).equal(log_prob(dg.full((3, 4), 3.0)))
    assert log_prob(column).equal(log_prob(column.repeat(1, 4)))
    leaves = column.expand(3, 4).requires_grad_(), column.repeat(1, 4).requires_grad_()
    assert dg.equal(*[dg.autograd.grad(log_prob(leaf).sum(), leaf)[0] for leaf in leaves])
