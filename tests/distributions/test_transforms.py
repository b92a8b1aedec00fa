"""Transforms, constraints, and the registries that lead from one to the other."""

import copy
import math
import pickle

import numpy as np
import pytest

import dyngraph as dg
from dyngraph import distributions as D

C = D.constraints

# Each takes arguments of shape (2, 3, 3).
TRANSFORMS = {
    "abs": lambda D: D.AbsTransform(),
    "softmax": lambda D: D.SoftmaxTransform(),
    "stick": lambda D: D.StickBreakingTransform(),
    "corr": lambda D: D.CorrCholeskyTransform(),
    "lower": lambda D: D.LowerCholeskyTransform(),
    "definite": lambda D: D.PositiveDefiniteTransform(),
    "reshape": lambda D: D.ReshapeTransform((3, 3), (9,)),
    "independent": lambda D: D.IndependentTransform(D.StickBreakingTransform(), 1),
    "cdf": lambda D: D.CumulativeDistributionTransform(D.Cauchy(0.0, 1.0)),
    "cat": lambda D: D.CatTransform([D.ExpTransform(), D.TanhTransform()], -2, [1, 2]),
    "cat in an event": lambda D: D.CatTransform([D.AffineTransform(1, 2, 1), D.ExpTransform()], -1, [2, 1]),
    "stack": lambda D: D.StackTransform([D.ExpTransform(), D.SigmoidTransform()], 0),
    "compose": lambda D: D.ComposeTransform([D.TanhTransform(), D.CorrCholeskyTransform()], cache_size=1),
}
CONSTRAINTS = {
    **{name: lambda C, name=name: getattr(C, name) for name in C.__all__ if not callable(getattr(C, name))},
    "greater_than": lambda C: C.greater_than(0.5),
    "less_than": lambda C: C.less_than(0.5),
    "interval": lambda C: C.interval(-1, 0.5),
    "half_open_interval": lambda C: C.half_open_interval(0, 1),
    "integer_interval": lambda C: C.integer_interval(0, 1),
    "multinomial": lambda C: C.multinomial(1),
    "independent": lambda C: C.independent(C.simplex, 1),
    "cat": lambda C: C.cat([C.positive, C.unit_interval], -1, [1, 2]),
    "stack": lambda C: C.stack([C.positive, C.real, C.less_than(1)], -1),
}


def outcome(action):
    try:
        return action()
    except (NotImplementedError, ValueError) as error:
        return type(error)


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="PyTorch is the oracle for this test")


def agree(torch, device, make):
    def results(lib, device):
        x = lib.tensor(np.random.default_rng(0).normal(size=(2, 3, 3)), device=device, requires_grad=True)
        t = make(lib.distributions)
        y = t(x)
        values = [y, t.inv(y + 0)]
        if t.bijective:
            values += [t.log_abs_det_jacobian(x, y), t.inv.log_abs_det_jacobian(y, x)]
        values += lib.autograd.grad(sum(each.sin().sum() for each in values), x)
        facts = t.bijective, t.domain.event_dim, t.codomain.event_dim, outcome(lambda: t.event_dim)
        shapes = tuple(t.forward_shape(x.shape)), tuple(t.inverse_shape(y.shape))
        return (facts, shapes), [each.detach().cpu().numpy() for each in values]

    (facts, values), (expected_facts, expected) = results(dg, device), results(torch, "cpu")
    assert facts == expected_facts
    for got, want in zip(values, expected, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-6, atol=1e-7, strict=True)


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_transform_is_that_of_pytorch(name, torch, device):
    agree(torch, device, TRANSFORMS[name])


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_cache_gives_back_the_argument_and_survives_copies(name):
    x, t = dg.randn(2, 3, 3), TRANSFORMS[name](D).with_cache()
    assert t.inv.inv is t and t.inv is t.inv
    for each in (t, copy.deepcopy(t), pickle.loads(pickle.dumps(t)), pickle.loads(pickle.dumps(t.inv)).inv):
        assert each.inv(each(x)) is x


@pytest.mark.parametrize("name", CONSTRAINTS)
def test_a_constraint_and_its_transforms_are_those_of_pytorch(name, torch, device):
    eye, ones = np.eye(3), np.ones((3, 3))
    x = np.stack([eye, -eye, 2 * eye, ones / 3 + eye, np.tril(ones), ones / 2 - eye, ones * math.pi - eye])
    ours, theirs = (CONSTRAINTS[name](lib.distributions.constraints) for lib in (dg, torch))
    assert (ours.event_dim, ours.is_discrete) == (theirs.event_dim, theirs.is_discrete)
    assert ours.check(dg.tensor(x, device=device)).tolist() == [theirs.check(torch.tensor(each)).tolist() for each in x]
    for registry in ("biject_to", "transform_to"):

        def make(D, registry=registry):
            return getattr(D, registry)(CONSTRAINTS[name](D.constraints))

        if outcome(lambda: make(torch.distributions)) is NotImplementedError:
            assert outcome(lambda: make(D)) is NotImplementedError
        else:
            agree(torch, device, make)
            assert ours.check(make(D)(dg.randn(3, 3, dtype=dg.float64, device=device))).all()


def test_a_stack_along_the_last_dimension_has_one_density_for_each_vector():
    t = D.StackTransform([D.ExpTransform(), D.identity_transform], -1)
    y = dg.tensor([[0.5, -1.0], [2.0, 3.0]])
    expected = D.LogNormal(0.0, 1.0).log_prob(y[:, 0]) + D.Normal(0.0, 1.0).log_prob(y[:, 1])
    assert D.TransformedDistribution(D.Normal(dg.zeros(2), 1.0), t).log_prob(y).allclose(expected)


@pytest.mark.parametrize("diag", [-2, -1, 0, 1, 3])
def test_a_triangle_goes_to_a_vector_and_back(diag):
    x = dg.randn(2, 4, 4)
    assert D.utils.vec_to_tril_matrix(D.utils.tril_matrix_to_vec(x, diag), diag).equal(x.tril(diag))


@pytest.mark.parametrize(
    ("action", "error"),
    [
        (lambda: D.ExpTransform(cache_size=2), ValueError),
        (lambda: D.ReshapeTransform((2,), (3,)), ValueError),
        (lambda: D.ReshapeTransform((2,), (2, 1)).forward_shape((3,)), ValueError),
        (lambda: D.CorrCholeskyTransform()(dg.zeros(4)), ValueError),
        (lambda: D.StickBreakingTransform().forward_shape(()), ValueError),
        (lambda: D.IndependentTransform(D.ExpTransform(), 2)(dg.zeros(2)), ValueError),
        (lambda: D.CatTransform([D.ExpTransform()])(dg.zeros(2)), AssertionError),
        (lambda: D.StackTransform([D.ExpTransform()])(dg.zeros(2)), AssertionError),
        (lambda: C.real_vector.check(dg.tensor(1.0)), ValueError),
        (lambda: C.dependent.check(dg.tensor(1.0)), ValueError),
        (lambda: C.dependent.event_dim, NotImplementedError),
        (lambda: D.biject_to.register(1, print), TypeError),
    ],
)
def test_misuse_is_refused(action, error):
    with pytest.raises(error):
        action()
