"""nn.init against PyTorch, and the options of nn.initializer."""

import math
import pickle

import numpy as np
import pytest

import dyngraph as dg
from dyngraph import nn
from dyngraph.nn import init, initializer


@pytest.fixture(autouse=True)
def seeded():
    dg.manual_seed(0)


@pytest.fixture
def torch():
    module = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")
    module.manual_seed(0)
    return module


RANDOM = [
    ("uniform_", {"a": -2, "b": 5}),
    ("normal_", {"mean": 1, "std": 0.2}),
    ("trunc_normal_", {"mean": 0.5, "std": 2}),
    ("xavier_uniform_", {"gain": 2}),
    ("xavier_normal_", {}),
    ("kaiming_uniform_", {"a": math.sqrt(5)}),
    ("kaiming_normal_", {}),
    ("kaiming_normal_", {"mode": "fan_out", "nonlinearity": "tanh"}),
    ("orthogonal_", {"gain": 3}),
]


def test_every_function_of_pytorch_is_there(torch):
    assert [name for name in torch.nn.init.__all__ if not hasattr(init, name)] == []


@pytest.mark.parametrize("shape", [(50, 400), (120, 20, 3, 3)])
@pytest.mark.parametrize("name, options", RANDOM)
def test_distributions_match_pytorch(name, options, shape, device, torch):
    weight = dg.empty(shape, device=device, requires_grad=True)
    assert getattr(init, name)(weight, **options) is weight and weight.is_leaf
    expected = getattr(torch.nn.init, name)(torch.empty(shape), **options).numpy()
    levels = [0.02, 0.25, 0.5, 0.75, 0.98]
    found = np.quantile(weight.detach().cpu().numpy(), levels)
    np.testing.assert_allclose(found, np.quantile(expected, levels), atol=0.09 * expected.std())


@pytest.mark.parametrize("name, options", [*RANDOM, ("sparse_", {"sparsity": 0.5})])
def test_a_generator_is_honoured_and_empty_tensors_pass(name, options):
    function = getattr(init, name)
    own = function(dg.empty(5, 6), generator=dg.Generator().manual_seed(0), **options)
    assert dg.equal(own, function(dg.empty(5, 6), **options))
    assert [function(dg.empty(shape), **options).shape for shape in [(0, 3), (3, 0)]] == [(0, 3), (3, 0)]


@pytest.mark.parametrize(
    "name, shape, arguments",
    [
        ("constant_", (2, 3), (0.3,)),
        ("ones_", (), ()),
        ("zeros_", (4,), ()),
        ("eye_", (3, 5), ()),
        ("eye_", (5, 3), ()),
        ("dirac_", (3, 5, 4), ()),
        ("dirac_", (6, 2, 3, 2), (2,)),
        ("dirac_", (6, 4, 1, 3, 3), (3,)),
    ],
)
def test_fixed_patterns_match_pytorch(name, shape, arguments, device, torch):
    result = getattr(init, name)(dg.full(shape, 9.0, device=device, requires_grad=True), *arguments)
    assert result.tolist() == getattr(torch.nn.init, name)(torch.empty(shape), *arguments).tolist()


@pytest.mark.parametrize("name", ["linear", "conv_transpose2d", "sigmoid", "tanh", "relu", "leaky_relu", "selu"])
def test_gains_match_pytorch(name, torch):
    for param in (None, 0.2):
        assert init.calculate_gain(name, param) == pytest.approx(torch.nn.init.calculate_gain(name, param), rel=1e-15)


@pytest.mark.parametrize("shape", [(7, 7), (9, 4), (4, 3, 5)])
def test_orthogonal_rows_or_columns(shape, device):
    q = initializer.Orthogonal(2)(dg.empty(shape, device=device)).flatten(1).cpu().numpy()
    gram = q @ q.T if len(q) < q.shape[1] else q.T @ q
    np.testing.assert_allclose(gram, 4 * np.eye(len(gram)), atol=1e-5)


def test_orthogonal_prefers_no_sign():
    assert 70 < sum(init.orthogonal_(dg.empty(2, 2))[0, 0].item() > 0 for _ in range(200)) < 130


def test_sparse_zeroes_a_different_part_of_each_column(device):
    w = init.sparse_(dg.empty(10, 2000, device=device), 0.25, std=2).cpu().numpy()
    assert ((w == 0).sum(0) == 3).all()
    np.testing.assert_allclose((w == 0).mean(1), 0.3, atol=0.04)
    assert w[w != 0].std() == pytest.approx(2, rel=0.03)


def test_former_names_warn_and_work():
    with pytest.warns(FutureWarning, match="constant_"):
        assert init.constant(dg.empty(1), 2).item() == 2


@pytest.mark.parametrize(
    "fill, std",
    [
        (initializer.LecunNormal(), 1 / 10),
        (initializer.LecunUniform(gain=3), 3 / 10),
        (initializer.HeNormal(mode="fan_out"), math.sqrt(2) / 20),
        (initializer.HeUniform(gain=1, fan_in=4), 1 / 2),
        (initializer.Xavier(fan_out=28), 1 / 8),
        (initializer.XavierNormal(fan_in=2, fan_out=6), 1 / 2),
        (initializer.glorot, math.sqrt(1 / 250)),
        (lambda t: initializer.msra(t, mode="fan_avg"), math.sqrt(2 / 250)),
        (initializer.Uniform(), math.sqrt(1 / 3)),
    ],
)
def test_gain_mode_and_explicit_fans(fill, std):
    assert fill(dg.empty(100, 400)).std().item() == pytest.approx(std, rel=0.015)


def test_a_weights_fans_survive_pickling_and_casts_and_nn_init_ignores_them():
    weight = pickle.loads(pickle.dumps(nn.Linear(40, 900))).to(dg.float64).weight
    assert initializer.fans_of(weight) == (40, 900)
    weight.fans = (1, 1)
    assert init.kaiming_normal_(weight).std().item() == pytest.approx(math.sqrt(2 / 40), rel=0.02)


def test_a_subclass_only_has_to_write():
    class Shifted(initializer.Constant):
        def fill(self, tensor):
            super().fill(tensor).add_(1)

    for fill in (Shifted(2), Shifted(2).fill):
        weight = dg.zeros(2, requires_grad=True)
        assert fill(weight) is weight and weight.is_leaf and weight.tolist() == [3, 3]
    assert dg.is_grad_enabled()
    with pytest.raises(NotImplementedError, match="fill"):
        initializer.Initializer()(weight)


@pytest.mark.parametrize(
    "call, reason",
    [
        (lambda: initializer.Uniform(1, 0), "in order"),
        (lambda: initializer.TruncatedNormal(a=3), "a <= b"),
        (lambda: initializer.HeNormal(mode="in"), "mode"),
        (lambda: initializer.HeNormal(fan_out=3), "no use"),
        (lambda: initializer.Xavier(fan_in=0), "fan_in"),
        (lambda: initializer.Xavier(gain=math.nan), "gain"),
        (lambda: init.xavier_normal_(dg.empty(3)), "2 dimensions"),
        (lambda: init.orthogonal_(dg.empty(3)), "2 dimensions"),
        (lambda: init.orthogonal_(dg.zeros(3, 3, dtype=dg.int32)), "int32"),
        (lambda: init.kaiming_normal_(dg.empty(3, 3), mode="fan_avg"), "mode"),
        (lambda: init.calculate_gain("gelu"), "gelu"),
        (lambda: init.calculate_gain("leaky_relu", True), "slope"),
        (lambda: init.eye_(dg.empty(3)), "matrix"),
        (lambda: init.dirac_(dg.empty(3, 3)), "filter"),
        (lambda: init.dirac_(dg.empty(3, 3, 3), 2), "groups"),
        (lambda: init.sparse_(dg.empty(3, 3), 1.5), "sparsity"),
    ],
)
def test_bad_arguments_are_refused(call, reason):
    with pytest.raises(ValueError, match=reason):
        call()


@pytest.mark.parametrize("make", [dg.ones_like, lambda tensor: np.ones(tensor.shape)])
def test_an_initializer_that_only_returns_values_is_refused(make):
    class Returns(initializer.Initializer):
        def fill(self, tensor):
            return make(tensor)

    with pytest.raises(ValueError, match="Returns must fill its argument in place"):
        Returns()(dg.zeros(2))
    with pytest.raises(ValueError, match="weight_init must fill its argument in place"):
        nn.Linear(2, 2, weight_init=make)


@pytest.mark.parametrize("fill", [lambda t: t.data.fill_(1), lambda t: np.add(0, 1, out=t.detach().numpy())])
def test_an_initializer_may_write_through_data_or_numpy(fill):
    assert nn.Linear(2, 1, weight_init=fill).weight.tolist() == [[1, 1]]
