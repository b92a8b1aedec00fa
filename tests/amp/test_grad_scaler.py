import math

import pytest

import dyngraph as dg


def trained(lib, device="cpu", resume_at=None):
    """Two optimizers, of which one meets infinite gradients now and then."""
    settings = {"init_scale": 1000.0, "growth_factor": 1.7, "backoff_factor": 0.3, "growth_interval": 2}
    scaler, history = lib.amp.GradScaler(device, **settings), []
    params = [lib.ones(2, device=device, requires_grad=True) for _ in range(2)]
    optimizers = [lib.optim.SGD([param], lr=0.125) for param in params]
    for step in range(10):
        if step == resume_at:
            state, scaler = scaler.state_dict(), lib.amp.GradScaler(device)
            scaler.load_state_dict(state)
        losses = [params[0].square().sum(), params[1].sum() * (math.inf if step in (3, 4) else 1)]
        lib.autograd.backward(scaler.scale(losses))
        scaler.unscale_(optimizers[0])
        lib.nn.utils.clip_grad_value_(params[0], 1.5)
        for optimizer in optimizers:
            scaler.step(optimizer)
            optimizer.zero_grad()
        scaler.update()
        history.append(scaler.state_dict())
    return history, lib.cat(params).tolist()


def test_steps_and_scales_are_those_of_pytorch(device):
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")
    (history, values), (wanted_history, wanted) = trained(dg, device), trained(torch)
    assert history == wanted_history
    assert values == pytest.approx(wanted, abs=1e-6)


def test_a_run_resumes_from_the_state():
    assert trained(dg, resume_at=3) == trained(dg)


def test_a_disabled_scaler_passes_everything_through():
    weight = dg.nn.Parameter(dg.ones(2))
    optimizer, scaler = dg.optim.SGD([weight], lr=0.25), dg.cuda.amp.GradScaler(enabled=False)
    scaler.scale(weight @ weight).backward()
    scaler.unscale_(optimizer)
    scaler.step(optimizer)
    scaler.update()
    assert (weight.tolist(), scaler.get_scale(), scaler.state_dict()) == ([0.5, 0.5], 1, {})


def test_a_half_loss_does_not_overflow_and_the_scale_stays_finite():
    weight = dg.nn.Parameter(dg.zeros(1))
    assert dg.GradScaler("cpu").scale(dg.tensor(2.0, dtype=dg.float16)) == 131072
    scaler = dg.GradScaler("cpu", 2.0**127, growth_interval=1)
    scaler.scale(weight.sum()).backward()
    scaler.step(dg.optim.SGD([weight]))
    scaler.update()
    assert scaler.get_scale() == 2.0**127


@pytest.mark.parametrize(
    ("misuse", "error", "text"),
    [
        (lambda s, o: (s.unscale_(o), s.unscale_(o)), RuntimeError, "unscale_.. has already"),
        (lambda s, o: (s.step(o), s.unscale_(o)), RuntimeError, "step.. has already"),
        (lambda s, o: (s.step(o), s.step(o)), RuntimeError, "step.. has already"),
        (lambda s, o: s.step(o, closure=print), RuntimeError, "closure"),
        (lambda s, o: s.update(), AssertionError, "no gradients"),
        (lambda s, o: s.update(math.nan), ValueError, "finite"),
        (lambda s, o: s.load_state_dict({}), RuntimeError, "disabled"),
        (lambda s, o: s.set_backoff_factor(2), AssertionError, "backoff_factor"),
    ],
)
def test_calls_out_of_turn_are_refused(misuse, error, text):
    weight, scaler = dg.nn.Parameter(dg.ones(2)), dg.GradScaler("cpu")
    scaler.scale(weight.sum()).backward()
    with pytest.raises(error, match=text):
        misuse(scaler, dg.optim.SGD([weight]))


def half_steps(scaler, weight, slopes, spoil=False):
    """Steps of SGD whose gradient passes through float16."""
    optimizer = dg.optim.SGD([weight], lr=1.0)
    for slope in slopes:
        optimizer.zero_grad()
        scaler.scale(weight.half().float().sum() * slope).backward()
        if spoil:
            weight.grad.fill_(math.nan)
        scaler.step(optimizer)
        scaler.update()
    return weight.item()


def test_a_run_of_bad_losses_costs_the_next_batches_nothing(device):
    weight, scaler = dg.nn.Parameter(dg.zeros(1, device=device)), dg.GradScaler(device)
    assert half_steps(scaler, weight, [math.nan] * 30 + [2.0**-12] * 2) == -(2.0**-11)
    assert scaler.get_scale() == 1


def test_the_scale_goes_below_one_for_large_gradients_and_returns_once_they_underflow(device):
    weight, scaler = dg.nn.Parameter(dg.zeros(1, device=device)), dg.GradScaler(device, 2.0)
    assert half_steps(scaler, weight, [2.0**20] * 7) == -(2.0**20)
    assert scaler.get_scale() == 2.0**-5
    half_steps(scaler, weight.detach().zero_().requires_grad_(), [2.0**-8])
    assert scaler.get_scale() == 1


def test_gradients_that_no_scale_mends_are_reported():
    weight, scaler = dg.nn.Parameter(dg.zeros(1)), dg.GradScaler("cpu")
    with pytest.raises(RuntimeError, match="not finite even at a scale"):
        half_steps(scaler, weight, [1.0] * 100, spoil=True)
    assert half_steps(scaler, weight, [1.0]) == -1


def test_a_scale_of_zero_is_refused_and_a_saved_one_starts_again():
    with pytest.raises(ValueError, match="at least"):
        dg.GradScaler("cpu", 0.0)
    scaler = dg.GradScaler("cpu")
    scaler.load_state_dict(scaler.state_dict() | {"scale": 0.0})
    assert scaler.get_scale() == 1
