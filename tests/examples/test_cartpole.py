import re

import pytest


@pytest.mark.parametrize(("fell", "last"), [(True, 0.01 - 0.4), (False, 0.01 + 0.99 * 0.3 - 0.4)])
def test_only_an_episode_that_was_cut_short_has_a_future(load, fell, last):
    first = 0.01 + 0.99 * 0.4 - 0.5 + 0.99 * 0.95 * last
    assert load("cartpole").advantages([1, 1], [0.5, 0.4, 0.3], fell) == pytest.approx([first, last])


def test_giving_up_is_a_failure(refusal, device):
    assert refusal("cartpole", "--episodes", 2, "--device", device).startswith("not solved after 2 episodes")


@pytest.mark.slow
def test_the_reward_reaches_the_threshold_of_gymnasium(launch):
    assert (
        float(re.fullmatch(r"solved after \d+ episodes: mean reward (\S+), threshold 475\n", launch("cartpole"))[1])
        >= 475
    )
