"""Schedulers: their values against PyTorch's, and exact resumption."""

import copy
import io
import math

import numpy as np
import pytest

import dyngraph as dg
from dyngraph import optim
from dyngraph.optim import lr_scheduler

STEPS = 20
METRICS = [5, 4, 4, 4.1, 3.9999, 4, 3, 3.5, 3, 3, 3, 6, 6, 6, 2.9, 3, 3, 3, 3, 3]


class Countdown:
    """A callable with state of its own."""

    def __init__(self):
        self.left = 100

    def __call__(self, epoch):
        self.left -= 1
        return self.left / 100


# Each makes a scheduler from an engine's module `s` and an optimizer `o`.
SCHEDULES = {
    "lambda": lambda s, o: s.LambdaLR(o, [lambda e: e / 5, lambda e: 0.9**e]),
    "lambda object": lambda s, o: s.LambdaLR(o, Countdown()),
    "multiplicative": lambda s, o: s.MultiplicativeLR(o, lambda e: 1 - 1 / (e + 2)),
    "step": lambda s, o: s.StepLR(o, 3, 0.7),
    "multistep": lambda s, o: s.MultiStepLR(o, [0, 7, 4, 7], 0.3),
    "constant": lambda s, o: s.ConstantLR(o),
    "linear": lambda s, o: s.LinearLR(o, 0.1, 0.8, 7),
    "linear to zero": lambda s, o: s.LinearLR(o, 1.0, 0.0, 7),
    "exponential": lambda s, o: s.ExponentialLR(o, 0.9),
    "polynomial": lambda s, o: s.PolynomialLR(o, 9, 1.5),
    "cosine": lambda s, o: s.CosineAnnealingLR(o, 6, 0.01),
    "restarts": lambda s, o: s.CosineAnnealingWarmRestarts(o, 3),
    "growing restarts": lambda s, o: s.CosineAnnealingWarmRestarts(o, 2, 2, 0.01),
    "cyclic": lambda s, o: s.CyclicLR(o, [0.01, 0.02], 0.3, 3, 5),
    "cyclic halving": lambda s, o: s.CyclicLR(o, 0.01, [0.3, 0.1], 2, mode="triangular2", cycle_momentum=False),
    "cyclic shrinking": lambda s, o: s.CyclicLR(o, 0.01, 0.3, 4, mode="exp_range", gamma=0.9, max_momentum=[0.9, 0.85]),
    "cyclic by cycle": lambda s, o: s.CyclicLR(o, 0.01, 0.3, 2, scale_fn=lambda x: 1 / x),
    "cyclic by step": lambda s, o: s.CyclicLR(o, 0.01, 0.3, 2, scale_fn=lambda x: 1 / (1 + x), scale_mode="iterations"),
    "one cycle": lambda s, o: s.OneCycleLR(o, [1.0, 0.5], STEPS),
    "three phases": lambda s, o: s.OneCycleLR(o, 1, None, 4, 5, 0.27, "linear", div_factor=5, three_phase=True),
    "plateau": lambda s, o: s.ReduceLROnPlateau(o, factor=0.5, patience=1, cooldown=1, min_lr=[0.04, 0]),
    "plateau max": lambda s, o: s.ReduceLROnPlateau(o, "max", 0.5, 2, 1.5, "abs", eps=0.01),
    "sequential": lambda s, o: s.SequentialLR(
        o,
        [s.LinearLR(o, 0.1), s.CosineAnnealingWarmRestarts(o, 4), s.CosineAnnealingLR(o, 5), s.StepLR(o, 2)],
        [3, 9, 14],
    ),
    "sequential cyclic": lambda s, o: s.SequentialLR(o, [s.ConstantLR(o), s.CyclicLR(o, 0.01, 0.3, 3)], [4]),
    "sequential at zero": lambda s, o: s.SequentialLR(o, [s.ConstantLR(o), s.LinearLR(o, 0.5)], [0]),
    "chained": lambda s, o: s.ChainedScheduler([s.LinearLR(o), s.ExponentialLR(o, 0.9), s.CosineAnnealingLR(o, 30)]),
    "nested": lambda s, o: s.SequentialLR(
        o, [s.ChainedScheduler([s.ConstantLR(o), s.StepLR(o, 2)]), s.PolynomialLR(o, 20)], [7]
    ),
}
CLOSED_FORMS = ["step", "multistep", "constant", "linear", "exponential", "polynomial", "cosine", "growing restarts"]


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="PyTorch is the oracle for this test")


def two_groups(engine=dg, kind="SGD"):
    groups = [{"params": [engine.zeros(1)]}, {"params": [engine.zeros(1)], "lr": 0.05}]
    return getattr(engine.optim, kind)(groups, lr=0.2)


def run(scheduler, start=0, stop=STEPS):
    """Each group's rate and momentum at each epoch."""
    optimizer, seen = scheduler.optimizer, []
    for epoch in range(start, stop):
        groups = optimizer.param_groups
        seen.append([(group["lr"], group["betas"][0] if "betas" in group else group["momentum"]) for group in groups])
        assert scheduler.get_last_lr() == [group["lr"] for group in groups]
        optimizer.step()
        scheduler.step(*[METRICS[epoch]] * ("Plateau" in type(scheduler).__name__))
    return seen


def first_rates(scheduler, steps):
    return [epoch[0][0] for epoch in run(scheduler, stop=steps)]


def through_a_file(value):
    stream = io.BytesIO()
    dg.save(value, stream)
    stream.seek(0)
    return dg.load(stream)


def test_every_scheduler_is_covered():
    covered = {type(make(lr_scheduler, two_groups())).__name__ for make in SCHEDULES.values()}
    assert covered == set(lr_scheduler.__all__) - {"LRScheduler"}


@pytest.mark.filterwarnings("ignore:Detected call")
@pytest.mark.parametrize("kind", ["SGD", "Adam"])
@pytest.mark.parametrize("name", SCHEDULES)
def test_rates_and_momenta_match_pytorch(name, kind, torch):
    ours, theirs = (run(SCHEDULES[name](each.optim.lr_scheduler, two_groups(each, kind))) for each in (dg, torch))
    np.testing.assert_allclose(ours, theirs, rtol=1e-11, atol=1e-16)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", CLOSED_FORMS)
def test_stepping_to_a_given_epoch_matches_pytorch(name, torch):
    ours, theirs = (SCHEDULES[name](engine.optim.lr_scheduler, two_groups(engine)) for engine in (dg, torch))
    for epoch in (8, 2.5, None, 17, None, None):
        if epoch == 2.5 and "restarts" not in name:
            epoch = 2
        ours.step(epoch)
        theirs.step(epoch)
        np.testing.assert_allclose(ours.get_last_lr(), theirs.get_last_lr(), rtol=1e-11, atol=1e-16)


@pytest.mark.parametrize("order", ["make optimizer scheduler", "optimizer make scheduler", "make scheduler optimizer"])
@pytest.mark.parametrize("name", SCHEDULES)
def test_a_schedule_resumes_exactly_in_any_order(name, order):
    kind = "Adam" if "cycle" in name else "SGD"
    unbroken = SCHEDULES[name](lr_scheduler, two_groups(kind=kind))
    expected, states = [], []
    for epoch in range(STEPS):
        states.append(copy.deepcopy([unbroken.optimizer.state_dict(), unbroken.state_dict()]))
        expected += run(unbroken, epoch, epoch + 1)
    for stop in (0, 1, 3, 6, 7, 10, 14):
        optimizer, (optimizer_state, scheduler_state) = two_groups(kind=kind), through_a_file(states[stop])
        for action in order.split():
            if action == "make":
                scheduler = SCHEDULES[name](lr_scheduler, optimizer)
            elif action == "optimizer":
                optimizer.load_state_dict(optimizer_state)
            else:
                scheduler.load_state_dict(scheduler_state)
        assert run(scheduler, stop) == expected[stop:]


def test_two_schedulers_and_a_rate_set_by_the_program_resume_in_any_order():
    def make(optimizer):
        return [lr_scheduler.LinearLR(optimizer), lr_scheduler.ExponentialLR(optimizer, 0.5)]

    saver, loader = two_groups(), two_groups()
    both = make(saver)
    for scheduler in both:
        scheduler.step()
    saver.param_groups[1]["lr"] = 7.0
    loader.load_state_dict(saver.state_dict())
    for scheduler, saved in reversed(list(zip(make(loader), both, strict=True))):
        scheduler.load_state_dict(saved.state_dict())
    assert [group["lr"] for group in loader.param_groups] == [saver.param_groups[0]["lr"], 7.0]


@pytest.mark.parametrize(
    "make",
    [
        lambda o, **k: lr_scheduler.StepLR(o, 3, 0.5, **k),
        lambda o, **k: lr_scheduler.ConstantLR(o, total_iters=6, **k),
        lambda o, **k: lr_scheduler.CosineAnnealingLR(o, 9, **k),
        lambda o, **k: lr_scheduler.CosineAnnealingWarmRestarts(o, 2, 2, **k),
        lambda o, **k: lr_scheduler.OneCycleLR(o, 1.0, STEPS, **k),
        lambda o, **k: lr_scheduler.SequentialLR(o, [lr_scheduler.LinearLR(o), lr_scheduler.StepLR(o, 1)], [4], **k),
    ],
)
def test_last_epoch_resumes_from_the_optimizers_state_alone(make):
    unbroken, optimizer = make(two_groups()), two_groups()
    run(unbroken, stop=6)
    optimizer.load_state_dict(unbroken.optimizer.state_dict())
    assert run(make(optimizer, last_epoch=5), 6) == run(unbroken, 6)


def test_a_users_scheduler_steps_and_resumes():
    class Inverse(lr_scheduler._LRScheduler):
        def __init__(self, optimizer, scale):
            self.scale = scale
            self.shape = lambda x: 1 / x
            super().__init__(optimizer)

        def get_lr(self):
            return [base * self.scale * self.shape(self._step_count) for base in self.base_lrs]

    saver, loader = Inverse(two_groups(), 5), Inverse(two_groups(), 1)
    assert first_rates(saver, 2) == [1, 0.5]
    loader.load_state_dict(through_a_file(saver.state_dict()))
    assert first_rates(loader, 2) == [1 / 3, 0.25]


def test_a_rate_that_is_a_tensor_stays_that_tensor():
    rate = dg.tensor(1.0)
    scheduler = lr_scheduler.ExponentialLR(optim.SGD([dg.zeros(1)], lr=rate), 0.5)
    scheduler.step()
    assert (rate.item(), scheduler.base_lrs[0].item()) == (0.5, 1)


def test_a_group_added_later_is_decayed_too():
    optimizer = two_groups()
    step, plateau = lr_scheduler.StepLR(optimizer, 1, 0.5), lr_scheduler.ReduceLROnPlateau(optimizer, "min", 0.5, 0)
    optimizer.add_param_group({"params": dg.zeros(1), "lr": 8})
    step.step()
    plateau.step(math.nan)
    assert plateau.get_last_lr() == [0.05, 0.0125, 2]


def test_edges_that_divide_by_zero_in_the_usual_formulas():
    assert first_rates(lr_scheduler.ConstantLR(two_groups(), 0, 2), 4) == [0, 0, 0.2, 0.2]
    assert first_rates(lr_scheduler.LinearLR(two_groups(), total_iters=0), 2) == [0.2, 0.2]
    assert first_rates(lr_scheduler.OneCycleLR(two_groups(), 1.0, 4, pct_start=0.25), 1) == [1]


def test_a_negative_metric_that_stands_still_is_a_plateau():
    scheduler = lr_scheduler.ReduceLROnPlateau(two_groups(), factor=0.5, patience=1)
    for _ in range(3):
        scheduler.step(dg.tensor(-3.0))
    assert scheduler.get_last_lr() == [0.1, 0.025]


def test_a_combined_scheduler_may_come_late_in_a_sequence():
    o, s = two_groups(), lr_scheduler
    late = s.ChainedScheduler([s.ConstantLR(o, 0.5, 2), s.ExponentialLR(o, 0.5)])
    assert first_rates(s.SequentialLR(o, [s.ConstantLR(o, 0.25), late], [1]), 4) == [0.05, 0.1, 0.05, 0.05]


@pytest.mark.parametrize(
    "action, error, reason",
    [
        (lambda s, o: s.StepLR([o], 1), TypeError, "Optimizer"),
        (lambda s, o: s.StepLR(o, 0), ValueError, "step_size"),
        (lambda s, o: s.StepLR(o, 1, last_epoch=3), KeyError, "initial_lr"),
        (lambda s, o: s.StepLR(optim.SGD(lr=lambda step: 1), 1), TypeError, "function of the step"),
        (lambda s, o: s.StepLR(optim.SGD(), 1).load_state_dict(s.StepLR(o, 1).state_dict()), ValueError, "groups"),
        (lambda s, o: s.LambdaLR(o, [abs]), ValueError, "2 groups, but lr_lambda has 1"),
        (lambda s, o: s.MultiplicativeLR(o, 0.9), TypeError, "function"),
        (lambda s, o: s.LinearLR(o, 0), ValueError, "start_factor"),
        (lambda s, o: s.CosineAnnealingLR(o, 0), ValueError, "T_max"),
        (lambda s, o: s.CosineAnnealingWarmRestarts(o, 2.5), ValueError, "T_0"),
        (lambda s, o: s.CyclicLR(optim.Adagrad(), 0.1, 1), ValueError, "no momentum"),
        (lambda s, o: s.CyclicLR(o, 0.1, 1, mode="sine"), ValueError, "triangular"),
        (lambda s, o: s.OneCycleLR(o, 1, epochs=3), ValueError, "steps_per_epoch"),
        (lambda s, o: run(s.OneCycleLR(o, 1, 5)), ValueError, "6 times"),
        (lambda s, o: s.ReduceLROnPlateau(o, factor=1), ValueError, "factor"),
        (lambda s, o: s.SequentialLR(o, [s.LinearLR(o)], [3]), ValueError, "milestones"),
        (lambda s, o: s.SequentialLR(o, [s.LinearLR(two_groups())], []), ValueError, "another optimizer"),
        (lambda s, o: s.ChainedScheduler([s.ReduceLROnPlateau(o)]), ValueError, "metric"),
        (lambda s, o: s.ChainedScheduler([]), ValueError, "at least one"),
    ],
)
def test_a_mistake_is_refused_with_its_reason(action, error, reason):
    with pytest.raises(error, match=reason):
        action(lr_scheduler, two_groups())


@pytest.mark.parametrize(("kind", "when"), [("StepLR", 2.5), ("MultiStepLR", [2.5])])
def test_a_fractional_milestone_takes_effect_at_the_next_epoch(kind, when):
    schedule = getattr(lr_scheduler, kind)(optim.SGD(lr=1.0), when, 0.5)
    assert [schedule.step() or schedule.get_last_lr()[0] for _ in range(4)] == [1, 1, 0.5, 0.5]
