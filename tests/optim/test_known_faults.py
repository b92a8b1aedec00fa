"""Faults in optimizers and schedules that users have met in other engines, stated as the right behaviour."""

import copy
import io

import numpy as np
import pytest

import dyngraph as dg
from dyngraph import nn, optim


def host(t):
    return t.detach().numpy().copy()


def descend(param, optimizer, steps):
    """Take steps on sum(param ** 4) and return where they end."""
    for _ in range(steps):
        optimizer.zero_grad()
        (param**4).sum().backward()
        optimizer.step()
    return host(param)


def rates(optimizer, schedules, steps):
    """The learning rate of every group at each of the next steps."""
    seen = []
    for _ in range(steps):
        seen.append([float(group["lr"]) for group in optimizer.param_groups])
        optimizer.step()
        for schedule in schedules:
            schedule.step()
    return np.array(seen)


def through_a_file(value):
    stream = io.BytesIO()
    dg.save(value, stream)
    stream.seek(0)
    return dg.load(stream)


def adam_at(values):
    param = nn.Parameter(dg.tensor(np.array(values)))
    return param, optim.Adam([param], lr=0.1)


def test_an_optimizer_resumed_from_a_file_takes_the_same_steps():
    param, optimizer = adam_at([1.0, -2.0])
    twin, resumed = adam_at(descend(param, optimizer, 3))
    resumed.load_state_dict(through_a_file(optimizer.state_dict()))
    np.testing.assert_array_equal(descend(twin, resumed, 3), descend(param, optimizer, 3))


@pytest.mark.beyond_torch
def test_an_optimizer_never_writes_to_the_state_that_it_loaded():
    param, optimizer = adam_at([1.0, -2.0])
    halfway, state = descend(param, optimizer, 3), copy.deepcopy(optimizer.state_dict())
    expected = descend(param, optimizer, 3)
    for _ in range(2):
        twin, resumed = adam_at(halfway)
        resumed.load_state_dict(state)
        np.testing.assert_array_equal(descend(twin, resumed, 3), expected)


WARM_THEN_DECAY = np.array([0.25, 0.5, 0.75, 1, 0.9, 0.9**2, 0.9**3, 0.9**4])[:, None] * 0.2


def plain_sgd():
    return optim.SGD([nn.Parameter(dg.zeros(1))], lr=0.2)


def warm_then_decay(optimizer):
    schedulers = optim.lr_scheduler
    warm = schedulers.LinearLR(optimizer, start_factor=0.25, total_iters=3)
    return schedulers.SequentialLR(optimizer, [warm, schedulers.ExponentialLR(optimizer, 0.9)], milestones=[3])


def states_after(steps):
    optimizer = plain_sgd()
    schedule = warm_then_decay(optimizer)
    rates(optimizer, [schedule], steps)
    return through_a_file([optimizer.state_dict(), schedule.state_dict()])


def test_a_sequence_of_schedules_resumes_before_at_and_after_its_milestone():
    for stop in range(6):
        optimizer = plain_sgd()
        schedule = warm_then_decay(optimizer)
        for part, state in zip((optimizer, schedule), states_after(stop), strict=True):
            part.load_state_dict(state)
        np.testing.assert_allclose(rates(optimizer, [schedule], 8 - stop), WARM_THEN_DECAY[stop:])


@pytest.mark.beyond_torch
def test_a_schedule_built_after_the_optimizer_was_loaded_still_resumes():
    (optimizer_state, schedule_state), optimizer = states_after(4), plain_sgd()
    optimizer.load_state_dict(optimizer_state)
    schedule = warm_then_decay(optimizer)
    schedule.load_state_dict(schedule_state)
    np.testing.assert_allclose(rates(optimizer, [schedule], 4), WARM_THEN_DECAY[4:])


def test_two_schedules_on_one_optimizer_multiply_from_the_first_step():
    optimizer, step, schedulers = plain_sgd(), np.arange(7), optim.lr_scheduler
    both = [schedulers.LinearLR(optimizer, start_factor=0.2, total_iters=4), schedulers.ExponentialLR(optimizer, 0.5)]
    np.testing.assert_allclose(rates(optimizer, both, 7)[:, 0], 0.2 * np.minimum(0.2 + 0.2 * step, 1) * 0.5**step)
