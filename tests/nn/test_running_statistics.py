"""The running statistics of batch and instance norm, after bad batches and in half precision."""

import io
import math

import pytest

import dyngraph as dg
from dyngraph import nn

NORMS = [
    nn.BatchNorm1d,
    nn.SyncBatchNorm,
    lambda width, **options: nn.BatchNorm1d(width, momentum=None, **options),
    lambda width, **options: nn.InstanceNorm1d(width, track_running_stats=True, **options),
]


@pytest.mark.parametrize("bad", [math.inf, math.nan, 1e30])
@pytest.mark.parametrize("make", NORMS)
def test_a_batch_that_overflows_is_left_out(make, bad, device):
    good = dg.arange(12.0, device=device).view(2, 2, 3)
    spoiled = good * 5
    spoiled[0, 0, 0] = bad
    states = []
    for batches in ([good, spoiled, good + 1], [good, good + 1]):
        norm = make(2, device=device)
        for batch in batches:
            norm(batch)
        states.append([each.tolist() for each in norm.buffers()])
    assert states[0] == states[1]


@pytest.mark.parametrize("make", NORMS)
def test_half_precision_statistics_follow_float32_ones_and_resume(make):
    batches = [dg.tensor([[[3.0, 4.0, 8.0]]]) + step // 40 for step in range(80)]
    wide, half = make(1), make(1, dtype=dg.bfloat16)
    for step, batch in enumerate(batches):
        if step % 3 == 0:
            dg.save(half.state_dict(), file := io.BytesIO())
            file.seek(0)
            half = make(1, dtype=dg.bfloat16)
            half.load_state_dict(dg.load(file))
        wide(batch)
        half(batch.bfloat16())
    assert dg.equal(half.running_mean, wide.running_mean.bfloat16())
    assert dg.equal(half.running_var, wide.running_var.bfloat16())
    assert half.state_dict()["running_var"].data_ptr() == half.running_var.data_ptr()
