"""The fuzz targets still work, and the readers pass them on their seeds and on seeded damage to those."""

import random

import pytest
from fuzz.targets import SEPARATOR, TARGETS, checkpoint_seeds, opened, put_together

import dyngraph as dg


@pytest.mark.slow
@pytest.mark.parametrize("name", TARGETS)
def test_a_reader_loads_or_refuses_each_damaged_seed(name):
    target, seeds = TARGETS[name]
    choices = random.Random(0)
    for seed in seeds():
        target(seed)
        for _ in range(20):
            position = choices.randrange(len(seed))
            target(seed[:position] + bytes([choices.choice(seed)]) + seed[position + 1 :])


def test_a_changed_checkpoint_gets_past_the_checksums():
    seed = next(checkpoint_seeds()).replace(b'"row",[', b'"changed",[')
    assert "changed" in dg.load(opened(put_together(*seed.split(SEPARATOR, 3))))
