"""Activations beside PyTorch's, their in-place forms, their random draws and what they refuse."""

import inspect
import math
import pickle
import re
from functools import partial

import numpy as np
import pytest

import dyngraph as dg
import dyngraph.nn.functional as F

# Every kink of the options below, and points between and beyond them.
POINTS = np.concatenate([np.arange(-7, 7.25, 0.25), [-0.0, -30, -19, 19, 30]])
SHARED = [
    ("relu", {}),
    ("relu6", {}),
    ("elu", {}),
    ("elu", {"alpha": -0.5}),
    ("selu", {}),
    ("celu", {"alpha": 2.0}),
    ("celu", {"alpha": -8.0}),
    ("leaky_relu", {}),
    ("leaky_relu", {"negative_slope": 3.0}),
    ("rrelu", {}),
    ("rrelu", {"lower": 0.2, "upper": 0.6}),
    ("gelu", {}),
    ("gelu", {"approximate": "tanh"}),
    ("logsigmoid", {}),
    ("hardshrink", {}),
    ("hardshrink", {"lambd": 2.0}),
    ("softshrink", {}),
    ("softshrink", {"lambd": 0.0}),
    ("tanhshrink", {}),
    ("softsign", {}),
    ("softplus", {}),
    ("softplus", {"beta": 2.0, "threshold": 3.1}),
    ("softplus", {"beta": -0.5}),
    ("tanh", {}),
    ("sigmoid", {}),
    ("hardsigmoid", {}),
    ("hardswish", {}),
    ("hardtanh", {}),
    ("hardtanh", {"min_val": -2.0, "max_val": 0.25}),
    ("silu", {}),
    ("mish", {}),
    ("threshold", {"threshold": 0.5, "value": 4.0}),
    ("glu", {}),
    ("softmax", {"dim": 0}),
    ("softmin", {"dim": 0}),
    ("log_softmax", {"dim": -1}),
]
IN_PLACE = [(name, options) for name, options in SHARED if "inplace" in inspect.signature(getattr(F, name)).parameters]


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="PyTorch is the oracle for this test")


def host(t):
    return t.detach().double().cpu().numpy()


def two_orders(library, function, *inputs):
    """The value, then first and second derivatives for each input, under weights that differ by element."""
    y = function(*(each.requires_grad_() for each in inputs))
    weights = library.linspace(1, 2, y.numel(), dtype=y.dtype, device=y.device).reshape(y.shape)
    fused = library.autograd.grad(y, inputs, weights, retain_graph=True)
    recorded = library.autograd.grad(y, inputs, weights, create_graph=True)
    total = sum((first * each).sum() for first, each in zip(recorded, inputs, strict=True))
    return [host(each) for each in (y, *fused, *recorded, *library.autograd.grad(total, inputs))]


def assert_all_close(found, wanted, **tolerances):
    for ours, theirs in zip(found, wanted, strict=True):
        np.testing.assert_allclose(ours, theirs, strict=True, **tolerances)


@pytest.mark.parametrize(("name", "options"), SHARED)
def test_value_and_two_derivatives_match_pytorch_at_kinks_too(name, options, device, torch):
    ours, theirs = getattr(F, name), getattr(torch.nn.functional, name)
    found = two_orders(dg, lambda x: ours(x, **options), dg.tensor(POINTS, device=device))
    if name == "hardsigmoid":  # PyTorch has no second derivative for it
        wanted = two_orders(torch, lambda x: torch.nn.functional.relu6(x + 3) / 6, torch.tensor(POINTS))
    else:
        wanted = two_orders(torch, lambda x: theirs(x, **options), torch.tensor(POINTS))
    assert_all_close(found, wanted, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(("name", "options"), SHARED)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 2e-3), ("bfloat16", 2e-2)])
def test_half_precision_value_and_gradients_follow_float64(name, options, dtype, tolerance, device):
    def results(dtype):
        x = dg.tensor(POINTS, dtype=dtype, device=device)
        return two_orders(dg, lambda x: getattr(F, name)(x, **options), x)[:3]

    found, wanted = results(dtype), results("float64")
    assert_all_close(found, wanted, rtol=tolerance, atol=2 * tolerance)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_bound_that_half_precision_cannot_hold_still_stops_the_gradient(dtype, device):
    for bound in (0.1, 0.7):  # each type rounds one of them down
        x = dg.tensor([-2.0, 0.0625, 2.0], dtype=dtype, device=device, requires_grad=True)
        (F.hardtanh(x, -bound, bound) + F.brelu(x, -bound, bound) + F.relu6(x, threshold=bound)).sum().backward()
        assert x.grad.tolist() == [0, 3, 0]


ACTIVATIONS = [
    name
    for name, value in vars(F).items()
    if isinstance(value, dg._core.Op) and re.search("activation|pointwise\\.", value.__wrapped__.__module__)
]


def test_arguments_have_the_names_order_and_defaults_of_pytorch(torch):
    def described(function):
        return [(each.name, each.default) for each in inspect.signature(function).parameters.values()]

    theirs = {name: getattr(torch.nn.functional, name, None) for name in ACTIVATIONS}
    written_in_python = {name: function for name, function in theirs.items() if inspect.isfunction(function)}
    assert len(written_in_python) > 20
    for name, function in written_in_python.items():
        assert described(getattr(F, name))[: len(described(function))] == described(function), name


@pytest.mark.parametrize(
    ("name", "defaults"),
    [
        ("brelu", {"t_min": 0, "t_max": 24}),
        ("soft_relu", {"threshold": 40}),
        ("stanh", {"scale_a": 0.67, "scale_b": 1.7159}),
        ("thresholded_relu", {"threshold": 1}),
        ("hard_shrink", {"threshold": 0.5}),
        ("hard_swish", {"threshold": 6, "scale": 6, "offset": 3}),
        ("hard_sigmoid", {"slope": 0.2, "offset": 0.5}),
        ("swish", {"beta": 1}),
    ],
)
def test_defaults_that_pytorch_does_not_supply(name, defaults, device):
    function, x = getattr(F, name), dg.linspace(-50, 50, 401, device=device)
    assert dg.equal(function(x), function(x, **defaults))
    assert dg.equal(function(x), function(x, *defaults.values()))


def test_functions_pickle_by_name():
    for name in ACTIVATIONS:
        assert pickle.loads(pickle.dumps(getattr(F, name))) is getattr(F, name)


# In place


@pytest.mark.parametrize(("name", "options"), IN_PLACE)
def test_in_place_on_a_view_gives_the_same_value_and_derivatives(name, options, device):
    function = getattr(F, name)

    def overwriting(x):
        y = x * 1
        part = y[::2]
        assert function(part, **options, inplace=True) is part
        return y

    def copying(x):
        y = x * 1
        y[::2] = function(x[::2], **options)
        return y

    found, wanted = (two_orders(dg, each, dg.tensor(POINTS, device=device)) for each in (overwriting, copying))
    assert_all_close(found, wanted, rtol=1e-14)


@pytest.mark.parametrize(("name", "options"), [(name, options) for name, options in SHARED if hasattr(F, name + "_")])
def test_the_underscore_form_overwrites_its_input(name, options, device):
    x = dg.tensor(POINTS, device=device)
    wanted = getattr(F, name)(x, **options)
    np.testing.assert_array_equal(host(x), POINTS)
    assert getattr(F, name + "_")(x, **options) is x
    assert dg.equal(x, wanted)


@pytest.mark.parametrize(("name", "options"), IN_PLACE)
def test_in_place_refuses_a_leaf_and_leaves_it_whole(name, options):
    x = dg.tensor(POINTS, requires_grad=True)
    with pytest.raises(RuntimeError, match=f"{name}_: a leaf"):
        getattr(F, name)(x, **options, inplace=True)
    np.testing.assert_array_equal(host(x), POINTS)


def test_overwriting_a_saved_result_is_caught_in_backward():
    y = F.sigmoid(dg.ones(3, requires_grad=True))
    with pytest.raises(RuntimeError, match=r"sigmoid.*elu_"):
        F.elu(y, inplace=True).sum().backward()


# Functions that are more than a row


@pytest.mark.parametrize(
    ("shape", "weights"),
    [((), (1,)), ((5,), (1,)), ((5,), ()), ((4, 3), (3,)), ((3, 3, 3), (3,)), ((2, 3, 4, 5), (1,)), ((0, 3, 2), (3,))],
)
def test_prelu_matches_pytorch(shape, weights, device, torch):
    random = np.random.RandomState(0)
    x, weight = random.uniform(-1, 1, shape), random.uniform(-1, 1, weights)
    found = two_orders(dg, F.prelu, *(dg.tensor(np.array(each), device=device) for each in (x, weight)))
    assert_all_close(found, two_orders(torch, torch.prelu, *(torch.tensor(each) for each in (x, weight))), atol=1e-12)


def test_first_derivatives_match_pytorch_where_its_second_ones_take_the_other_side(device, torch):
    for function in (lambda F, x: F.softplus(x, 2, 3), lambda F, x: F.prelu(x, x[:1] / 10)):
        found = two_orders(dg, partial(function, F), dg.tensor(POINTS, device=device))
        wanted = two_orders(torch, partial(function, torch.nn.functional), torch.tensor(POINTS))
        assert_all_close(found[:3], wanted[:3])


def test_rrelu_draws_a_slope_for_each_element_and_differentiates_with_it(device):
    x = dg.tensor([-2.0, 3.0] * 2000, device=device, requires_grad=True)
    y = F.rrelu(x, 0.1, 0.3, training=True, generator=dg.Generator(device).manual_seed(1))
    y.sum().backward()
    slopes = host(x.grad)
    np.testing.assert_array_equal(host(y), slopes * host(x))
    assert (slopes[1::2] == 1).all()
    np.testing.assert_allclose(np.sort(slopes[::2]), np.linspace(0.1, 0.3, 2000), atol=0.01)
    assert dg.equal(y, F.rrelu_(x * 1, 0.1, 0.3, True, generator=dg.Generator(device).manual_seed(1)))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_hard_gumbel_samples_are_one_hot_and_follow_the_logits(dtype, device):
    logits = dg.tensor([[0.0], [1.0], [-math.inf], [-1.0]], dtype=dtype, device=device)
    generator = dg.Generator(device).manual_seed(2)
    y = F.gumbel_softmax(logits.expand(4, 20000), tau=5, hard=True, dim=0, generator=generator)
    assert y.dtype == logits.dtype
    assert set(np.unique(host(y))) == {0, 1}
    assert (host(y).sum(0) == 1).all()
    np.testing.assert_allclose(host(y).mean(1), host(logits.double().softmax(0))[:, 0], atol=0.012)


def test_a_hard_gumbel_sample_has_the_gradient_of_the_soft_one(device):
    def sample(tau, hard):
        def function(x):
            return F.gumbel_softmax(x, tau, hard, generator=dg.Generator(device).manual_seed(3))

        return two_orders(dg, function, dg.tensor(POINTS[:12].reshape(3, 4), device=device))

    soft, hard, cold = sample(1, False), sample(1, True), sample(0.5, False)
    np.testing.assert_array_equal(hard[0], np.eye(4)[soft[0].argmax(1)])
    assert_all_close(hard[1:], soft[1:])
    np.testing.assert_allclose(cold[0], soft[0] ** 2 / (soft[0] ** 2).sum(1, keepdims=True))


def test_a_gumbel_temperature_can_be_learned(device):
    tau = dg.tensor(0.7, device=device, requires_grad=True)
    F.gumbel_softmax(dg.zeros(5, device=device), tau).max().backward()
    assert tau.grad.item() < 0


@pytest.mark.parametrize("name", ["softmax", "softmin", "log_softmax"])
@pytest.mark.parametrize(("ndim", "dim"), [(1, 0), (2, 1), (3, 0), (4, 1)])
def test_a_missing_dim_is_guessed_as_pytorch_does_with_a_warning_at_the_caller(name, ndim, dim):
    x = dg.arange(2.0**ndim).reshape((2,) * ndim)
    with pytest.warns(UserWarning, match=f"{name}: no dim") as caught:
        assert dg.equal(getattr(F, name)(x), getattr(F, name)(x, dim))
    assert caught[0].filename == __file__


@pytest.mark.parametrize("name", ["softmax", "softmin", "log_softmax"])
def test_the_softmax_family_casts_first(name):
    x = dg.tensor([1, 2, 4], dtype="uint8")
    assert dg.equal(getattr(F, name)(x, 0, dtype=dg.float64), getattr(F, name)(x.double(), 0))


# Refusals


@pytest.mark.parametrize(
    ("name", "options", "error", "message"),
    [
        ("softshrink", {"lambd": -1}, RuntimeError, "lambd >= 0, got lambd=-1"),
        ("softshrink", {"lambd": math.nan}, RuntimeError, "lambd=nan"),
        ("hardtanh", {"min_val": 2}, ValueError, "min_val=2, max_val=1.0"),
        ("hardtanh_", {"min_val": 2}, ValueError, "min_val <= max_val"),
        ("hardtanh", {"max_val": None}, TypeError, "max_val must be a number"),
        ("brelu", {"t_min": 25}, ValueError, "t_min <= t_max"),
        ("relu6", {"threshold": -1}, ValueError, "threshold >= 0"),
        ("relu6", {"threshold": None}, TypeError, "threshold must be a number"),
        ("relu6", {"inplace": 5.0}, TypeError, "by keyword"),
        ("soft_relu", {"threshold": -1}, ValueError, "threshold >= 0"),
        ("celu", {"alpha": 0}, RuntimeError, "alpha != 0"),
        ("softplus", {"beta": 0}, ValueError, "beta != 0"),
        ("hard_swish", {"scale": 0}, ValueError, "scale != 0"),
        ("elu", {"alpha": "1"}, TypeError, "alpha must be a number"),
        ("elu", {"alpha": dg.ones((), requires_grad=True)}, TypeError, "alpha must be a number"),
        ("elu", {"beta": 1}, TypeError, "unexpected keyword"),
        ("threshold", {"threshold": 1}, TypeError, "missing.*value"),
        ("gelu", {"approximate": "fast"}, RuntimeError, "'fast'"),
        ("rrelu", {"lower": 0.5, "upper": 0.1}, RuntimeError, "lower=0.5, upper=0.1"),
        ("rrelu", {"upper": math.inf}, RuntimeError, "finite"),
        ("glu", {"dim": 1}, RuntimeError, r"dimension 1 of shape \(2, 3\)"),
        ("glu", {"dim": 2}, IndexError, "2"),
        ("softmin", {"dim": 2}, IndexError, "2"),
        ("gumbel_softmax", {"dim": 2}, IndexError, "2"),
        ("gumbel_softmax", {"tau": 0}, ValueError, "tau > 0"),
        ("prelu", {"weight": dg.ones(2)}, RuntimeError, r"3 channels, got shape \(2,\)"),
        ("prelu", {"weight": dg.ones(1, 3)}, RuntimeError, r"got shape \(1, 3\)"),
        ("prelu", {"weight": dg.ones(3).double()}, RuntimeError, "float64"),
        ("prelu", {"weight": 0.25}, TypeError, "expected a tensor"),
    ],
)
def test_a_bad_option_is_refused_by_name(name, options, error, message):
    with pytest.raises(error, match=f"^{name.rstrip('_')}.*{message}"):
        getattr(F, name)(dg.ones(2, 3), **options)


@pytest.mark.parametrize(("name", "options"), SHARED)
@pytest.mark.parametrize("input", [None, 1.0, [1.0, 2.0]])
def test_an_input_that_is_no_tensor_is_refused(name, options, input):
    with pytest.raises(TypeError, match=f"^{name}: expected a tensor"):
        getattr(F, name)(input, **options)


@pytest.mark.parametrize(("name", "options"), SHARED)
def test_empty_input_goes_forward_and_backward(name, options, device):
    x = dg.ones(3, 0, device=device, requires_grad=True)
    getattr(F, name)(x, **options).sum().backward()
    assert x.grad.shape == (3, 0)


def test_clamping_activations_keep_integers_whole():
    x = dg.tensor([-3, 2, 2**60 + 1])
    results = [F.relu6(x), F.hardtanh(x), F.threshold(x, 2, 7), F.threshold_(x.clone(), 2, 7), F.hardtanh_(x.clone())]
    assert all(each.dtype is dg.int64 for each in results)
    assert [each.tolist() for each in results] == [[0, 2, 6], [-1, 1, 1], *[[7, 7, 2**60 + 1]] * 2, [-1, 1, 1]]
    assert F.hardtanh(x, -1.5, 0.5).tolist() == [-1, 0, 0]
