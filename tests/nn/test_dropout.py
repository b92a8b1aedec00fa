import numpy as np
import pytest

import dyngraph as dg
import dyngraph.nn.functional as F

# For each function, a shape and how many of its dimensions index what is dropped together.
CASES = [
    ("dropout", (9, 8, 3), 3),
    ("dropout1d", (9, 8, 3), 2),
    ("dropout1d", (40, 3), 1),
    ("dropout2d", (9, 8, 3, 2), 2),
    ("dropout2d", (9, 8, 3), 2),
    ("dropout2d", (9, 8), 2),
    ("dropout3d", (9, 8, 3, 2, 2), 2),
    ("dropout3d", (40, 3, 2, 2), 1),
    ("alpha_dropout", (9, 8, 3), 3),
    ("feature_alpha_dropout", (9, 8, 3), 2),
]
every_case = pytest.mark.parametrize("name, shape, dims", CASES)
every_function = pytest.mark.parametrize("name", sorted({name for name, _, _ in CASES}))


@pytest.fixture(autouse=True)
def seeded():
    dg.manual_seed(0)


def same_draw(name, x, p=0.3, **options):
    return getattr(F, name)(x, p, True, generator=dg.Generator().manual_seed(1), **options)


@every_case
def test_whole_channels_share_their_fate(name, shape, dims, device):
    kept = same_draw(name, dg.ones(shape, device=device)).cpu().numpy() > 0
    assert [bool((kept == kept.take([0], d)).all()) for d in range(len(shape))] == [
        d >= dims for d in range(len(shape))
    ]


@every_case
def test_the_two_outcomes_are_pytorchs(name, shape, dims):
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")
    torch.manual_seed(0)
    function = torch.nn.functional.alpha_dropout if "alpha" in name else torch.nn.functional.dropout
    expected = function(torch.full((200,), 1.5), 0.3, True).unique().numpy()
    np.testing.assert_allclose(np.unique(same_draw(name, dg.full(shape, 1.5)).numpy()), expected, rtol=1e-6)


@every_function
def test_the_fraction_dropped_is_p(name, device):
    kept = same_draw(name, dg.ones(20_000, 1, 1, device=device)) > 0
    assert kept.float().mean().item() == pytest.approx(0.7, abs=0.015)


@every_case
@pytest.mark.parametrize("inplace", [False, True])
def test_gradients_go_through_the_same_mask(name, shape, dims, inplace, device):
    x = dg.randn(shape, dtype=dg.float64, device=device, requires_grad=True)
    source = x.clone()
    y = same_draw(name, source, inplace=inplace)
    assert (y is source) == inplace and dg.equal(y, same_draw(name, x))
    slope = (same_draw(name, x + 1) - y).detach()
    (first,) = dg.autograd.grad((y * y).sum(), x, create_graph=True)
    (second,) = dg.autograd.grad(first.sum(), x)
    assert dg.allclose(first, 2 * y * slope) and dg.allclose(second, 2 * slope * slope)


@every_case
@pytest.mark.parametrize("dtype", [dg.float16, dg.bfloat16])
def test_half_precision_rounds_once(name, shape, dims, dtype, device):
    x = dg.randn(shape, dtype=dtype, device=device)
    expected = same_draw(name, x.float()).to(dtype)
    for result in (same_draw(name, x), same_draw(name, x.clone(), inplace=True)):
        assert result.dtype is dtype and dg.equal(result, expected)


@every_function
def test_the_ends_of_the_range_and_evaluation(name):
    function, x, state = getattr(F, name), dg.ones(2, 3, 4), dg.get_rng_state()
    assert function(x, 0.5, False) is x and function(x, 0, True) is x
    assert dg.equal(dg.get_rng_state(), state)
    assert not function(x, 1, True).any()
    assert function(x[:0], 0.5, True).shape == (0, 3, 4)


def test_alpha_dropout_keeps_mean_and_variance():
    y = F.alpha_dropout(dg.randn(50_000), 0.4, training=True)
    assert (y.mean().item(), y.std().item()) == pytest.approx((0, 1), abs=0.02)


@every_function
def test_bad_arguments_are_refused(name):
    function = getattr(F, name)
    for p in (-0.1, 1.5, float("nan")):
        with pytest.raises(ValueError, match=f"{name}.*{p}"):
            function(dg.ones(2, 2), p, False)
    with pytest.raises(TypeError, match=f"{name}.*None"):
        function(None, 0.5, False)
    with pytest.raises(RuntimeError, match=f"{name}.*int64"):
        function(dg.ones(2, 2, dtype=dg.int64), 0.5, True)


@pytest.mark.parametrize("name", ["dropout1d", "dropout2d", "feature_alpha_dropout"])
def test_a_vector_has_no_channels(name):
    with pytest.raises(RuntimeError, match=rf"{name}.*\(5,\)"):
        same_draw(name, dg.ones(5))
