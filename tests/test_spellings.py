"""PyTorch's other spellings: top-level forms, ATen's argument orders, and NumPy's keywords."""

import numpy as np
import pytest

import dyngraph as dg
from dyngraph import _spellings

IN_PLACE = sorted(name for name in dg._SPELLINGS.split() if name.endswith("_") and "dropout" not in name)


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch", reason="PyTorch is the oracle for this test")


def values(engine, *shape):
    return engine.tensor(np.random.default_rng(shape).uniform(0.1, 0.9, shape))


def assert_same(ours, theirs):
    for a, b in zip(ours, theirs, strict=True) if isinstance(theirs, tuple) else [(ours, theirs)]:
        np.testing.assert_allclose(a.detach().numpy(), b.detach().numpy(), rtol=1e-6, strict=True)


def test_the_top_level_lists_every_spelling():
    own = {name for name, value in vars(_spellings).items() if callable(value) and name.islower() and name[0] != "_"}
    imported = {"cell_step", "is_batched", "normalize_dim", "set_detect_anomaly", "tree_map"}
    assert own - set(dir(dg)) == imported


@pytest.mark.parametrize("name", IN_PLACE)
def test_an_in_place_function_changes_its_first_argument(torch, name):
    def call(t):
        x = values(t, 3) + name.endswith(("acosh_", "arccosh_"))
        whole = t.tensor([4, 6, 9])
        arguments = {
            "addmv_": (x, values(t, 3, 2), values(t, 2)),
            "gcd_": (whole, whole + 2),
            "lcm_": (whole, whole + 2),
            "index_put_": (x, (whole[:1] - 3,), x[:1] * 2),
            "ldexp_": (x, whole),
            "xlogy_": (x, x + 1),
        }.get(name, (x,))
        assert getattr(t, name)(*arguments) is arguments[0]
        return arguments[0]

    assert_same(call(dg), call(torch))


def cell(name, gates):
    def call(t):
        hidden = (values(t, 2, 3), values(t, 2, 3) * 2) if gates == 4 else values(t, 2, 3)
        weights = values(t, 3 * gates, 4), values(t, 3 * gates, 3), values(t, 3 * gates), -values(t, 3 * gates)
        return getattr(t, name)(values(t, 2, 4), hidden, *weights)

    return call


def normalization(name):
    def call(t):
        mean, variance = values(t, 3), values(t, 3) + 1
        arguments = values(t, 2, 3, 4), values(t, 3) * 2, values(t, 3) * 3, mean, variance, True, 0.3, 1e-3, False
        return getattr(t, name)(*arguments), mean, variance

    return call


CALLS = {
    "adaptive_avg_pool1d": lambda t: t.adaptive_avg_pool1d(values(t, 1, 2, 5), 2),
    "adaptive_max_pool1d": lambda t: t.adaptive_max_pool1d(values(t, 1, 2, 5), 2),
    "avg_pool1d": lambda t: t.avg_pool1d(values(t, 1, 2, 5), 2),
    "max_pool1d": lambda t: t.max_pool1d(values(t, 1, 2, 5), [2], [], [1], [1], True),
    "max_pool1d_with_indices": lambda t: t.max_pool1d_with_indices(values(t, 1, 2, 5), 2),
    "max_pool2d": lambda t: t.max_pool2d(values(t, 1, 5, 5), 2, 1),
    "max_pool3d": lambda t: t.max_pool3d(values(t, 1, 4, 4, 4), 2),
    "bilinear": lambda t: t.bilinear(values(t, 2, 3), values(t, 2, 4), values(t, 5, 3, 4), None),
    "shuffles": lambda t: t.pixel_unshuffle(t.pixel_shuffle(t.channel_shuffle(values(t, 1, 4, 2, 2), 2), 2), 4),
    "batch_norm": normalization("batch_norm"),
    "instance_norm": normalization("instance_norm"),
    "embedding": lambda t: t.embedding(values(t, 4, 2), t.tensor([3, 0])),
    "convolution": lambda t: t.convolution(values(t, 1, 2, 9), values(t, 4, 1, 3), None, [2], [1], [2], False, [0], 2),
    "transposed": lambda t: t.convolution(values(t, 1, 2, 5), values(t, 2, 3, 3), None, [2], [1], [3], True, [1], 2),
    "gru_cell": cell("gru_cell", 3),
    "lstm_cell": cell("lstm_cell", 4),
    "rnn_relu_cell": cell("rnn_relu_cell", 1),
    "rnn_tanh_cell": cell("rnn_tanh_cell", 1),
    "logits": lambda t: t.binary_cross_entropy_with_logits(values(t, 3), values(t, 3), None, values(t, 3)),
    "cosine": lambda t: t.cosine_embedding_loss(values(t, 2, 3), values(t, 2, 3) ** 2, t.tensor([1, -1]), 0.1, 2),
    "hinge": lambda t: t.hinge_embedding_loss(values(t, 2), t.tensor([1, -1]), margin=2),
    "kl_div": lambda t: t.kl_div(values(t, 3), values(t, 3), 2, log_target=True) + 1,
    "ranking": lambda t: t.margin_ranking_loss(values(t, 2), -values(t, 2), t.tensor([1, -1]), 0.1, reduction=0),
    "poisson": lambda t: t.poisson_nll_loss(values(t, 3), values(t, 3) * 4, False, True, 1e-3, 1),
    "triplet": lambda t: t.triplet_margin_loss(values(t, 2, 3), values(t, 2, 3) * 2, -values(t, 2, 3), 3, 1),
    "norm_except_dim": lambda t: tuple(t.norm_except_dim(values(t, 2, 3, 4), 2, dim) for dim in (0, 1, -1)),
    "range": lambda t: (t.range(1, 4), t.range(1, 0, -0.25), t.range(0, 5, 2, dtype=t.int32)),
    "hardshrink": lambda t: values(t, 5).hardshrink(0.4),
    "keywords": lambda t: (t.sum(a=values(t, 2, 3), axis=0), t.sin(x=values(t, 2)), t.sub(x1=values(t, 2), x2=1)),
    "out": lambda t: t.mul(x1=values(t, 2), x2=values(t, 2), out=values(t, 2)),
    "method": lambda t: values(t, 2).add(x2=values(t, 2)),
    "grad": lambda t: (
        t.nn.grad.conv2d_input((1, 2, 6, 6), values(t, 4, 1, 3, 3), values(t, 1, 4, 3, 3), 2, 1, 1, 2),
        t.nn.grad.conv1d_weight(values(t, 1, 2, 6), (4, 2, 3), values(t, 1, 4, 2), dilation=2),
    ),
}


@pytest.mark.filterwarnings("ignore:torch.range")
@pytest.mark.parametrize("name", CALLS)
def test_results_are_pytorchs(torch, name):
    assert_same(CALLS[name](dg), CALLS[name](torch))


@pytest.mark.parametrize("name", ["dropout", "alpha_dropout", "feature_alpha_dropout"])
def test_dropouts_are_those_of_functional(name):
    results = []
    for drop in (getattr(dg, name), getattr(dg, f"{name}_"), getattr(dg.nn.functional, name)):
        dg.manual_seed(0)
        results.append(drop(x := dg.ones(4, 8, 2), 0.5, True))
        assert (results[-1] is x) == (len(results) == 2)
    assert results[0].equal(results[1]) and results[0].equal(results[2]) and (results[0] != 1).any()


def test_a_keyword_keeps_its_own_meaning_and_an_error_stays():
    x = dg.ones(2, 3)
    assert dg.cdist(x1=x, x2=x).shape == (2, 2)
    with pytest.raises(TypeError, match="several names"):
        dg.sin(x=x, a=x)
    with pytest.raises(TypeError, match="x2"):
        dg.sin(x, x2=x)
    with pytest.raises(IndexError):
        dg.sum(a=x, dim=5)
    with pytest.raises(ValueError, match="0, 1 or 2"):
        dg.kl_div(x, x, "mean")
    with pytest.raises(RuntimeError, match="do not lead"):
        dg.range(0, 1, -1)


def test_binomial_counts_successes():
    draws = dg.binomial(dg.full((4000,), 10.0), dg.tensor([[0.0], [0.3], [1.0]]), dg.Generator().manual_seed(0))
    assert draws.mean(1).tolist() == pytest.approx([0, 3, 10], abs=0.1) and draws.equal(draws.round())


def test_control_flow_runs_eagerly():
    x = dg.tensor(1.0, requires_grad=True)
    (y,) = dg.while_loop(lambda v: v < 5, lambda v: (v * 2,), (x,))
    dg.cond(y > 0, dg.neg, dg.exp, (y,)).backward()
    assert x.grad == -8


def test_inference_mode_can_be_asked_about():
    seen = [dg.is_inference_mode_enabled(), dg.inference_mode(dg.is_inference_mode_enabled)()]
    with dg.inference_mode(), dg.no_grad():
        seen.append(dg.is_inference_mode_enabled())
        with dg.inference_mode(False):
            seen.append(dg.is_inference_mode_enabled())
        x = dg.ones(1)
    assert seen == [False, True, True, False]
    assert not (dg.is_inference(x) or x.is_mkldnn or x.is_ipu or x.is_maia or x.is_mtia or x.is_vulkan or x.is_xla)


def test_small_questions_and_switches():
    assert dg.set_flush_denormal(True) is False and dg.tensor(1e-40) * 2 > 0
    for enabled in (True, False):
        dg.set_anomaly_enabled(enabled)
        assert dg.is_anomaly_enabled() is enabled
    x = dg.ones(2, requires_grad=True)
    assert dg.from_dlpack(dg.to_dlpack(x)).data_ptr() == x.data_ptr()
