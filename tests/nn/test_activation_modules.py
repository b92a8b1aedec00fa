"""The activation layers."""

import copy
import inspect
import pickle

import numpy as np
import pytest

import dyngraph as dg
import dyngraph.nn.functional as F
from dyngraph import nn

VALUES = np.random.RandomState(0).uniform(-8, 8, (2, 4, 6))
# layer: its arguments, none of them the default
SHARED = {
    **dict.fromkeys(["Sigmoid", "LogSigmoid", "Tanh", "Softsign", "Tanhshrink", "Softmax2d"], ()),
    **dict.fromkeys(["ReLU", "ReLU6", "SELU", "SiLU", "Mish", "Hardsigmoid", "Hardswish"], (True,)),
    **dict.fromkeys(["LeakyReLU", "ELU", "CELU"], (0.3, True)),
    **dict.fromkeys(["Softmax", "Softmin", "LogSoftmax", "GLU"], (1,)),
    **dict.fromkeys(["Hardshrink", "Softshrink"], (2.0,)),
    **dict.fromkeys(["Hardtanh", "Threshold", "RReLU"], (0.25, 2.0, True)),
    "GELU": ("tanh",),
    "Softplus": (2.0, 3.0),
    "PReLU": (4, 0.5),
}
OURS = {
    "BReLU": (F.brelu, (1, 3)),
    "ThresholdedReLU": (F.thresholded_relu, (2,)),
    "SoftReLU": (F.soft_relu, (2,)),
    "STanh": (F.stanh, (0.5, 2)),
    "Swish": (F.swish, (2,)),
    "HardSigmoid": (F.hard_sigmoid, (0.1, 0.4)),
    "HardSwish": (F.hard_swish, (5, 4, 2)),
}


def test_every_layer_is_tested():
    assert {*SHARED, *OURS} == set(nn.modules.activation.__all__)


@pytest.mark.parametrize("name", SHARED)
def test_a_layer_has_the_arguments_attributes_and_results_of_pytorch(name, device):
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")
    ours, theirs = (getattr(library, name)(*SHARED[name]).double().eval() for library in (nn, torch.nn))
    x, reference = dg.tensor(VALUES, device=device), torch.tensor(VALUES)
    y, wanted = ours.to(device)(x), theirs(reference)
    np.testing.assert_allclose(y.detach().cpu().numpy(), wanted.detach().numpy(), rtol=1e-9, atol=1e-12)
    assert (y is x) == (wanted is reference)

    arguments, their_arguments = (inspect.signature(type(each)).parameters for each in (ours, theirs))
    for key, their_key in zip(list(arguments)[: len(SHARED[name])], their_arguments, strict=False):
        assert (key, arguments[key].default) == (their_key, their_arguments[their_key].default)
        assert getattr(ours, key) == getattr(theirs, key)


@pytest.mark.parametrize("name", OURS)
def test_a_layer_that_pytorch_lacks_applies_its_function(name, device):
    function, options = OURS[name]
    x = dg.tensor(VALUES, device=device)
    assert dg.equal(getattr(nn, name)()(x), function(x))
    assert dg.equal(getattr(nn, name)(*options)(x), function(x, *options))


@pytest.mark.parametrize("name", SHARED)
def test_a_layer_survives_pickling_and_copying(name):
    layer = getattr(nn, name)(*SHARED[name]).double().eval()
    for twin in (pickle.loads(pickle.dumps(layer)), copy.deepcopy(layer)):
        assert repr(twin) == repr(layer)
        assert dg.equal(twin(dg.tensor(VALUES)), layer(input=dg.tensor(VALUES)))


def test_an_option_can_be_changed_later():
    layer, x = nn.LeakyReLU(), dg.tensor([-2.0, 1.0])
    layer.negative_slope, layer.inplace = 0.5, True
    assert layer(x) is x
    assert x.tolist() == [-1, 1]


def test_a_layer_shows_its_options():
    layers = [nn.ReLU(), nn.ELU(inplace=True), nn.GELU(), nn.Softmax(dim=0), nn.PReLU(3)]
    shown = ["ReLU()", "ELU(alpha=1.0, inplace=True)", "GELU(approximate='none')", "Softmax(dim=0)"]
    assert list(map(repr, layers)) == [*shown, "PReLU(num_parameters=3)"]


@pytest.mark.parametrize(("base", "function"), [(nn.Tanh, F.tanh), (nn.ELU, F.elu), (nn.ReLU, F.relu)])
def test_a_layer_can_be_subclassed_and_hooked(base, function):
    class Scaled(base):
        def __init__(self, scale):
            super().__init__()
            self.scale = scale

        def forward(self, input):
            return self.scale * super().forward(input)

    x, plain = dg.tensor(VALUES), base()
    plain.register_forward_hook(lambda module, inputs, output: 2 * output)
    assert dg.equal(Scaled(2)(x), 2 * function(x))
    assert dg.equal(plain(x), 2 * function(x))


def test_rrelu_is_random_only_in_training(device):
    layer, x = nn.RReLU(0.25, 0.75), dg.full((50,), -2.0, device=device)
    assert len(set(layer(x).tolist())) > 40
    assert set(layer.eval()(x).tolist()) == {-1}


def test_prelu_learns_a_slope_for_each_channel(device):
    layer = nn.PReLU(4, device=device, dtype=dg.float64)
    layer(dg.tensor(VALUES, device=device)).sum().backward()
    assert list(layer.state_dict()) == ["weight"]
    assert layer.weight.tolist() == [0.25] * 4
    np.testing.assert_allclose(layer.weight.grad.cpu().numpy(), np.minimum(VALUES, 0).sum((0, 2)))


def test_prelu_starts_and_resets_by_its_initializer():
    layer = nn.PReLU(2, weight_init=nn.initializer.Constant(0.5))
    assert layer.weight.tolist() == [0.5, 0.5]
    layer.weight.data.zero_()
    layer.reset_parameters()
    assert layer.weight.tolist() == [0.5, 0.5]


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: nn.Hardtanh(2, 1), ValueError, "min_val=2, max_val=1"),
        (lambda: nn.GELU("fast"), RuntimeError, "'fast'"),
        (lambda: nn.ReLU6(5.0), TypeError, "inplace must be a bool"),
        (lambda: nn.Tanh(inplace=True), TypeError, "Tanh: .*inplace"),
        (lambda: nn.Threshold(1), TypeError, "Threshold: .*value"),
        (lambda: nn.PReLU(-1), RuntimeError, "num_parameters"),
        (lambda: nn.PReLU(init=0.1, weight_init=nn.init.zeros_), ValueError, "not both"),
        (lambda: nn.Softmax2d()(dg.ones(2, 3)), ValueError, r"shape \(2, 3\)"),
    ],
)
def test_a_bad_argument_is_refused_at_once(build, error, message):
    with pytest.raises(error, match=message):
        build()
