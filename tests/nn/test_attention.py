"""Attention and the Transformer."""

import copy
import pickle

import numpy as np
import pytest
from sequence_oracle import assert_matches_torch, host, normal

import dyngraph as dg
from dyngraph import nn
from dyngraph.nn import functional as F
from dyngraph.nn.functional import attention_blocks

attend = F.scaled_dot_product_attention


def leaf(values):
    return dg.tensor(values, requires_grad=True)


def allowed(*shape):
    """A boolean mask that hides the first key from nobody."""
    mask = normal(*shape) > -0.3
    mask[..., 0] = True
    return mask


@pytest.fixture
def composed(monkeypatch):
    """As on a back end without the kernel."""
    monkeypatch.setattr(attention_blocks, "has_fused_kernels", lambda tensor: False)


@pytest.fixture
def small_blocks(composed, monkeypatch):
    monkeypatch.setattr(attention_blocks, "BLOCK_ROWS", 2)
    monkeypatch.setattr(attention_blocks, "BLOCK_SCORES", {"cpu": 8, "cuda": 8})


@pytest.fixture(params=["kernel", "whole", "rows", "heads"])
def any_blocks(request, monkeypatch):
    if request.param != "kernel":
        request.getfixturevalue("composed")
    if request.param in ("rows", "heads"):
        monkeypatch.setattr(attention_blocks, "BLOCK_ROWS", 3)
        monkeypatch.setattr(
            attention_blocks, "BLOCK_SCORES", dict.fromkeys(("cpu", "cuda"), 8 if request.param == "rows" else 48)
        )


USUAL = (2, 3, 7, 4), (2, 3, 5, 4), (2, 3, 5, 2)
CASES = {
    "plain": (USUAL, None, {}),
    "scaled": (USUAL, None, {"scale": -0.7}),
    "causal, more queries": (USUAL, None, {"is_causal": True}),
    "causal, more keys": (((2, 3, 5, 4), (2, 3, 7, 4), (2, 3, 7, 2)), None, {"is_causal": True}),
    "causal, one key": (((8, 5, 7, 4), (8, 5, 1, 4), (8, 5, 1, 1)), None, {"is_causal": True}),
    "bool mask": (USUAL, allowed(7, 5), {}),
    "empty rows": (USUAL, normal(2, 3, 7, 5) > 0.8, {}),
    "padding": (USUAL, allowed(2, 1, 1, 5), {}),
    "learned bias": (USUAL, normal(3, 7, 5), {}),
    "bias by key": (USUAL, normal(1, 5), {}),
    "no batch": (((9, 4), (6, 4), (6, 3)), None, {}),
    "broadcast": (((3, 7, 4), (1, 1, 5, 4), (2, 1, 5, 2)), None, {}),
    "shared keys": (((2, 3, 7, 4), (5, 4), (5, 2)), None, {}),
    "groups": (((2, 6, 7, 4), (2, 2, 5, 4), (2, 3, 5, 2)), allowed(6, 7, 5), {"enable_gqa": True}),
    "equal groups": (((2, 6, 7, 4), (2, 2, 5, 4), (1, 2, 5, 2)), allowed(6, 7, 5), {"enable_gqa": True}),
    "padded groups": (((2, 6, 7, 4), (2, 3, 5, 4), (2, 3, 5, 2)), allowed(2, 1, 1, 5), {"enable_gqa": True}),
    "one group": (((2, 4, 7, 4), (2, 1, 7, 4), (2, 1, 7, 2)), None, {"enable_gqa": True, "is_causal": True}),
}


@pytest.mark.parametrize("shapes, mask, options", CASES.values(), ids=CASES)
def test_attention_matches_torch(any_blocks, shapes, mask, options):
    arrays = [normal(*shape, seed=seed) for seed, shape in enumerate(shapes)] + ([] if mask is None else [mask])
    assert_matches_torch(lambda e, *xs: e.nn.functional.scaled_dot_product_attention(*xs, **options), *arrays)


def test_one_tensor_can_be_query_key_and_value(small_blocks, device):
    def call(engine, x):
        return engine.nn.functional.scaled_dot_product_attention(x, x, x, is_causal=True)

    assert_matches_torch(call, normal(1, 6, 2), device=device, orders=[1, 2] if device == "cpu" else [1])


@pytest.mark.parametrize("wanted", range(4))
def test_blocks_give_the_gradient_of_any_one_operand(request, wanted):
    operands = [dg.tensor(normal(*shape)) for shape in (*USUAL, (7, 5))]
    source = operands[wanted].requires_grad_()
    (expected,) = dg.autograd.grad(attend(*operands).square().sum(), source)
    request.getfixturevalue("small_blocks")
    np.testing.assert_allclose(host(dg.autograd.grad(attend(*operands).square().sum(), source)[0]), host(expected))


def test_a_mask_and_is_causal_both_apply(any_blocks):
    q, k, v = (dg.tensor(normal(*shape)) for shape in USUAL)
    mask = dg.tensor([False, True, True, False, True])
    np.testing.assert_allclose(
        host(attend(q, k, v, mask, is_causal=True)), host(attend(q, k, v, mask.expand(7, 5).tril()))
    )


def test_a_fully_masked_attention_row_gives_zeros_and_finite_gradients():
    q, k, v = (leaf(part) for part in np.random.RandomState(0).randn(3, 1, 1, 3, 4))
    allowed = dg.tensor([[True, False, False], [False, False, False], [False, False, True]])
    out = F.scaled_dot_product_attention(q, k, v, attn_mask=allowed)
    out.sum().backward()
    kept = np.array([1.0, 0.0, 1.0]).reshape(1, 1, 3, 1) * np.ones(4)
    np.testing.assert_allclose(host(out), host(v) * kept, rtol=1e-12)
    np.testing.assert_allclose(host(v.grad), kept, rtol=1e-12)
    for t in (q, k):
        np.testing.assert_allclose(host(t.grad), 0 * kept, atol=1e-12)


@pytest.mark.beyond_torch
def test_a_fully_padded_sample_does_not_spoil_the_gradients_of_the_batch():
    attention = nn.MultiheadAttention(4, 2, batch_first=True).double()
    x = dg.tensor(np.random.RandomState(0).randn(2, 3, 4))
    padding = dg.tensor([[False] * 3, [True] * 3])
    params = list(attention.parameters())
    alone = dg.autograd.grad(attention(x[:1], x[:1], x[:1])[0].sum(), params)
    out, weights = attention(x, x, x, key_padding_mask=padding)
    for grad, expected in zip(dg.autograd.grad(out[0].sum(), params), alone, strict=True):
        np.testing.assert_allclose(host(grad), host(expected), rtol=0, atol=1e-12)
    assert np.isfinite(host(out)).all() and np.isfinite(host(weights)).all()


def with_derivatives(call, arrays, orders, device="cpu"):
    """The result, and its derivatives by all the arrays up to that order."""
    dg.manual_seed(0)
    inputs = [dg.tensor(each, device=device, requires_grad=True) for each in arrays]
    seen = results = [call(*inputs)]
    for order in range(1, orders + 1):
        loss = sum((each + 1).square().sum() for each in results)
        results = dg.autograd.grad(loss, inputs, create_graph=order < orders)
        seen = [*seen, *results]
    return [host(each.double()) for each in seen]


def assert_unspoilt(call, arrays, places, filler, orders, device="cpu", tolerance=1e-10):
    spoilt = [each.copy() for each in arrays]
    for array, place in zip(spoilt, places, strict=True):
        array[place] = filler
    found, expected = (with_derivatives(call, each, orders, device) for each in (spoilt, arrays))
    for ours, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, wanted, rtol=0, atol=tolerance * abs(wanted).max(), equal_nan=False)


NOWHERE, LAST = np.s_[:0], np.s_[..., -1, :]
SEEN = np.arange(7) < 6
HIDING = {
    "bool": lambda q, k, v: attend(q, k, v, dg.tensor(SEEN, device=q.device)),
    "float": lambda q, k, v: attend(q, k, v, q.new_tensor(np.where(SEEN, normal(5, 7), -np.inf))),
    "learned": lambda q, k, v: attend(q, k, v, q[..., :1] + q.new_tensor(np.where(SEEN, 0, -np.inf))),
    "causal": lambda q, k, v: attend(q, k, v, is_causal=True),
    "dropout": lambda q, k, v: attend(q, k, v, dg.tensor(SEEN, device=q.device), 0.3),
    "groups": lambda q, k, v: attend(q.repeat(1, 2, 1, 1), k, v, dg.tensor(SEEN, device=q.device), enable_gqa=True),
    "one query": lambda q, k, v: attend(q[..., :1, :], k, v, dg.tensor(SEEN, device=q.device)),
    "an empty row": lambda q, k, v: attend(q, k, v, dg.tensor(np.tri(5, 7, -1, bool), device=q.device)),
}
OPERANDS = normal(1, 2, 5, 4), normal(1, 2, 7, 4), normal(1, 2, 7, 3)


@pytest.mark.parametrize("call", HIDING.values(), ids=HIDING)
@pytest.mark.parametrize("filler", [np.nan, -np.inf, 1e308])
@pytest.mark.parametrize("orders", [1, 3])
def test_a_hidden_key_and_value_reach_no_result_or_derivative(any_blocks, call, filler, orders):
    for places in (NOWHERE, LAST, NOWHERE), (NOWHERE, NOWHERE, LAST):
        assert_unspoilt(call, OPERANDS, places, filler, orders)


@pytest.mark.parametrize("case", ["float", "causal", "dropout", "groups"])
@pytest.mark.parametrize("blocks", [False, True])
def test_a_hidden_nan_is_ignored_on_each_device(request, device, case, blocks):
    if blocks:
        request.getfixturevalue("small_blocks")
    assert_unspoilt(HIDING[case], OPERANDS, (NOWHERE, LAST, LAST), np.nan, 1 if blocks else 2, device)


def test_a_nan_in_the_future_spoils_no_gradient_of_the_past(any_blocks, device):
    def past(q, k, v):
        return attend(q, k, v, is_causal=True)[..., :-1, :]

    assert_unspoilt(past, [normal(2, 7, 3, seed=seed) for seed in range(3)], [LAST] * 3, np.nan, 1, device)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("length", [1, 3, 100])
def test_the_kernel_gives_the_same_bits_whatever_is_hidden(dtype, length):
    arrays = [normal(2, size, 20, seed=seed).astype(dtype) for seed, size in enumerate((length, 75, 75))]
    seen, tail = dg.arange(75) < 50, np.s_[:, 50:]
    assert_unspoilt(lambda *xs: attend(*xs, seen, 0.1), arrays, (NOWHERE, tail, tail), np.nan, 1, tolerance=0)


def test_what_is_not_finite_shows_to_just_the_queries_that_see_it(any_blocks, device):
    k = dg.tensor([[0.0], [-1e4], [0.0], [0.0], [np.nan]], device=device)  # the second weight underflows
    values = [[1, 1, 1], [np.nan, 1, 1], [1, np.inf, -np.inf], [1, np.nan, np.inf], [1, 1, 1]]
    q, v = dg.ones(5, 1, device=device, requires_grad=True), dg.tensor(values, device=device)
    output = attend(q, k, v, is_causal=True)
    np.testing.assert_array_equal(
        host(output), [[1, 1, 1], [np.nan, 1, 1], [np.nan, np.inf, -np.inf], *[[np.nan] * 3] * 2]
    )
    output.sum().backward()
    assert q.grad.isnan().flatten().tolist() == [False, True, True, True, True]


@pytest.mark.parametrize("layer, orders", [("weights", 2), ("no weights", 2), ("encoder", 1), ("decoder", 1)])
def test_layers_ignore_a_nan_at_a_padded_position(layer, orders):
    attention = nn.MultiheadAttention(4, 2, add_bias_kv=True, batch_first=True).double()
    model, padding = nn.Transformer(4, 2, 2, 1, 8, batch_first=True).double(), dg.tensor(~SEEN).expand(2, 7)
    call = {
        "weights": lambda x, y: dg.cat(attention(x, y, y, padding), -1),
        "no weights": lambda x, y: attention(x, y, y, padding, False)[0],
        "encoder": lambda x, y: model.encoder(y, src_key_padding_mask=padding)[:, :5] + x,
        "decoder": lambda x, y: model(y, x, src_key_padding_mask=padding, memory_key_padding_mask=padding),
    }[layer]
    gradients = []
    for filler in 0.0, np.nan:
        y = normal(2, 7, 4)
        y[LAST] = filler
        dg.manual_seed(0)
        loss, parameters = (
            call(leaf(normal(2, 5, 4)), leaf(y)).sin().sum(),
            [*attention.parameters(), *model.parameters()],
        )
        found = dg.autograd.grad(loss, parameters, materialize_grads=True)
        gradients.append(host(nn.utils.parameters_to_vector(found)))
    np.testing.assert_allclose(*gradients, atol=1e-10, equal_nan=False)
    assert_unspoilt(call, (normal(2, 5, 4), normal(2, 7, 4)), (NOWHERE, LAST), np.nan, orders)


@pytest.mark.parametrize("diagonal", [1, 3])
@pytest.mark.parametrize("need_weights", [False, True])
def test_beside_a_layers_mask_is_causal_is_only_a_hint(diagonal, need_weights):
    def run(engine, layer, x, y, mask, padding):
        return layer(x, y, y, padding, need_weights, mask, is_causal=True)

    masks = np.triu(np.ones((3, 5), bool), diagonal), ~allowed(2, 5)
    assert_matches_torch(run, normal(3, 2, 4), normal(5, 2, 4), *masks, build=lambda nn: nn.MultiheadAttention(4, 2))


def test_a_prefix_mask_holds_in_a_transformer_that_is_told_it_is_causal():
    model, x = nn.Transformer(4, 2, 1, 1, 8, 0.0), dg.tensor(normal(5, 2, 4)).float()
    masks = [dg.ones(5, 5).bool().triu(1) & (dg.arange(5) > 2)] * 3
    assert model(x, x, *masks, src_is_causal=True, tgt_is_causal=True, memory_is_causal=True).equal(model(x, x, *masks))


def test_backward_drops_the_weights_that_forward_dropped(any_blocks):
    dg.manual_seed(0)
    q, k, identity = leaf(normal(4, 12, 3)), leaf(normal(4, 12, 3, seed=1)), leaf(np.eye(12))
    dropped, again = attend(q, k, identity, dropout_p=0.25), attend(q, k, identity, dropout_p=0.25)
    kept = dropped != 0
    assert 0.68 < kept.double().mean() < 0.82
    assert not kept.equal(again != 0) and not kept[0].equal(kept[1])
    expected = ((q @ k.mT / 3**0.5).softmax(-1) * kept / 0.75) @ identity
    np.testing.assert_allclose(host(dropped), host(expected))
    upstream = dg.tensor(normal(4, 12, 12))
    gradients = [dg.autograd.grad(each, [q, k, identity], upstream) for each in (dropped, expected)]
    for ours, theirs in zip(*gradients, strict=True):
        np.testing.assert_allclose(host(ours), host(theirs), atol=1e-12)


@pytest.mark.parametrize(("value", "upstream", "largest"), [(np.nan, 1.0, 8), (1.0, np.inf, 0)])
def test_the_kernels_backward_holds_no_more_scores_when_it_meets_nan(monkeypatch, value, upstream, largest):
    sizes, weights = [0], attention_blocks.attention_weights
    monkeypatch.setattr(attention_blocks, "BLOCK_ROWS", 1)
    monkeypatch.setattr(attention_blocks, "BLOCK_SCORES", {"cpu": 8})
    monkeypatch.setattr(
        attention_blocks, "attention_weights", lambda q, k, *rest: sizes.append(len(q) * 8) or weights(q, k, *rest)
    )
    x = dg.full((8, 2), value, requires_grad=True)
    attend(x, x, x).backward(dg.full((8, 2), upstream))
    assert (max(sizes), x.grad.isfinite().any().item()) == (largest, False)


def test_long_sequences_never_hold_all_their_scores(composed, monkeypatch):
    sizes, weights = [], attention_blocks.attention_weights

    def watched(*arguments):
        result = weights(*arguments)
        sizes.append(result[0].numel())
        return result

    monkeypatch.setattr(attention_blocks, "attention_weights", watched)
    x = dg.ones(2048, 2, requires_grad=True)
    attend(x, x, x, is_causal=True).sum().backward()
    assert max(sizes) <= 64 * 2048
    assert sum(sizes) < 1.1 * 2048**2  # half of the square, twice


@pytest.mark.parametrize("dtype", [dg.float16, dg.bfloat16])
def test_half_precision_scores_do_not_overflow(dtype):
    x = dg.full((3, 4), 300.0, dtype=dtype)
    assert attend(x, x, x).dtype == dtype and attend(x, x, x).equal(x)


@pytest.mark.parametrize("batch, length, source", [(0, 2, 3), (2, 0, 3), (2, 3, 0)])
@pytest.mark.parametrize("masked", [False, True])
def test_empty_operands_give_zeros(batch, length, source, masked):
    k, mask = dg.ones(batch, source, 4), dg.ones(length, source).bool() if masked else None
    assert attend(dg.ones(batch, length, 4), k, k, mask, is_causal=True).equal(dg.zeros(batch, length, 4))


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"key": dg.ones(4, 5, 3)}, r"key \(4, 5, 3\)"),
        ({"value": dg.ones(4, 6, 2)}, r"value \(4, 6, 2\)"),
        ({"key": dg.ones(4, 5, 2).double()}, "dtypes"),
        ({"key": dg.ones(2, 5, 2)}, "do not broadcast"),
        ({"key": dg.ones(3, 5, 2), "enable_gqa": True}, "heads must divide"),
        ({"attn_mask": dg.ones(5, 5).long()}, "int64"),
        ({"attn_mask": dg.ones(2, 4, 5, 5)}, "does not fit"),
        ({"dropout_p": 1.5}, "1.5"),
    ],
)
def test_attention_refuses_bad_arguments(changes, message):
    with pytest.raises(RuntimeError, match=f"scaled_dot_product_attention: .*{message}"):
        attend(**dict.fromkeys(("query", "key", "value"), dg.ones(4, 5, 2)) | changes)


@pytest.mark.parametrize("layout", ["time first", "batch first", "single"])
@pytest.mark.parametrize(
    "options, call",
    [
        ({}, {}),
        ({"bias": False, "add_zero_attn": True}, {"average_attn_weights": False}),
        ({"kdim": 3, "vdim": 5, "add_bias_kv": True, "add_zero_attn": True}, {"need_weights": False}),
    ],
)
def test_multihead_attention_matches_torch(layout, options, call):
    def sequence(length, width):
        return normal(*{"time first": (length, 3), "batch first": (3, length), "single": (length,)}[layout], width)

    def run(engine, layer, q, k, v, padding, mask):
        return layer(q, k, v, padding, attn_mask=mask, **call), layer(q, k, v, attn_mask=mask[0], **call)

    batch = () if layout == "single" else (3,)
    inputs = sequence(4, 6), sequence(5, options.get("kdim", 6)), sequence(5, options.get("vdim", 6)) + 1
    masks = ~allowed(*batch, 5), ~allowed(2 if layout == "single" else 6, 4, 5)
    assert_matches_torch(
        run,
        *inputs,
        *masks,
        build=lambda nn: nn.MultiheadAttention(6, 2, batch_first=layout == "batch first", **options),
    )


@pytest.mark.parametrize("extra", [False, True])
def test_is_causal_needs_no_mask(extra):
    layer, x = nn.MultiheadAttention(4, 2, add_bias_kv=extra), dg.tensor(normal(5, 2, 4)).float()
    masked = layer(x, x, x, attn_mask=nn.Transformer.generate_square_subsequent_mask(5))
    for ours, expected in zip(layer(x, x, x, is_causal=True), masked, strict=True):
        assert ours.allclose(expected)


def test_static_keys_and_values_replace_the_projected_ones():
    def call(engine, x, weight, out, k, v):
        arguments = x, x, x, 4, 2, weight, None, None, None, False, 0.0, out, None
        return engine.nn.functional.multi_head_attention_forward(*arguments, static_k=k, static_v=v)

    assert_matches_torch(call, normal(3, 2, 4), normal(12, 4), normal(4, 4), normal(4, 5, 2), normal(4, 5, 2, seed=1))


def test_multihead_attention_refuses_bad_arguments():
    layer, x = nn.MultiheadAttention(4, 2), dg.ones(3, 2, 4)
    with pytest.raises(AssertionError, match="not divisible"):
        nn.MultiheadAttention(5, 2)
    with pytest.raises(AssertionError, match=r"key_padding_mask of shape \(2, 3\), got \(3, 2\)"):
        layer(x, x, x, dg.ones(3, 2).bool())
    with pytest.raises(RuntimeError, match=r"attn_mask of shape \(3, 3\) or \(4, 3, 3\)"):
        layer(x, x, x, attn_mask=dg.ones(2, 3, 3))
    with pytest.raises(RuntimeError, match="batch sizes"):
        layer(x, x[:, :1], x[:, :1])


@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
@pytest.mark.parametrize(
    "options", [{}, {"norm_first": True, "bias": False, "activation": "gelu", "batch_first": True}]
)
def test_the_transformer_matches_torch(options):
    def run(engine, model, src, tgt, padding, memory_mask):
        causal = model.generate_square_subsequent_mask(3, dtype=engine.float64)
        return model(src, tgt, None, causal, memory_mask, padding, None, padding, tgt_is_causal=True)

    src, tgt = (normal(2, n, 4) if options else normal(n, 2, 4) for n in (5, 3))
    masks = ~allowed(2, 5), ~allowed(3, 5)
    assert_matches_torch(run, src, tgt, *masks, build=lambda nn: nn.Transformer(4, 2, 2, 2, 6, 0.0, **options))


def test_an_encoder_layer_matches_torch_on_each_device(device):
    assert_matches_torch(
        lambda engine, layer, x, padding: layer(x, src_key_padding_mask=padding),
        *(normal(3, 2, 4), ~allowed(2, 3)),
        build=lambda nn: nn.TransformerEncoderLayer(4, 2, 4, 0.0),
        device=device,
        orders=[1],
    )


def test_the_transformer_drops_only_in_training_and_survives_copying():
    model, x = nn.Transformer(4, 2, 1, 1, 8, dropout=0.5), dg.tensor(normal(3, 2, 4)).float()
    assert not model(x, x).equal(model(x, x))
    model.eval()
    for twin in copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        assert twin(x, x).equal(model(x, x))


@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
@pytest.mark.parametrize(
    "build",
    [
        lambda nn: nn.MultiheadAttention(256, 2, add_bias_kv=True, kdim=8),
        lambda nn: nn.TransformerDecoderLayer(128, 2, 256),
        lambda nn: nn.Transformer(128, 2, 1, 1, 256),
        lambda nn: nn.LSTM(8, 64, proj_size=16),
        lambda nn: nn.GRUCell(8, 64),
    ],
)
def test_initial_weights_are_spread_as_torchs(build):
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")
    dg.manual_seed(0)
    torch.manual_seed(0)
    for ours, theirs in zip(build(nn).parameters(), build(torch.nn).parameters(), strict=True):
        spreads = [np.sqrt((host(each) ** 2).mean()) for each in (ours, theirs)]
        np.testing.assert_allclose(*spreads, rtol=3 / ours.numel() ** 0.5)


def test_initializers_fill_the_projections_but_not_the_norms():
    model = nn.Transformer(4, 2, 1, 1, 8, weight_init=lambda w: w.fill_(2), bias_init=lambda b: b.fill_(3))
    for name, parameter in model.named_parameters():
        assert (
            parameter == {"weight": (2, 1), "bias": (3, 0)}[name.replace(".", "_").split("_")[-1]]["norm" in name]
        ).all()
