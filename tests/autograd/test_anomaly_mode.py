import contextlib
import math

import numpy as np
import pytest
from ops.samples import outcome
from ops.table import ROWS

import dyngraph as dg
import dyngraph.nn.functional as F
from dyngraph import nn
from dyngraph.autograd import detect_anomaly, set_detect_anomaly

INF = math.inf


def report(run):
    with detect_anomaly(), pytest.raises(RuntimeError, match="detect_anomaly") as caught:
        run()
    assert not dg.is_anomaly_enabled()
    return str(caught.value)


def test_a_forward_nan_stops_at_its_line(device):
    def run():
        x = dg.tensor([-1.0, 1.0], device=device)
        y = x.log()
        pytest.fail(f"went on with {y}")

    text = report(run)
    assert "log made a NaN" in text
    assert text.endswith("y = x.log()")


def test_an_in_place_operation_is_judged_by_what_it_held_before(device):
    assert "sqrt" in report(lambda: dg.tensor([-1.0], device=device).sqrt_())


def test_a_composed_operation_is_named_as_the_user_called_it(device):
    assert "normalize made a NaN" in report(lambda: F.normalize(dg.zeros(2, 2, device=device), eps=0.0))


@pytest.mark.parametrize("average", [dg.mean, dg.median, dg.nanmedian])
def test_the_average_of_no_elements_is_found(average):
    x = dg.ones(3)
    assert "made a NaN" in report(lambda: average(x[x < 0]))


def test_the_logarithm_of_a_negative_determinant_is_found():
    assert "logdet made a NaN" in report(lambda: dg.logdet(-dg.eye(1)))


def test_a_nan_from_lapack_is_found():
    assert "det made a NaN" in report(lambda: dg.linalg.det(dg.full((2, 2), INF)))
    with detect_anomaly():
        assert dg.linalg.det(dg.full((2, 2), math.nan)).isnan()


def test_a_layer_inside_a_container_is_named():
    model = nn.Sequential(nn.Identity(), nn.LayerNorm(2), nn.Tanh())
    assert "LayerNorm.forward made a NaN" in report(lambda: model(dg.tensor([[INF, 1.0]])))


def test_an_optimizer_step_is_checked():
    weight = nn.Parameter(dg.ones(2))
    weight.grad = dg.zeros(2)
    assert "Adam.step made a NaN" in report(dg.optim.Adam([weight], eps=0.0).step)


def test_clipping_an_infinite_gradient_is_checked():
    weight = nn.Parameter(dg.ones(2))
    weight.grad = dg.tensor([INF, 1.0])
    assert "clip_grad_norm_ made a NaN" in report(lambda: nn.utils.clip_grad_norm_([weight], 1.0))


def test_a_scaler_may_skip_a_step_that_overflowed():
    weight = nn.Parameter(dg.ones(2))
    scaler = dg.GradScaler("cpu")
    with detect_anomaly():
        scaler.scale((weight * 1e38).mean()).backward()
        scaler.step(dg.optim.SGD([weight], lr=1.0))
        scaler.update()
    assert weight.tolist() == [1, 1]


def test_a_backward_nan_shows_the_forward_line_and_reaches_no_grad(device):
    x = dg.zeros(2, device=device, requires_grad=True)

    def run():
        scaled = x * dg.zeros(2, device=device)
        root = scaled.sqrt()
        root.sum().backward()

    text = report(run)
    assert "'MulBackward' returned nan values" in text
    assert text.endswith("scaled = x * dg.zeros(2, device=device)")
    assert x.grad is None
    run()
    assert x.grad.isnan().all()


def test_a_forward_pass_outside_the_mode_is_not_given_a_wrong_line():
    with detect_anomaly():
        x = dg.zeros(2, requires_grad=True).exp() - 1
    loss = (x * 0).sqrt().sum()
    assert "run that under detect_anomaly too" in report(loss.backward)


def test_a_nan_from_adding_to_grad_is_found():
    x = dg.ones(1, requires_grad=True)
    (x * INF).sum().backward()
    assert "backward made a NaN" in report((x * -INF).sum().backward)


class Broken(dg.autograd.Function):
    @staticmethod
    def forward(ctx, x, fails):
        ctx.fails = fails
        return x * 2

    @staticmethod
    def backward(ctx, grad):
        if ctx.fails:
            raise KeyError("mine")
        return (grad - grad) / 0, None


def test_the_backward_of_a_function_is_checked():
    text = report(lambda: Broken.apply(dg.ones(2, requires_grad=True), False).sum().backward())
    assert "BrokenBackward" in text


def function(forward, backward):
    return type("Mine", (dg.autograd.Function,), {"forward": staticmethod(forward), "backward": staticmethod(backward)})


def in_numpy(x):
    with np.errstate(invalid="ignore"):
        return dg.from_numpy(np.sqrt(-x.detach().numpy()))


by_any_means = pytest.mark.parametrize("spoil", [in_numpy, lambda x: x * math.nan, lambda x: dg.full_like(x, math.nan)])


@by_any_means
def test_the_forward_of_a_function_is_checked_however_it_computes(spoil):
    mine = function(lambda ctx, x: spoil(x), None)
    text = report(lambda: mine.apply(dg.ones(2)))
    assert "Mine.apply made a NaN" in text and text.endswith("mine.apply(dg.ones(2)))")
    with detect_anomaly():
        assert mine.apply(dg.tensor([math.nan, 1])).isnan().all()


@by_any_means
def test_the_backward_of_a_function_is_checked_however_it_computes(spoil):
    mine = function(lambda ctx, x: dg.from_numpy(x.detach().numpy() * 2), lambda ctx, grad: spoil(grad))
    x = dg.ones(2, requires_grad=True)

    def run(seed=1):
        before = x * 1
        after = mine.apply(before)
        after.backward(dg.tensor([seed, 1.0]))

    text = report(run)
    assert "'MineBackward' returned nan values" in text and text.endswith("after = mine.apply(before)")
    assert x.grad is None
    with detect_anomaly():
        run(math.nan)


def test_a_nan_that_a_function_saved_is_no_anomaly():
    mine = function(lambda ctx, x: ctx.save_for_backward(x) or x * x, lambda ctx, grad: 2 * grad * ctx.saved_tensors[0])
    x = dg.tensor([math.nan], requires_grad=True)
    with detect_anomaly():
        mine.apply(x).sum().backward()
    assert x.grad.isnan()


def test_any_error_in_backward_gets_the_forward_line():
    with detect_anomaly(check_nan=False):
        assert not dg.is_anomaly_check_nan_enabled()
        assert dg.tensor(-1.0).log().isnan()
        y = Broken.apply(dg.ones(2, requires_grad=True), True)
        with pytest.raises(KeyError) as caught:
            y.sum().backward()
    assert "y = Broken.apply(" in caught.value.__notes__[0]


def test_a_nan_that_the_user_supplied_is_no_anomaly(device):
    with detect_anomaly():
        x = dg.tensor([math.nan, 1.0], device=device, requires_grad=True)
        (x * x).exp().sum().backward()
        assert x[:1].nanmean().isnan()
        ones = dg.ones(2, device=device, requires_grad=True)
        assert ones.masked_fill(ones > 0, math.nan).isnan().all()
        assert dg.where(ones > 0, math.nan, ones).isnan().all()
        (ones * math.nan).sum().backward()
        (ones * 2).backward(x.detach())


def test_a_nan_that_an_operation_masks_again_is_no_anomaly(device):
    with detect_anomaly():
        q = dg.randn(1, 1, 2, 4, device=device, requires_grad=True)
        mask = dg.tensor([[False, False], [True, True]], device=device)
        F.scaled_dot_product_attention(q, q, q, mask).sum().backward()
        infinite = dg.full((2, 2), -INF, device=device)
        assert dg.allclose(infinite, infinite)
        dg.testing.assert_close(infinite, infinite)
        assert infinite.logsumexp(1).isinf().all()
        weight = dg.ones(2, 2, device=device, requires_grad=True)
        (infinite @ weight).backward(dg.zeros(2, 2, device=device))
        assert weight.grad.eq(0).all()


def test_a_distribution_is_judged_by_what_it_returns():
    with detect_anomaly():
        assert dg.distributions.Gamma(dg.full((2000,), 0.5), 1.0).sample().isfinite().all()
    normal = dg.distributions.Normal(0.0, -1.0, validate_args=False)
    assert "Normal.log_prob made a NaN" in report(lambda: normal.log_prob(dg.zeros(1)))


def masks_a_nan(*_):
    x = -dg.ones(2)
    return dg.where(x > 0, x.log(), 0)


def test_a_nan_that_a_hook_or_a_closure_masks_is_the_users_own():
    model, weight = nn.Sequential(nn.Tanh()), nn.Parameter(dg.ones(2))
    model[0].register_forward_hook(masks_a_nan)
    weight.register_hook(masks_a_nan)
    step = dg.optim.SGD([weight]).step
    for run in (lambda: model(weight), lambda: step(masks_a_nan), weight.sum().backward):
        assert "log made a NaN" in report(run)


def test_the_mode_nests_and_may_be_set_by_a_call_or_a_decorator():
    decorated = set_detect_anomaly(True)(dg.is_anomaly_enabled)
    assert not dg.is_anomaly_enabled()
    assert decorated()
    set_detect_anomaly(True)
    try:
        with set_detect_anomaly(False):
            assert dg.tensor(-1.0).log().isnan()
        assert dg.is_anomaly_enabled()
    finally:
        set_detect_anomaly(False)
    with pytest.raises(TypeError, match="True or False"):
        set_detect_anomaly("yes")


def test_blocks_may_end_in_any_order_as_those_of_two_threads_do():
    with contextlib.ExitStack() as earlier, contextlib.ExitStack() as later:
        earlier.enter_context(detect_anomaly())
        later.enter_context(set_detect_anomaly(True))
        earlier.close()
        assert dg.is_anomaly_enabled()
    assert not dg.is_anomaly_enabled()


def test_watching_changes_no_bit(device):
    def trained():
        dg.manual_seed(0)
        model = nn.TransformerEncoderLayer(8, 2, 8).to(device)
        optimizer = dg.optim.AdamW(model.parameters())
        model(dg.randn(3, 2, 8, device=device)).square().mean().backward()
        optimizer.step()
        return [each.tolist() for each in model.parameters()]

    plain = trained()
    with detect_anomaly(), dg.profiler.profile(profile_memory=True) as recorded:
        assert trained() == plain
    assert "isnan" not in {event.name for event in recorded.events()}


def has_nan(values):
    return any(each.isnan().any() if isinstance(each, dg.Tensor) else each != each for each in values)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("special", [None, 0, INF, -INF])
def test_no_operation_of_the_table_raises_a_false_alarm(special):
    def inputs(row):
        arrays = row.arrays()
        for array, described in zip(arrays, row.inputs, strict=True):
            if special is not None and described.differentiable and array.dtype.kind == "f":
                array.flat[:3] = special
        return row.tensors(dg, arrays, "cpu")

    alarms, tried = [], 0
    for row in ROWS:
        try:
            if has_nan(outcome(dg, row, inputs(row))):
                continue
        except (RuntimeError, ValueError):
            continue
        tried += 1
        try:
            with detect_anomaly():
                outcome(dg, row, inputs(row))
        except RuntimeError as error:
            alarms.append((row.name, str(error)[16:90]))
    assert tried > len(ROWS) / 3
    assert not alarms
