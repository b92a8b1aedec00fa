"""Shapes that reach each of the CPU's methods for products, convolution, attention, recurrence, norms and ordering."""

import itertools
import math

import numpy as np
import pytest

import dyngraph as dg

F = dg.nn.functional
RNG = np.random.default_rng(0)


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="PyTorch is the oracle for this test")


@pytest.fixture(params=[False, True], ids=["direct", "winograd"])
def either_method(request):
    dg.set_winograd_enabled(request.param)
    yield
    dg.set_winograd_enabled(False)


def normal(*shape):
    return RNG.standard_normal(shape).astype("float32")


def value_and_gradients(engine, function, arrays, dtype):
    inputs = [engine.tensor(array, dtype=getattr(engine, dtype), requires_grad=True) for array in arrays]
    result = function(engine, *inputs)
    upstream = np.random.default_rng(1).standard_normal(tuple(result.shape)).astype(dtype)
    gradients = engine.autograd.grad(result, inputs, engine.tensor(upstream))
    return [each.detach().numpy() for each in (result, *gradients)]


def check(torch, function, *arrays, error=2e-5, dtype="float32"):
    """Errors count against each result's scale, and the bits must not depend on the threads."""
    expected = value_and_gradients(torch, function, arrays, "float64")
    runs, before = [], dg.get_num_threads()
    try:
        for threads in (1, 2, 3):
            dg.set_num_threads(threads)
            runs.append(value_and_gradients(dg, function, arrays, dtype))
    finally:
        dg.set_num_threads(before)
    for found, *again, right in zip(*runs, expected, strict=True):
        assert {each.tobytes() for each in again} == {found.tobytes()}
        np.testing.assert_allclose(found, right, rtol=0, atol=error * max(right.std(), 0.1))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("rows", [1, 2, 5, 8, 9, 13, 33, 97])
@pytest.mark.parametrize("depth, columns", [(301, 523), (2100, 70), (9, 1031)])
def test_few_rows_against_a_large_matrix(torch, rows, depth, columns, dtype):
    def twice(engine, x, weight, bias):
        return engine.nn.functional.linear(x, weight, bias) + x @ weight.t().contiguous()

    check(torch, twice, normal(rows, depth), normal(columns, depth), normal(columns), dtype=dtype)


@pytest.mark.parametrize("padding", [0, 1, 2, (0, 1), 3])
@pytest.mark.parametrize(
    "image, outputs",
    [((2, 16, 8, 8), 16), ((3, 19, 13, 18), 37), ((1, 70, 7, 7), 50), ((5, 16, 36, 31), 17), ((19, 16, 30, 60), 16)],
)
def test_three_by_three_filters_stay_within_a_ten_thousandth(torch, image, outputs, padding, either_method):
    arrays = normal(*image) + 1, normal(outputs, image[1], 3, 3), normal(outputs)
    check(torch, lambda engine, *x: engine.nn.functional.conv2d(*x, padding=padding), *arrays, error=1e-4)


def test_only_winograds_method_lets_a_pixel_outside_the_window_matter(either_method):
    x, weight = dg.tensor(normal(1, 16, 8, 8)), dg.tensor(normal(16, 16, 3, 3))
    before = F.conv2d(x, weight)
    x[..., 4:] = -1e9
    assert dg.equal(F.conv2d(x, weight)[..., :2], before[..., :2]) != dg.is_winograd_enabled()


def test_a_nan_reaches_only_the_pixels_whose_window_holds_it(either_method):
    x = dg.ones(1, 16, 8, 8)
    x[0, 3, 2, 2] = math.nan
    spoilt = F.conv2d(x, dg.ones(16, 16, 3, 3), padding=1).isnan()
    assert spoilt[..., 1:4, 1:4].all() and spoilt.sum() == 16 * 9


@pytest.mark.parametrize(
    "image, filters, options",
    [
        ((9, 37, 19, 21), (37, 1, 3, 3), {"groups": 37, "padding": 1}),
        ((2, 5, 11, 9), (10, 1, 5, 3), {"groups": 5, "stride": 2, "padding": (2, 0)}),
        ((2, 54, 10, 10), (72, 3, 3, 3), {"groups": 18, "dilation": 2, "padding": 3}),
        ((3, 20, 300), (20, 1, 4), {"groups": 20, "padding": 3}),
        ((1, 6, 5, 6, 7), (6, 1, 3, 2, 3), {"groups": 6, "padding": 1, "stride": (1, 2, 3)}),
        ((2, 9, 70, 23), (3, 9, 3, 5), {"padding": (0, 2), "dilation": (2, 1)}),
        ((2, 66, 40, 9), (10, 33, 3, 3), {"groups": 2}),
        ((2, 3, 41, 37), (20, 3, 7, 7), {"stride": 2, "padding": 3}),
        ((13, 40, 7, 7), (300, 40, 1, 1), {}),
        ((131, 17, 2, 2), (128, 17, 3, 3), {"padding": 1}),
        ((45, 9, 15, 15), (21, 9, 3, 3), {"stride": 2}),
        ((5, 9, 4, 4), (21, 9, 4, 4), {"stride": 3}),
        ((5, 9, 2, 2), (21, 9, 2, 2), {"padding": "same"}),
        ((3, 19, 13, 15), (37, 19, 1, 1), {}),
        ((3, 7, 1500), (1, 7, 1), {}),
        ((1, 3, 20, 20), (3, 1, 17, 17), {"groups": 3, "padding": 8}),
    ],
)
@pytest.mark.filterwarnings("ignore:Using padding")
def test_convolutions_with_few_channels_or_pixels(torch, image, filters, options):
    def convolve(engine, *operands):
        return getattr(engine.nn.functional, f"conv{len(image) - 2}d")(*operands, **options)

    check(torch, convolve, normal(*image), normal(*filters), normal(filters[0]))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("mask", [None, "causal", "bool", "rows"])
@pytest.mark.parametrize("length, source", [(1, 300), (4, 5), (37, 37), (211, 130), (100, 277)])
def test_attention_across_strips_and_blocks(torch, length, source, mask, dtype):
    given = {"bool": RNG.random((3, length, source)) < 0.7, "rows": RNG.random((length, 1)) < 0.7}.get(mask)

    def attend(engine, q, k, v):
        seen = None if given is None else engine.tensor(given)
        return engine.nn.functional.scaled_dot_product_attention(q.transpose(1, 2), k, v, seen, 0, mask == "causal")

    check(torch, attend, normal(2, length, 3, 21), normal(2, 3, source, 21), normal(1, 3, source, 18), dtype=dtype)


@pytest.mark.parametrize("causal", [False, True])
def test_the_attention_kernel_drops_what_its_composition_drops(causal):
    operands = [dg.tensor(normal(2, *shape), requires_grad=True) for shape in ((101, 8), (533, 8), (533, 5))]
    result = F.scaled_dot_product_attention(*operands, dropout_p=0.4, is_causal=causal).square().sum()
    composed = dg.autograd.grad(result, operands, create_graph=True)
    for fused, right in zip(dg.autograd.grad(result, operands), composed, strict=True):
        np.testing.assert_allclose(fused.numpy(), right.detach().numpy(), atol=1e-4)


@pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM"])
@pytest.mark.parametrize("width, repeats", [(70, 3), (270, 1)])
def test_wide_recurrent_layers_over_packed_sequences(torch, kind, width, repeats):
    shapes = {name: p.shape for name, p in getattr(dg.nn, kind)(5, width, bidirectional=True).named_parameters()}
    weights = [normal(*shape) / math.sqrt(width) for shape in shapes.values()]

    def run(engine, x, *parameters):
        layer = getattr(engine.nn, kind)(5, width, bidirectional=True).to(x.dtype)
        packed = engine.nn.utils.rnn.pack_padded_sequence(x, np.repeat([6, 6, 5, 3, 3, 3, 2, 1, 1], repeats).tolist())
        call = torch.func.functional_call if engine is torch else dg.nn.utils.stateless.functional_call
        outputs, state = call(layer, dict(zip(shapes, parameters, strict=True)), (packed,))
        return engine.cat([outputs.data.flatten(), *(part.flatten() for part in state)])

    check(torch, run, normal(6, 9 * repeats, 5), *weights)


@pytest.mark.parametrize("shape", [(700, 3, 5), (47, 2, 7, 7), (9, 3, 30, 30), (3, 2, 1500)])
def test_batch_norm_joins_the_moments_of_samples_that_drift_apart(torch, shape):
    def normalize(engine, x, weight, bias):
        return engine.nn.functional.batch_norm(x, None, None, weight, bias, training=True)

    x = (normal(*shape).T + np.linspace(1000, 1030, shape[0], dtype="float32")).T
    check(torch, normalize, x, normal(shape[1]), normal(shape[1]))


def test_batch_norm_of_many_equal_samples_is_exactly_its_bias():
    x = dg.full((301, 2, 7, 7), 0.1, dtype=dg.float64)
    assert not F.batch_norm(x, None, None, training=True).any()


@pytest.mark.parametrize("planes", [(1, 3), (5, 7)])
def test_max_pooling_clears_reused_memory_for_its_gradient(torch, planes):
    def pool(engine, x):
        engine.full_like(x, math.nan)
        return engine.nn.functional.max_pool2d(x, 3, 2)

    check(torch, pool, normal(*planes, 30, 31))


@pytest.mark.parametrize("size, stride, padding", [(2, 2, 0), (2, 2, 1), (3, 2, 0), (3, 2, 1), (3, 1, 1), (4, 3, 2)])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_max_pooling_takes_the_first_maximum_or_the_last_nan(torch, size, stride, padding, dtype):
    for width, ceil_mode in itertools.product([4, 7, 9, 16, 17, 31, 32, 35, 70], [False, True]):
        x = RNG.choice([-np.inf, -1, 0, 1, np.nan], (2, 5, 6, width), p=[0.6, 0.1, 0.1, 0.15, 0.05]).astype(dtype)
        for window in [(size, stride, padding), ((1, size), (2, stride), (0, padding))]:
            found = F.max_pool2d(dg.tensor(x), *window, 1, ceil_mode, True)
            expected = torch.nn.functional.max_pool2d(torch.tensor(x), *window, 1, ceil_mode, True)
            np.testing.assert_array_equal(found[0], expected[0].numpy())
            np.testing.assert_array_equal(found[1], expected[1].numpy())


@pytest.mark.parametrize("stride, dilation, groups", [(1, 1, 1), ((2, 1, 1), (1, 2, 1), 1), (1, 2, 2)])
def test_volumes_with_few_output_channels(torch, stride, dilation, groups):
    def convolve(engine, x, weight, bias):
        return engine.nn.functional.conv3d(x, weight, bias, stride, (1, 0, 2), dilation, groups)

    check(torch, convolve, normal(2, 4, 9, 45, 30), normal(2, 4 // groups, 3, 2, 3), normal(2))


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_softmax_down_a_middle_dimension(torch, name):
    check(torch, lambda engine, x: getattr(x, name)(1), normal(3, 21, 19, 17) * 3)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64", "int8"])
@pytest.mark.parametrize("length", [1, 17, 64, 65, 1000, 5003])
@pytest.mark.parametrize("descending", [False, True])
def test_every_way_of_sorting_is_stable(dtype, length, descending):
    x = (RNG.standard_normal((4, length)) * 20).round(1)
    x[1].sort()
    if dtype.startswith("float"):
        x[2] = RNG.choice([math.nan, -math.nan, 0.0, -0.0, math.inf, -math.inf, 1e-40], length)
    x = x.astype(dtype)
    ranks = np.stack([np.unique(row, return_inverse=True)[1] for row in x])
    expected = np.argsort(-ranks if descending else ranks, 1, kind="stable")
    assert np.array_equal(dg.tensor(x).argsort(1, descending).numpy(), expected)
    for k in {0, 1, length // 25, length // 2}:
        assert np.array_equal(dg.tensor(x).topk(k, 1, descending).indices.numpy(), expected[:, :k])


def test_a_bad_index_leaves_an_in_place_sum_undone():
    table = dg.zeros(4, 2)
    with pytest.raises(IndexError, match="index 4"):
        table.index_add_(0, dg.tensor([0, 4]), dg.ones(2, 2))
    assert not table.any()


def test_a_crowded_row_of_a_large_table_is_added_up_accurately():
    count = 200_000
    table = dg.zeros(1000, 16).index_add_(0, dg.zeros(count).long(), dg.full((count, 16), 0.1))
    assert table[0].tolist() == pytest.approx([count * 0.1] * 16, rel=1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_transposed_operands_of_pointwise_operations(torch, dtype):
    check(
        torch, lambda engine, a, b: a.permute(2, 0, 1).tanh() * b.mT, normal(9, 31, 40), normal(40, 31, 9), dtype=dtype
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_long_rows_against_one_value_each(torch, dtype):
    def combine(engine, x, row, channel):
        return (engine.addcmul(channel, x[..., 1:], row) * row - x[..., :1]).sum((0, 2))

    check(torch, combine, normal(7, 5, 1014), normal(7, 5, 1), normal(5, 1), dtype=dtype, error=1e-4)
