"""Transposed convolutions, norms, resampling, bags and losses against PyTorch, across their options.

The operation table checks their second derivatives, strides and half types.
"""

import itertools
import pickle

import numpy as np
import pytest

import dyngraph as dg
from dyngraph import nn
from dyngraph.nn import functional as F

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
RNG = np.random.RandomState(0)
SIGNS = np.array([1, -1, -1, 1, 1, -1])


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch", reason="PyTorch is the oracle for this test")


def x(*shape):
    return RNG.standard_normal(shape)


def shares(*shape):
    return RNG.uniform(0.05, 0.95, shape)


def host(tensor):
    return tensor.detach().cpu().numpy().copy()


def case(name, *args, on, **kwargs):
    """Arrays among the arguments become tensors. `on` is the input, or a list of them."""
    shown = [*map(str, args), *(k if callable(v) or np.ndim(v) else f"{k}={v}" for k, v in kwargs.items())]
    inputs = on if isinstance(on, list) else [on]
    return pytest.param(name, args, kwargs, inputs, id=f"{name}({','.join(shown)})".replace(" ", ""))


def spatial_cases(rank):
    size, each = (5, 4, 3)[:rank], (3, 2, 2)[:rank]
    batch, single = x(2, 4, *size), x(4, *size)
    up, norm = f"ConvTranspose{rank}d", f"InstanceNorm{rank}d"
    yield case(up, 4, 3, 3, on=batch)
    yield case(up, 4, 6, each, 2, 1, 1, groups=2, bias=False, dilation=2, on=single)
    yield case(up, 4, 2, 3, stride=3, padding=1, on=[batch, tuple(3 * n - 1 for n in size)])
    yield case(up, 4, 2, 2, stride=2, on=[single, (2, *(2 * n + 1 for n in size))])
    yield case(norm, 4, on=batch)
    yield case(norm, 4, 0.1, 0.3, True, True, on=batch)
    yield case(norm, 4, momentum=None, affine=True, track_running_stats=True, bias=False, on=single)
    yield case("GroupNorm", (1, 2, 4)[rank - 1], 4, eps=0.1, affine=rank > 1, bias=rank > 2, on=batch)
    yield case("LocalResponseNorm", rank + 1, 0.5, k=2, on=batch)
    yield case(f"ConstantPad{rank}d", 2, 1.5, on=batch)
    for kind in ("Zero", "Reflection", "Replication", "Circular"):
        yield case(f"{kind}Pad{rank}d", 2, on=single)
        yield case(f"{kind}Pad{rank}d", (1, 0, 2, 1, 0, 2)[: 2 * rank], on=batch)


def bag_cases(mode):
    flat, table = np.array([1, 2, 4, 1, 1, 3, 0, 2]), np.array([[1, 1, 1], [4, 0, 1], [2, 2, 3]])
    for options in ({}, {"padding_idx": 1}, {"max_norm": 1.0, "norm_type": 1.0}):
        yield case("EmbeddingBag", 5, 3, mode=mode, **options, on=table)
        yield case("EmbeddingBag", 5, 3, mode=mode, **options, on=[flat, np.array([0, 0, 3, 5, 8])])
    offsets = np.array([0, 2, 2, 8], "int32")
    yield case("EmbeddingBag", 5, 3, mode=mode, include_last_offset=True, on=[flat.astype("int32"), offsets])
    yield case("EmbeddingBag", 5, 3, mode=mode, on=[flat[:0], np.array([0, 0])])
    if mode == "sum":
        yield case("EmbeddingBag", 5, 3, mode=mode, padding_idx=-1, on=[flat, np.array([0, 3]), x(8)])
        yield case("EmbeddingBag", 5, 3, mode=mode, on=[table, None, x(3, 3)])


def loss_cases(reduction):
    pair, soft, triplet = [x(6, 3), x(6, 3)], [x(6, 3), shares(6, 3)], [x(6, 3), x(6, 3), x(6, 3)]
    counts, classes = np.arange(18).reshape(6, 3) % 5, np.arange(6) % 3
    for name, inputs, variants in [
        ("BCELoss", [shares(6, 3), shares(6, 3)], [{"weight": shares(6, 1)}]),
        ("BCEWithLogitsLoss", soft, [{"weight": shares(6, 3)}, {"weight": shares(6, 1), "pos_weight": shares(3)}]),
        ("MultiLabelSoftMarginLoss", soft, [{"weight": shares(3)}]),
        ("SoftMarginLoss", [x(6), SIGNS], []),
        ("KLDivLoss", soft, [{"log_target": True}]),
        ("SmoothL1Loss", pair, [{"beta": 0.0}, {"beta": 0.4}]),
        ("HuberLoss", pair, [{"delta": 1.7}]),
        ("PoissonNLLLoss", [shares(6, 3), counts + 0.5], [{"full": True}, {"log_input": False, "eps": 0.1}]),
        ("GaussianNLLLoss", [*pair, shares(6, 3)], [{"full": True, "eps": 0.5}]),
        *(("GaussianNLLLoss", [*pair, var], []) for var in (shares(6), shares(6, 1), 0.7)),
        ("MarginRankingLoss", [x(6), x(6), SIGNS], [{"margin": 0.5}]),
        ("HingeEmbeddingLoss", [x(2, 6), SIGNS], [{"margin": 0.2}]),
        ("CosineEmbeddingLoss", [*pair, SIGNS], [{"margin": -0.5}]),
        ("CosineEmbeddingLoss", [x(3), x(3), np.array(1)], []),
        ("TripletMarginLoss", triplet, [{"margin": 0.3, "p": 3, "eps": 0.1}, {"swap": True, "p": 1}]),
        ("TripletMarginWithDistanceLoss", triplet, [{"distance_function": squared_distance, "swap": True}]),
        ("MultiMarginLoss", [x(6, 3), classes], [{"p": 2, "margin": 0.5, "weight": shares(3)}]),
        ("MultiMarginLoss", [x(3), np.array(2)], []),
        ("MultiLabelMarginLoss", [x(3, 4), np.array([[3, 0, -1, 1], [-1, 2, 2, 2], [1, 1, 2, 1]])], []),
        ("MultiLabelMarginLoss", [x(3), np.array([2, -1, 0])], []),
    ]:
        yield from (case(name, reduction=reduction, **options, on=inputs) for options in ({}, *variants))


def squared_distance(a, b):
    return (a - b).square().sum(-1)


ON_BOTH_DEVICES = [
    case("Upsample", scale_factor=2, on=x(1, 2, 2, 3)),
    case("Upsample", (2, 5), mode="bicubic", on=x(1, 1, 4, 3)),
    case("InstanceNorm1d", 2, track_running_stats=True, on=x(2, 2, 3)),
    case("EmbeddingBag", 3, 2, mode="max", on=[np.array([0, 2, 2, 1]), np.array([0, 3, 3])]),
]
CASES = [
    *ON_BOTH_DEVICES,
    *(each for rank in (1, 2, 3) for each in spatial_cases(rank)),
    *(each for mode in ("sum", "mean", "max") for each in bag_cases(mode)),
    *(each for reduction in ("mean", "sum", "none") for each in loss_cases(reduction)),
    case("KLDivLoss", reduction="batchmean", on=[x(6, 3), shares(6, 3)]),
    case("BCELoss", size_average=False, on=[shares(3), shares(3)]),
    case("SmoothL1Loss", reduce=False, on=[x(3, 1), x(3)]),
    case("GroupNorm", 2, 6, on=x(3, 6)),
    case("RMSNorm", 4, on=1e-8 * x(2, 3, 4)),
    case("RMSNorm", (3, 4), 0.1, on=x(2, 3, 4)),
    case("RMSNorm", 4, elementwise_affine=False, on=x(4)),
    case("UpsamplingNearest2d", (5, 2), on=x(1, 2, 3, 3)),
    case("UpsamplingBilinear2d", scale_factor=(2, 1.5), on=x(1, 2, 3, 3)),
    case("PixelShuffle", 2, on=x(2, 1, 8, 2, 3)),
    case("PixelUnshuffle", 3, on=x(2, 3, 6)),
    case("Unfold", (2, 3), (2, 1), (0, 1), (1, 2), on=x(2, 2, 5, 6)),
    case("Unfold", 2, on=x(2, 3, 3)),
    case("Fold", (5, 6), (2, 3), (2, 1), (0, 1), (1, 2), on=x(2, 12, 9)),
    case("Fold", 3, 2, on=x(8, 4)),
    case("Bilinear", 2, 3, 4, on=[x(5, 6, 2), x(5, 6, 3)]),
    case("Bilinear", 2, 3, 1, bias=False, on=[x(2), x(3)]),
    case("CosineSimilarity", -1, on=[x(4, 1, 3), x(5, 3)]),
    case("CosineSimilarity", 0, on=[x(3), x(5, 3)]),
    case("PairwiseDistance", 1.5, 0.1, True, on=[x(4, 3), x(3)]),
    case("PairwiseDistance", np.inf, on=[x(3), x(3)]),
]


def build(engine, name, args, kwargs):
    options = {k: engine.tensor(v) if isinstance(v, np.ndarray) else v for k, v in kwargs.items()}
    return getattr(engine.nn, name)(*args, **options)


def outcome(engine, function, values, device="cpu", parameters=()):
    """The result, and the gradients of a weighted sum of it."""
    inputs = [
        engine.tensor(each, device=device, requires_grad=each.dtype.kind == "f")
        if isinstance(each, np.ndarray)
        else each
        for each in values
    ]
    output = function(*inputs)
    leaves = [each for each in (*inputs, *parameters) if getattr(each, "requires_grad", False)]
    seed = engine.tensor(np.array(np.random.RandomState(1).standard_normal(tuple(output.shape))), device=device)
    return [host(each) for each in (output, *engine.autograd.grad(output, leaves, seed.to(output.dtype)))]


def observe(engine, device, name, args, kwargs, inputs):
    """All that a call in training mode and one in evaluation mode give."""
    rng, layer = np.random.RandomState(1), build(engine, name, args, kwargs).double().to(device)
    for parameter in layer.parameters():
        parameter.data.copy_(engine.tensor(rng.standard_normal(tuple(parameter.shape)), device=device))
    seen = [outcome(engine, layer.train(mode), inputs, device, list(layer.parameters())) for mode in (True, False)]
    return [*seen[0], *seen[1], *map(host, layer.state_dict().values())], list(layer.state_dict())


def assert_all_close(found, expected, tolerance=1e-9, note=""):
    for place, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance, err_msg=f"{note} item {place}", strict=True)


@pytest.mark.parametrize(("name", "args", "kwargs", "inputs"), CASES)
def test_a_layer_agrees_with_pytorch(torch, name, args, kwargs, inputs):
    (ours, keys), (theirs, their_keys) = (observe(each, "cpu", name, args, kwargs, inputs) for each in (dg, torch))
    assert keys == their_keys
    assert_all_close(ours, theirs)
    layer = build(dg, name, args, kwargs)
    assert repr(pickle.loads(pickle.dumps(layer))) == repr(layer)


@pytest.mark.parametrize(("name", "args", "kwargs", "inputs"), ON_BOTH_DEVICES)
def test_cuda_agrees_with_the_cpu(cuda, name, args, kwargs, inputs):
    assert_all_close(*(observe(dg, device, name, args, kwargs, inputs)[0] for device in ("cuda", "cpu")))


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("ConvTranspose2d", (8, 300, 3, 1, 0, 0, 2)),
        ("Bilinear", (4, 9, 300)),
        ("EmbeddingBag", (40, 30)),
        ("GroupNorm", (2, 4)),
        ("RMSNorm", (4,)),
        ("InstanceNorm2d", (4, 1e-5, 0.1, True, True)),
    ],
)
def test_initial_values_are_distributed_as_pytorchs_unless_an_initializer_is_given(torch, name, args):
    dg.manual_seed(0)
    torch.manual_seed(0)
    ours, theirs = (build(engine, name, args, {}).state_dict() for engine in (dg, torch))
    for key, expected in theirs.items():
        quantiles = [np.quantile(host(values), [0.05, 0.95]) for values in (ours[key], expected)]
        np.testing.assert_allclose(*quantiles, rtol=0.15, err_msg=key)
    fills = {f"{key}_init": nn.initializer.Constant(3.0) for key in ("weight", "bias") if key in ours}
    assert all((parameter == 3).all() for parameter in build(dg, name, args, fills).parameters())


def test_a_transposed_convolutions_fans_follow_the_data_and_not_the_weights_layout():
    assert nn.ConvTranspose2d(4, 6, 3, groups=2).weight.fans == nn.Conv2d(4, 6, 3, groups=2).weight.fans == (18, 54)


@pytest.mark.parametrize(
    ("mode", "rank"),
    [
        *itertools.product(["nearest", "nearest-exact", "area"], [1, 2, 3]),
        *[("linear", 1), ("bilinear", 2), ("bicubic", 2), ("trilinear", 3)],
    ],
)
def test_interpolate_agrees_with_pytorch(torch, mode, rank):
    image = x(2, 2, *(7, 5, 3)[:rank])
    targets = [
        *({"size": size[:rank]} for size in [(7, 5, 3), (14, 10, 6), (3, 11, 3), (1, 2, 1), (16, 2, 4)]),
        *({"scale_factor": factor} for factor in [2, 0.6, 1.7, (2.3, 0.45, 1)[:rank]]),
        {"scale_factor": 1.7, "recompute_scale_factor": True},
    ]
    corners = [False, True] if "linear" in mode or mode == "bicubic" else [None]
    for target, align, antialias in itertools.product(targets, corners, {False, mode in ("bilinear", "bicubic")}):
        options = {"mode": mode, "align_corners": align, "antialias": antialias, **target}
        ours, theirs = (
            outcome(engine, lambda x, e=engine, o=options: e.nn.functional.interpolate(x, **o), [image])
            for engine in (dg, torch)
        )
        assert_all_close(ours, theirs, note=str(options))


@pytest.mark.parametrize(
    ("mode", "antialias"), [("nearest", False), ("nearest-exact", False), ("bilinear", False), ("bicubic", True)]
)
def test_a_factor_that_rounds_to_a_whole_one_samples_as_in_pytorch(torch, mode, antialias):
    image, options = x(1, 1, 70, 90), {"scale_factor": (1.013, 2.007), "mode": mode, "antialias": antialias}
    ours, theirs = (engine.nn.functional.interpolate(engine.tensor(image), **options) for engine in (dg, torch))
    assert_all_close([host(ours)], [host(theirs)])


def test_nearest_rounds_places_on_a_border_as_pytorch_does(torch):
    for old, new in itertools.product([2, 14, 26, 224], range(1, 100)):
        row = np.arange(old, dtype="float32").reshape(1, 1, -1)
        expected = torch.nn.functional.interpolate(torch.tensor(row), new)
        assert F.interpolate(dg.tensor(row), new).tolist() == expected.tolist(), (old, new)


def test_a_result_of_unchanged_size_is_still_a_copy():
    image = dg.ones(1, 1, 2, 2)
    for result in (F.interpolate(image, 2), F.pixel_shuffle(image, 1), F.pixel_unshuffle(image, 1), F.unfold(image, 1)):
        result.zero_()
    assert image.sum().item() == 4


def test_a_bags_maximum_sends_its_gradient_to_the_first_of_equal_rows():
    table = dg.ones(3, 1, requires_grad=True)
    F.embedding_bag(dg.tensor([2, 0, 1, 0]), table, dg.tensor([0, 2]), mode="max").sum().backward()
    assert table.grad.tolist() == [[0], [1], [1]]


def test_a_bag_scales_gradients_by_frequency():
    table = dg.ones(3, 1, requires_grad=True)
    F.embedding_bag(dg.tensor([2, 0, 2, 2]), table, dg.tensor([0, 1]), None, 2, True, "sum").sum().backward()
    assert table.grad.tolist() == [[1], [0], [1]]


def test_a_pretrained_bag_takes_its_options_in_pytorchs_order():
    table = dg.ones(3, 2)
    bag = nn.EmbeddingBag.from_pretrained(table, True, None, 2.0, False, "sum", False, True, 1)
    assert (bag.mode, bag.include_last_offset, bag.padding_idx, bag.weight.requires_grad) == ("sum", True, 1, False)
    assert bag.weight.data_ptr() == table.data_ptr()


def test_a_weighted_huber_loss_divides_by_the_number_of_elements():
    assert F.huber_loss(dg.ones(2), dg.zeros(2), weight=dg.tensor([1.0, 3.0])).item() == 1


INF = np.inf


@pytest.mark.parametrize(
    ("name", "input", "target", "losses", "slopes"),
    [
        ("binary_cross_entropy", [0, 1, 0, 1], [1, 0, 0, 1], [100, 100, 0, 0], [-1e12, 1e12, 0, 0]),
        ("binary_cross_entropy", [1e-10], [0], [1e-10], [1]),
        ("binary_cross_entropy_with_logits", [INF, -INF, 1e30], [1, 0, 0], [0, 0, 1e30], [0, 0, 1]),
        ("binary_cross_entropy_with_logits", [40, -40], [1, 0], [np.exp(-40)] * 2, [-np.exp(-40), np.exp(-40)]),
        ("soft_margin_loss", [1e4, -1e4], [-1, -1], [1e4, 0], [1, 0]),
        ("kl_div", [-INF, -2], [0, 1], [0, 2], [0, -1]),
        ("smooth_l1_loss", [1e30, -INF, 0], [0, 0, 0], [1e30, INF, 0], [1, -1, 0]),
        ("huber_loss", [1e30, -INF, 0], [0, 0, 0], [1e30, INF, 0], [1, -1, 0]),
        ("poisson_nll_loss", [-INF], [0], [0], [0]),
    ],
)
def test_a_loss_is_right_at_extreme_inputs(name, input, target, losses, slopes):
    input = dg.tensor(input, dtype=dg.float32, requires_grad=True)
    found = getattr(F, name)(input, dg.tensor(target, dtype=dg.float32), reduction="none")
    np.testing.assert_allclose(host(found), losses, rtol=1e-6)
    np.testing.assert_allclose(host(dg.autograd.grad(found.sum(), input)[0]), slopes, rtol=1e-6)


@pytest.mark.parametrize(("dtype", "large"), [(dg.float32, 1e30), (dg.float16, 1e4)])
def test_vectors_of_huge_or_zero_length_give_finite_results(dtype, large):
    vectors = dg.tensor([[3 * large, 4 * large], [0, 0]], dtype=dtype)
    for found, expected in [
        (F.normalize(vectors), [[0.6, 0.8], [0, 0]]),
        (F.rms_norm(vectors, (2,)) / 2**0.5, [[0.6, 0.8], [0, 0]]),
        (F.cosine_similarity(vectors, vectors), [1, 0]),
        (F.cosine_embedding_loss(vectors, vectors, dg.ones(2), reduction="none"), [0, 1]),
    ]:
        assert found.dtype is dtype
        np.testing.assert_allclose(host(found), expected, atol=2e-3)


def ones(*shape):
    return dg.ones(*shape)


def bag(offsets, **options):
    return F.embedding_bag(dg.tensor([0, 1, 1]), ones(2, 2), offsets and dg.tensor(offsets), **options)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: nn.ConvTranspose1d(1, 1, 2, padding_mode="reflect"), ValueError, "ConvTranspose1d.*reflect"),
        (lambda: nn.ConvTranspose1d(1, 1, 2, 2)(ones(1, 3), [8]), ValueError, r"from \[6\] to \[7\]"),
        (lambda: nn.GroupNorm(3, 4), ValueError, "GroupNorm.*3.*4"),
        (lambda: F.group_norm(ones(2, 4), 3), RuntimeError, "group_norm.*3"),
        (lambda: nn.InstanceNorm1d(2)(ones(3, 2, 1)), ValueError, "instance_norm.*more than 1"),
        (lambda: nn.InstanceNorm2d(2, affine=True)(ones(3, 2, 2)), ValueError, "2 channels"),
        (lambda: nn.RMSNorm(3)(ones(3, 2)), RuntimeError, r"rms_norm.*\(3, 2\)"),
        (lambda: bag(None), ValueError, "embedding_bag.*offsets"),
        (lambda: bag([1]), RuntimeError, "embedding_bag: offsets"),
        (lambda: bag([0, 2, 1]), RuntimeError, "embedding_bag: offsets"),
        (lambda: bag([0, 4]), RuntimeError, "embedding_bag: offsets"),
        (lambda: bag([0], mode="min"), ValueError, "embedding_bag.*min"),
        (lambda: bag([0], per_sample_weights=ones(3)), NotImplementedError, "embedding_bag.*mean"),
        (lambda: F.interpolate(ones(1, 1, 2)), ValueError, "either size or scale_factor"),
        (lambda: F.interpolate(ones(1, 1, 2), (2, 2)), ValueError, r"interpolate.*\(2, 2\)"),
        (lambda: F.interpolate(ones(1, 1, 2), 2.5), TypeError, "interpolate.*2.5"),
        (lambda: F.interpolate(ones(1, 1, 2), scale_factor=0.1), RuntimeError, "interpolate.*0.1"),
        (lambda: F.interpolate(ones(1, 1, 2), 3, mode="bilinear"), NotImplementedError, "4-d"),
        (lambda: F.interpolate(ones(1, 1, 2), 3, align_corners=True), ValueError, "align_corners"),
        (lambda: F.interpolate(ones(1, 1, 2), 3, mode="linear", antialias=True), ValueError, "antialias"),
        (lambda: F.pixel_shuffle(ones(3, 2, 2), 2), RuntimeError, "pixel_shuffle.*3"),
        (lambda: F.pixel_unshuffle(ones(3, 2, 3), 2), RuntimeError, "pixel_unshuffle.*3"),
        (lambda: F.unfold(ones(1, 2, 2), 3), RuntimeError, "unfold.*does not fit"),
        (lambda: F.fold(ones(4, 3), 3, 2), RuntimeError, r"fold.*\(4, 3\)"),
        (lambda: F.bilinear(ones(2), ones(2), ones(1, 2, 3)), RuntimeError, r"bilinear.*\(1, 2, 3\)"),
        (lambda: F.binary_cross_entropy(ones(2, 1), ones(2)), ValueError, r"\(2, 1\).*\(2,\)"),
        (lambda: F.binary_cross_entropy(ones(2) * 2, ones(2)), RuntimeError, "between 0 and 1"),
        (lambda: F.binary_cross_entropy(ones(2) * np.nan, ones(2)), RuntimeError, "between 0 and 1"),
        (lambda: F.binary_cross_entropy(ones(2), -ones(2)), RuntimeError, "between 0 and 1"),
        (lambda: F.binary_cross_entropy(ones(2), ones(2), ones(2, 1)), RuntimeError, "weight"),
        (lambda: F.kl_div(ones(2), ones(2), reduction="all"), ValueError, "batchmean"),
        (lambda: F.smooth_l1_loss(ones(2), ones(2), beta=-1), RuntimeError, "beta"),
        (lambda: F.huber_loss(ones(2), ones(2), delta=0), RuntimeError, "delta"),
        (lambda: F.gaussian_nll_loss(ones(2), ones(2), -ones(2)), ValueError, "negative"),
        (lambda: F.gaussian_nll_loss(ones(2, 3), ones(2, 3), ones(3)), ValueError, r"\(3,\)"),
        (lambda: F.margin_ranking_loss(ones(2, 1), ones(2, 1), ones(2)), RuntimeError, "equally many"),
        (lambda: F.triplet_margin_loss(ones(2), ones(2), ones(2), 0), ValueError, "margin"),
        (lambda: F.multi_margin_loss(ones(2), dg.tensor(2)), (IndexError, RuntimeError), "multi_margin_loss"),
        (lambda: F.multilabel_margin_loss(ones(2), dg.tensor([0, -2])), RuntimeError, "multilabel_margin_loss"),
    ],
)
def test_bad_input_gets_a_clear_error(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_bad_probability_on_cuda_raises_at_the_next_wait(cuda):
    loss = F.binary_cross_entropy(dg.full((2,), 2.0, device="cuda"), dg.ones(2, device="cuda"))
    with pytest.raises(RuntimeError, match="between 0 and 1"):
        loss.item()


@pytest.mark.parametrize("error", [ValueError, RuntimeError])
@pytest.mark.parametrize("name", ["adaptive_avg_pool2d", "adaptive_max_pool3d"])
def test_adaptive_pools_refuse_a_wrong_rank_with_both_of_pytorchs_errors(name, error):
    with pytest.raises(error, match=rf"{name}: .* got shape \(3, 4\)"):
        getattr(dg.nn.functional, name)(dg.ones(3, 4), 2)
