"""Every layer and loss against PyTorch: values, two orders of gradient, and state."""

import copy
import pickle

import numpy as np
import pytest

import dyngraph as dg
from dyngraph import nn

RNG = np.random.RandomState(0)


def x(*shape):
    return RNG.standard_normal(shape)


def labels(classes, *shape):
    return np.array(RNG.permutation(int(np.prod(shape))) % classes, dtype="int64").reshape(shape)


def case(name, *args, on, **kwargs):
    """Arrays among the arguments become tensors. `on` is the input, or a list of them."""
    inputs = on if isinstance(on, list) else [on]
    shown = [*map(str, args), *(k if isinstance(v, np.ndarray) else f"{k}={v}" for k, v in kwargs.items())]
    return pytest.param(name, args, kwargs, inputs, id=f"{name}({','.join(shown)}){inputs[0].shape}".replace(" ", ""))


def spatial_cases(rank):
    size, each = (7, 6, 5)[:rank], (3, 2, 2)[:rank]
    batch, single = x(2, 4, *size), x(4, *size)
    conv, most, mean = f"Conv{rank}d", f"MaxPool{rank}d", f"AvgPool{rank}d"
    return [
        case(conv, 4, 3, 3, on=batch),
        case(conv, 4, 6, each, stride=2, padding=1, groups=2, bias=False, on=single),
        case(conv, 4, 4, 2, dilation=2, padding="valid", groups=4, on=batch),
        *(
            case(conv, 4, 2, each, padding=padding, padding_mode=mode, on=batch)
            for mode in ("zeros", "reflect", "replicate", "circular")
            for padding in ("same", each)
        ),
        case(most, 2, on=batch),
        case(most, each, stride=2, padding=1, ceil_mode=True, on=single),
        case(most, 2, stride=1, dilation=2, return_indices=True, on=batch),
        case(mean, 2, on=single),
        case(mean, 3, stride=2, padding=1, ceil_mode=True, on=batch),
        case(mean, each, padding=1, count_include_pad=False, on=batch),
        case(f"AdaptiveAvgPool{rank}d", 1, on=batch),
        case(f"AdaptiveAvgPool{rank}d", each, on=single),
        case(f"AdaptiveMaxPool{rank}d", 4, return_indices=True, on=batch),
        case(f"BatchNorm{rank}d", 4, on=batch),
        case(f"BatchNorm{rank}d", 4, eps=0.1, momentum=None, affine=False, on=batch),
        case(f"BatchNorm{rank}d", 4, track_running_stats=False, on=batch),
    ]


def loss_cases(reduction):
    weight, how = RNG.uniform(0.5, 2, 5), {"reduction": reduction}
    indexed = [
        [x(6, 5), labels(5, 6)],
        [x(3, 5, 2, 4), labels(5, 3, 2, 4)],
        [x(5), np.array(3)],
    ]
    soft = [[x(*shape), RNG.uniform(size=shape)] for shape in [(6, 5), (3, 5, 2), (5,)]]
    return [
        *(
            case(name, **how, **options, on=inputs)
            for name in ("CrossEntropyLoss", "NLLLoss")
            for options in ({}, {"ignore_index": 1}, {"weight": weight, "ignore_index": 0})
            for inputs in indexed
        ),
        *(
            case("CrossEntropyLoss", **how, label_smoothing=0.2, ignore_index=2, **options, on=inputs)
            for options in ({}, {"weight": weight})
            for inputs in indexed
        ),
        *(
            case("CrossEntropyLoss", **how, **options, on=inputs)
            for options in ({}, {"weight": weight, "label_smoothing": 0.3})
            for inputs in soft
        ),
        *(
            case(name, **how, ignore_index=-1, on=[x(6, 5), labels(5, 6) - 1])
            for name in ("CrossEntropyLoss", "NLLLoss")
        ),
        *(case(name, **how, on=[x(3, 4), x(3, 4)]) for name in ("MSELoss", "L1Loss")),
    ]


CASES = [
    case("Identity", 3, unused=True, on=x(2, 3)),
    case("Flatten", on=x(2, 3, 4)),
    case("Flatten", 0, 1, on=x(2, 3, 4)),
    case("Unflatten", 1, (2, -1), on=x(2, 6)),
    *(case("Linear", 4, 3, on=x(*batch, 4)) for batch in [(), (5,), (2, 5), (2, 1, 3), (0,)]),
    case("Linear", np.int64(4), 3, bias=False, on=x(5, 4)),
    *(each for rank in (1, 2, 3) for each in spatial_cases(rank)),
    case("AvgPool2d", 2, divisor_override=3, on=x(1, 2, 4, 4)),
    case("AdaptiveAvgPool2d", (None, 2), on=x(1, 2, 4, 5)),
    case("BatchNorm1d", 3, momentum=0.5, on=x(5, 3)),
    case("BatchNorm2d", 3, on=x(5, 3, 1, 1)),
    case("LayerNorm", 4, on=x(4)),
    case("LayerNorm", 4, bias=False, on=x(3, 4)),
    case("LayerNorm", 4, elementwise_affine=False, on=x(2, 3, 4)),
    case("LayerNorm", (3, 4), eps=0.1, on=x(2, 3, 4)),
    case("Embedding", 5, 3, on=labels(5, 2, 4)),
    case("Embedding", 5, 3, on=np.array(2)),
    case("Embedding", 5, 3, padding_idx=-1, on=labels(5, 8).astype("int32")),
    case("Embedding", 5, 3, max_norm=1.5, norm_type=1.0, on=labels(4, 2, 3)),
    *(each for reduction in ("mean", "sum", "none") for each in loss_cases(reduction)),
    case("MSELoss", size_average=False, on=[x(3), x(3)]),
    case("NLLLoss", reduce=False, on=[x(2, 5), labels(5, 2)]),
    case("CrossEntropyLoss", on=[x(2, 5), labels(5, 2).astype("uint8")]),
]


def host(tensor):
    return tensor.detach().cpu().numpy().copy()


def build(engine, name, args, kwargs):
    options = {k: engine.tensor(v) if isinstance(v, np.ndarray) else v for k, v in kwargs.items()}
    return getattr(engine.nn, name)(*args, **options)


def observe(engine, device, name, args, kwargs, arrays):
    """All that two calls in training mode and one in evaluation mode give."""
    rng, seen = np.random.RandomState(1), {}
    layer = build(engine, name, args, kwargs).double().to(device)
    with engine.no_grad():
        for parameter in layer.parameters():
            parameter.copy_(engine.tensor(rng.standard_normal(tuple(parameter.shape)), device=device))
    inputs = [engine.tensor(array, device=device, requires_grad=array.dtype.kind == "f") for array in arrays]
    leaves = [tensor for tensor in (*inputs, *layer.parameters()) if tensor.requires_grad]
    for call, (training, twice) in enumerate([(True, False), (True, True), (False, True)]):
        output = layer.train(training)(*inputs)
        if isinstance(output, tuple):
            output, positions = output
            seen[call, "positions"] = host(positions)
        seen[call, "output"] = host(output)
        factors = engine.tensor(np.array(rng.standard_normal(tuple(output.shape))), device=device)
        grads = engine.autograd.grad((output.sin() * factors).sum(), leaves, create_graph=twice)
        seen |= {(call, "gradient", index): host(grad) for index, grad in enumerate(grads)}
        if twice:
            grads = engine.autograd.grad(sum(grad.square().sum() for grad in grads), leaves)
            seen |= {(call, "second", index): host(grad) for index, grad in enumerate(grads)}
    return seen | {key: host(value) for key, value in layer.state_dict().items()}


@pytest.mark.filterwarnings("ignore:Using padding='same'", "ignore:size_average and reduce")
@pytest.mark.parametrize(("name", "args", "kwargs", "inputs"), CASES)
def test_a_layer_agrees_with_pytorch(name, args, kwargs, inputs, device):
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")
    ours, theirs = observe(dg, device, name, args, kwargs, inputs), observe(torch, "cpu", name, args, kwargs, inputs)
    assert list(ours) == list(theirs)
    for key, expected in theirs.items():
        np.testing.assert_allclose(ours[key], expected, rtol=1e-7, atol=1e-8, err_msg=str(key), strict=True)


@pytest.mark.parametrize(("name", "args", "kwargs", "inputs"), CASES)
def test_a_pickled_layer_in_half_precision_follows_float32(name, args, kwargs, inputs):
    def first_output(layer, dtype):
        tensors = [
            dg.tensor(array).half().to(dtype) if array.dtype.kind == "f" else dg.tensor(array) for array in inputs
        ]
        output = layer.to(dtype)(*tensors)
        return output[0] if isinstance(output, tuple) else output

    dg.manual_seed(0)
    layer = build(dg, name, args, kwargs).half()
    twin = pickle.loads(pickle.dumps(layer))
    assert repr(twin) == repr(layer)
    half, single = first_output(twin, dg.float16), first_output(layer, dg.float32)
    assert (half.dtype, single.dtype) == (dg.float16, dg.float32)
    np.testing.assert_allclose(host(half), host(single), rtol=2e-3, atol=1e-3)


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
@pytest.mark.parametrize("widths", [(0, 0, 0, 0), (1, 2, 3, 0), (-1, 2, 1, -2)])
def test_pad_agrees_with_pytorch(mode, widths, device):
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")
    values, value = x(2, 5, 6), 1.5 if mode == "constant" else None
    expected = torch.nn.functional.pad(torch.tensor(values), widths, mode, value)
    actual = nn.functional.pad(dg.tensor(values, device=device), widths, mode, value)
    np.testing.assert_array_equal(host(actual), host(expected), strict=True)


@pytest.mark.parametrize("name", ["mse_loss", "l1_loss"])
def test_a_weighted_distance_is_the_weighted_mean(name):
    a, b, weight = x(3, 4), x(3, 4), RNG.uniform(size=(3, 4))
    loss = getattr(nn.functional, name)(dg.tensor(a), dg.tensor(b), weight=dg.tensor(weight))
    assert loss.item() == pytest.approx(np.average(abs(a - b) ** (2 if name == "mse_loss" else 1), weights=weight))


def test_a_half_precision_loss_survives_squares_that_overflow():
    errors = dg.tensor([400.0, 0, 0, 0], dtype=dg.float16)
    assert nn.functional.mse_loss(errors, dg.zeros_like(errors)).item() == 40000


def test_broadcasting_a_target_warns():
    with pytest.warns(UserWarning, match=r"\(3, 1\).*\(3,\)"):
        assert nn.functional.mse_loss(dg.ones(3, 1), dg.zeros(3), reduction="sum").item() == 9


@pytest.mark.parametrize("options", [{}, {"label_smoothing": 0.1}, {"weight": dg.ones(2)}])
def test_an_ignored_row_changes_nothing_whatever_it_holds(options):
    logits = dg.tensor([[0.5, -1.0], [-np.inf, np.nan]], requires_grad=True)
    loss = nn.functional.cross_entropy(logits, dg.tensor([1, -100]), **options)
    alone = nn.functional.cross_entropy(logits[:1], dg.tensor([1]), **options)
    assert loss.item() == alone.item()
    assert dg.autograd.grad(loss, logits)[0].tolist() == dg.autograd.grad(alone, logits)[0].tolist()


def test_an_impossible_class_costs_nothing_where_its_probability_is_zero():
    assert nn.functional.cross_entropy(dg.tensor([[0.0, -np.inf]]), dg.tensor([[1.0, 0.0]])).item() == 0


def test_scaling_by_frequency_averages_the_gradients_of_a_row(device):
    layer = nn.Embedding(4, 1, padding_idx=0, scale_grad_by_freq=True, device=device)
    rows = layer(dg.tensor([[1, 2], [1, 0]], device=device))
    rows.backward(dg.tensor([[[2.0], [5.0]], [[4.0], [7.0]]], device=device))
    assert layer.weight.grad.tolist() == [[0], [3], [5], [0]]


def test_an_empty_batch_leaves_the_running_statistics_alone():
    layer = nn.BatchNorm1d(2)
    assert layer(dg.zeros(0, 2)).shape == (0, 2)
    assert (layer.running_mean.tolist(), layer.running_var.tolist()) == ([0, 0], [1, 1])


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("Dropout", "dropout"),
        *((f"Dropout{rank}d", f"dropout{rank}d") for rank in (1, 2, 3)),
        ("AlphaDropout", "alpha_dropout"),
        ("FeatureAlphaDropout", "feature_alpha_dropout"),
    ],
)
def test_a_dropout_layer_acts_only_in_training(name, function, device):
    layer, ones = getattr(nn, name)(0.3), dg.ones(8, 8, 2, device=device)
    dg.manual_seed(0)
    expected = getattr(nn.functional, function)(ones, 0.3, True).tolist()
    dg.manual_seed(0)
    assert layer(ones).tolist() == expected != ones.tolist()
    assert layer.eval()(ones) is ones


# Initial values

WEIGHTED = [
    ("Linear", (30, 200), (30, 200)),
    ("Conv1d", (10, 200, 3), (30, 600)),
    ("Conv2d", (10, 200, (2, 3), 1, 0, 1, 2), (30, 1200)),
    ("Conv3d", (5, 200, (1, 2, 3)), (30, 1200)),
    ("Embedding", (200, 30), (200, 30)),
    ("LayerNorm", (6,), (6, 6)),
    ("BatchNorm2d", (6,), (6, 6)),
]


@pytest.mark.parametrize(("name", "args", "fans"), WEIGHTED)
def test_default_weights_are_distributed_like_pytorchs(name, args, fans):
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")
    dg.manual_seed(0)
    torch.manual_seed(0)
    ours, theirs = (getattr(engine.nn, name)(*args).state_dict() for engine in (dg, torch))
    for key in theirs:
        a, b = (np.quantile(host(state[key]), [0.02, 0.25, 0.75, 0.98]) for state in (ours, theirs))
        np.testing.assert_allclose(a, b, atol=(0.3 if key == "bias" else 0.08) * abs(b).max())


@pytest.mark.parametrize(("name", "args", "fans"), WEIGHTED)
def test_given_initializers_see_the_fans_and_the_weight_keeps_them(name, args, fans, device):
    options = {} if name == "Embedding" else {"bias_init": nn.initializer.Constant(3)}
    layer = getattr(nn, name)(
        *args, weight_init=lambda t: t.fill_(t.fans[0]), device=device, dtype="float64", **options
    )
    for twin in (layer, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert twin.weight.dtype is dg.float64 and twin.weight.is_leaf and twin.weight.requires_grad
        assert twin.float().weight.fans == fans
        assert (twin.weight == fans[0]).all() and (not options or (twin.bias == 3).all())


def test_reset_parameters_uses_the_given_initializer_or_says_that_it_is_lost():
    layer = nn.Linear(1, 1, weight_init=lambda t: t.fill_(7))
    layer.weight.detach().zero_()
    layer.reset_parameters()
    assert layer.weight.item() == 7
    with pytest.raises(RuntimeError, match="weight_init could not be pickled"):
        pickle.loads(pickle.dumps(layer)).reset_parameters()


def test_the_padding_row_starts_as_zeros_and_a_pretrained_table_is_kept():
    assert nn.Embedding(2, 1, padding_idx=1, weight_init=nn.init.ones_).weight.tolist() == [[1], [0]]
    layer = nn.Embedding.from_pretrained(dg.tensor([[1.0], [2.0]]), padding_idx=1)
    assert layer(dg.tensor([1])).tolist() == [[2]] and not layer.weight.requires_grad


# Errors

F, z = nn.functional, dg.zeros
ERRORS = [
    (lambda: nn.Linear(2.5, 3), TypeError, "in_features.*2.5"),
    (lambda: nn.Linear(2, -3), RuntimeError, "out_features.*-3"),
    (lambda: nn.Linear(2, 3, dtype="int64"), RuntimeError, "floating-point"),
    (lambda: nn.Linear(2, 3)(z(4, 5)), RuntimeError, r"\(4, 5\).*\(3, 2\)"),
    (lambda: nn.Linear(2, 3)(None), TypeError, "linear.*None"),
    (lambda: nn.Linear(2, 3, weight_init="xavier"), TypeError, "weight_init.*xavier"),
    (lambda: nn.Linear(2, 3, weight_init=nn.initializer.HeNormal), TypeError, "initializer object"),
    (lambda: nn.Linear(2, 3, weight_init=dg.ones_like), ValueError, "in place"),
    (lambda: nn.Linear(2, 3, bias=False, bias_init=nn.init.ones_), ValueError, "has no bias"),
    (lambda: nn.Conv2d(3, 4, 1, groups=2), ValueError, "groups=2"),
    (lambda: nn.Conv2d(3, 4, (1, 2, 3)), ValueError, "kernel_size"),
    (lambda: nn.Conv2d(3, 4, 3, padding="full"), ValueError, "full"),
    (lambda: nn.Conv2d(3, 4, 3, stride=2, padding="same"), ValueError, "stride"),
    (lambda: nn.Conv2d(3, 4, 3, padding_mode="wrap"), ValueError, "wrap"),
    (lambda: nn.Conv2d(3, 4, 3)(z(1, 2, 5, 5)), RuntimeError, "does not fit"),
    (lambda: nn.MaxPool2d(3)(z(1, 1, 2, 2)), RuntimeError, "max_pool2d.*too large"),
    (lambda: nn.BatchNorm2d(3)(z(2, 3)), ValueError, "BatchNorm2d.*4-d"),
    (lambda: nn.BatchNorm1d(3)(z(1, 3)), ValueError, "per channel"),
    (lambda: nn.BatchNorm1d(1).eval()(z(2, 3)), RuntimeError, r"running_mean of shape \(3,\)"),
    (lambda: F.batch_norm(z(2, 3), None, None), RuntimeError, "training=True"),
    (lambda: nn.LayerNorm(3)(z(2, 4)), RuntimeError, r"\(2, 4\).*\(3,\)"),
    (lambda: F.layer_norm(z(2, 3), (2, 3), z(3, 2)), RuntimeError, "weight of shape"),
    (lambda: nn.Embedding(3, 2, padding_idx=3), AssertionError, "padding_idx 3"),
    (lambda: nn.Embedding(3, 2)(dg.tensor([3])), IndexError, "embedding.*out of"),
    (lambda: nn.Embedding(3, 2)(dg.tensor([-1])), IndexError, "embedding.*out of"),
    (lambda: nn.Embedding(3, 2)(z(1)), RuntimeError, "embedding.*float32"),
    (lambda: nn.Dropout(1.5), ValueError, "1.5"),
    (lambda: F.pad(z(3), (3, 0), "reflect"), RuntimeError, "reflect"),
    (lambda: F.pad(z(3), (1, 1, 1)), RuntimeError, "pair"),
    (lambda: F.mse_loss(z(2), z(2), reduction="avg"), ValueError, "avg"),
    (lambda: F.mse_loss(z(2), None), TypeError, "mse_loss.*None"),
    (lambda: F.cross_entropy(z(2, 3), None), TypeError, "cross_entropy.*None"),
    (lambda: F.cross_entropy(z(2, 3), z(3).long()), ValueError, r"\(2, 3\).*\(3,\)"),
    (lambda: F.cross_entropy(z(2, 3), z(2)), RuntimeError, "int64.*float32"),
    (lambda: F.cross_entropy(z(2, 3), z(2).long(), z(2)), RuntimeError, "3 classes"),
    (lambda: F.cross_entropy(z(2, 3), z(2, 3), ignore_index=1), RuntimeError, "ignore_index"),
    (lambda: F.cross_entropy(z(2, 3), z(2).long(), label_smoothing=2), RuntimeError, "label_smoothing"),
    (lambda: F.cross_entropy(z(1, 3), dg.tensor([3])), IndexError, "cross_entropy.*out of"),
    (lambda: F.nll_loss(z(1, 3), dg.tensor([-1])), IndexError, "nll_loss.*out of"),
]


@pytest.mark.parametrize(("action", "error", "message"), ERRORS)
def test_bad_input_is_named(action, error, message):
    with pytest.raises(error, match=message):
        action()


def test_a_convolution_takes_arrays_for_its_sizes():
    layer = nn.Conv2d(1, 1, np.array(3), padding=np.array([1, 2]))
    assert (layer.kernel_size, layer.padding) == ((3, 3), (1, 2))


def test_layer_norm_asks_for_a_sequence_of_sizes():
    with pytest.raises(TypeError, match="layer_norm: normalized_shape must be a sequence"):
        nn.functional.layer_norm(dg.ones(2, 3), 3)
