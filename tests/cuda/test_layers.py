"""The layers' kernels against the CPU's: 16-bit operands, blocks and chunks, NaNs, and how much they launch."""

import contextlib
import math

import pytest
from cuda_comparison import TOLERANCES, check, normal, whole

import dyngraph as dg
from dyngraph import nn
from dyngraph._core.cuda import attention, convolution
from dyngraph.nn import functional as F

pytestmark = pytest.mark.usefixtures("cuda")
HALVES = [dg.float16, dg.bfloat16]


@pytest.fixture
def counted(machine):
    @contextlib.contextmanager
    def count():
        before, done = machine.counts.copy(), type(machine.counts)()
        yield done
        done.update(machine.counts - before)

    return count


def on_cuda(*tensors):
    return [tensor.cuda().requires_grad_() for tensor in tensors]


ATTENTIONS = {
    "plain": ((2, 3, 7, 4), (2, 3, 9, 4), {}),
    "causal": ((2, 11, 4), (2, 11, 4), {"is_causal": True}),
    "more keys than a causal mask shows": ((2, 5, 4), (2, 13, 4), {"is_causal": True}),
    "fewer keys": ((2, 13, 4), (2, 6, 4), {"is_causal": True, "scale": -0.3}),
    "shared keys": ((2, 3, 5, 4), (1, 1, 6, 4), {}),
    "groups": ((2, 4, 5, 4), (2, 2, 6, 4), {"enable_gqa": True}),
    "one query": ((3, 1, 1), (3, 5, 1), {}),
    "no batch": ((6, 3), (1, 3), {}),
    "dropout": ((3, 9, 4), (3, 7, 4), {"dropout_p": 0.4, "is_causal": True}),
}


@pytest.fixture(params=["whole", "in blocks"])
def blocks(request, monkeypatch):
    if request.param == "in blocks":
        for name, value in {"BLOCK_SCORES": 64, "CAUSAL_QUERIES": 4, "FEWEST_QUERIES": 3}.items():
            monkeypatch.setattr(attention, name, value)


@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
@pytest.mark.parametrize(("queries", "keys", "options"), ATTENTIONS.values(), ids=ATTENTIONS)
def test_attention(blocks, queries, keys, options, dtype):
    operands = normal(*queries, dtype=dtype), normal(*keys, dtype=dtype) / 2, normal(*keys[:-1], 5, dtype=dtype)
    check(lambda *operands: F.scaled_dot_product_attention(*operands, **options), *operands)


@pytest.mark.parametrize("shape", [(7, 9), (2, 1, 1, 9), (3, 7, 1), (2, 3, 7, 9)])
@pytest.mark.parametrize("dtype", [dg.float32, dg.bfloat16], ids=str)
def test_attention_with_a_mask_and_strided_operands(blocks, shape, dtype):
    visible = whole(3, *shape) > 0

    def attend(packed, mask):
        q, k, v = packed.permute(2, 0, 3, 1, 4)
        return F.scaled_dot_product_attention(q[:, :, :7], k, v, mask.detach())

    check(attend, normal(2, 9, 3, 3, 4, dtype=dtype), visible)
    check(attend, normal(2, 9, 3, 3, 4, dtype=dtype), normal(*shape).masked_fill(~visible, -math.inf))


def test_attention_over_more_keys_than_a_block_keeps():
    check(F.scaled_dot_product_attention, normal(2, 3), normal(8300, 3), normal(8300, 2))


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_attention_in_16_bits_has_second_derivatives(dtype):
    def gradient(q, k):
        return dg.autograd.grad(F.scaled_dot_product_attention(q, k, k).sum(), q, create_graph=True)[0]

    check(gradient, normal(2, 5, 4, dtype=dtype), normal(2, 6, 4, dtype=dtype))


def test_attention_keeps_out_what_is_hidden_or_has_no_gradient(blocks):
    def attend(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, is_causal=True)[:, :6]

    q, k, v = normal(2, 9, 4), normal(2, 9, 4) + 1, normal(2, 9, 3)
    q[:, 8], k[:, 7], v[:, 6] = math.nan, math.inf, math.nan
    check(attend, q, k, v)
    attend(*(operands := on_cuda(q, k, v))).sum().backward()
    assert all(each.grad.isfinite().all() for each in operands)


def test_a_weight_that_only_underflows_shows_a_nan():
    k, v = dg.tensor([[1.0], [-1.0], [0.0]]).cuda(), dg.tensor([[1.0], [math.nan], [2.0]]).cuda()
    seen = dg.tensor([[True, True, False], [True, False, False]]).cuda()
    found = F.scaled_dot_product_attention(dg.full((2, 1), 500.0).cuda(), k, v, seen)
    assert found[0].isnan().item() and found[1].item() == 1


def recurrence(kind, lengths):
    def run(x, *weights):
        options = {"nonlinearity": "relu"} if kind == "RNN_relu" else {}
        layer = getattr(nn, kind.removesuffix("_relu"))(3, 5, bidirectional=True, **options)
        parameters = dict(zip(dict(layer.named_parameters()), weights, strict=True))
        packed = nn.utils.rnn.pack_padded_sequence(x, lengths)
        outputs, state = dg.func.functional_call(layer, parameters, (packed,))
        return dg.cat([each.flatten() for each in (outputs.data, *(state if kind == "LSTM" else [state]))])

    gates = 5 * {"LSTM": 4, "GRU": 3}.get(kind, 1)
    shapes = [(gates, 3), (gates, 5), (gates,), (gates,)] * 2
    return run, [normal(i + 1, *shape)[i] / 3 for i, shape in enumerate(shapes)]


@pytest.mark.parametrize("dtype", [dg.float32, dg.float64, dg.bfloat16], ids=str)
@pytest.mark.parametrize("kind", ["RNN", "RNN_relu", "GRU", "LSTM"])
def test_recurrent_layers(kind, dtype):
    run, weights = recurrence(kind, [5, 3, 3, 1])
    check(run, *(each.to(dtype) for each in (normal(5, 4, 3), *weights)))


@pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM"])
def test_a_recurrent_layer_keeps_out_steps_without_a_gradient(kind):
    layer, x = getattr(nn, kind)(3, 5), normal(6, 2, 3)
    x[4:] = math.nan
    layer(x[:4])[0].sum().backward()
    expected = [each.grad for each in layer.parameters()]
    layer.zero_grad()
    layer.cuda()(x.cuda())[0][:4].sum().backward()
    dg.testing.assert_close([each.grad.cpu() for each in layer.parameters()], expected)


def test_a_recurrent_step_is_one_product_and_one_kernel(counted):
    layer, work = nn.LSTM(3, 5).cuda(), []
    for steps in (4, 14):
        with counted() as done:
            layer(dg.ones(steps, 2, 3, device="cuda"))[0].sum().backward()
        layer.zero_grad()
        work.append((done["launches"], done["products"]))
    assert (work[1][0] - work[0][0], work[1][1] - work[0][1]) == (20, 20)


@pytest.mark.parametrize("dtype", [dg.float32, dg.bfloat16], ids=str)
def test_a_convolution_adds_up_its_chunks(monkeypatch, dtype):
    monkeypatch.setattr(convolution, "CHUNK_BYTES", 3000)
    operands = (normal(*shape, dtype=dtype) for shape in ((3, 2, 9, 11), (5, 2, 3, 3), (5,)))
    check(lambda *operands: F.conv2d(*operands, stride=(1, 2), padding=1), *operands)


@pytest.mark.parametrize("groups", [1, 4], ids=["dense", "depthwise"])
def test_a_convolution_keeps_out_what_has_no_gradient(groups):
    def convolve(x, weight):
        return F.conv2d(x, weight, groups=groups)[:, 1:, :3]

    x, weight = normal(2, 4, 7, 6), normal(4, 4 // groups, 3, 3)
    x[:, :, 5:], weight[0] = math.nan, math.inf
    check(convolve, x, weight)
    convolve(*(operands := on_cuda(x, weight))).sum().backward()
    assert all(each.grad.isfinite().all() for each in operands)


def test_a_depthwise_convolution_unfolds_nothing(counted):
    x, weight = on_cuda(normal(2, 4, 6, 6), normal(4, 1, 3, 3))
    with counted() as done:
        F.conv2d(x, weight, groups=4).sum().backward()
    assert done["launches"] and not done["products"]


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_16_bit_operands_reach_cublas_as_they_are(counted, dtype):
    x, weight = on_cuda(normal(2, 4, 8, 8, dtype=dtype), normal(5, 4, 3, 3, dtype=dtype))
    layer = nn.GRU(8, 3).to("cuda", dtype)
    with counted() as done:
        results = F.conv2d(x, weight, weight[:, 0, 0, 0]), F.scaled_dot_product_attention(x, x, x), layer(x[0])[0]
        sum(result.sum() for result in results).backward()
    assert done["products"] == done[f"products in {dtype.name}"] > 10


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_16_bit_norms(dtype):
    def second(x, weight):
        return dg.autograd.grad(F.layer_norm(x, (9,), weight).pow(3).sum(), x, create_graph=True)[0]

    check(lambda x, w: F.layer_norm(x, (70,), w, w), normal(40, 70, dtype=dtype), normal(70, dtype=dtype))
    check(lambda x, w: F.batch_norm(x, None, None, w, w, True), normal(90, 2, 10, 10, dtype=dtype), normal(2))
    check(second, normal(4, 9, dtype=dtype), normal(9, dtype=dtype))


def test_the_chunks_of_a_norm_keep_a_large_mean_out_of_the_variance():
    x = normal(3, 2, 5000, dtype=dg.float64)
    x[:, 1] = 0.1
    check(lambda x: F.batch_norm(x, None, None, training=True)[:, 0], x + 1e3)
    assert F.batch_norm(x.float().cuda(), None, None, training=True)[:, 1].eq(0).all()


@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
def test_a_bias_takes_no_launch(counted, dtype):
    x, weight, bias = (normal(*shape, dtype=dtype).cuda() for shape in ((2, 5, 7), (3, 7), (3,)))
    with counted() as done:
        F.linear(x, weight, bias)
    assert (done["launches"], done["products"]) == (0, 1)


@pytest.mark.parametrize(
    "linear",
    [
        lambda x, w, b: F.linear(x.t(), w.t(), b),
        lambda x, w, b: F.linear(x[:, :5], w[:, :5], b),
        lambda x, w, b: F.linear(x[:1], w, b),
        lambda x, w, b: F.linear(x, w[:1], b[:1]),
        lambda x, w, b: F.linear(x, w[1:], b[1:]),
        lambda x, w, b: F.linear(x[:, :0], w[:, :0], b),
    ],
    ids=["transposed", "padded", "one row", "one column", "misaligned", "no depth"],
)
def test_a_bias_with_any_layout(linear):
    check(linear, normal(7, 7), normal(2, 7, 7)[0], normal(7))
