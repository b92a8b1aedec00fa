import pytest

import dyngraph as dg
from dyngraph.compat.amp import GradScaler, autocast, cuda_autocast


def test_the_disabled_forms_pass_everything_through():
    weight = dg.nn.Parameter(dg.ones(2))
    optimizer, scaler = dg.optim.SGD([weight], lr=0.25), GradScaler(enabled=False)
    with autocast("cpu", dg.bfloat16, enabled=False), cuda_autocast(False):
        loss = weight @ weight
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    scaler.step(optimizer)
    scaler.update()
    assert (loss.dtype, weight.tolist()) == (dg.float32, [0.5, 0.5])


@pytest.mark.parametrize("kind", [autocast, GradScaler])
def test_the_enabled_forms_are_refused_unless_their_device_is_absent(kind, monkeypatch):
    monkeypatch.setattr(dg.cuda, "is_available", lambda: False)
    with pytest.warns(UserWarning, match="no CUDA device"):
        kind("cuda")
    with pytest.raises(NotImplementedError, match="no mixed precision"):
        kind("cpu")
    monkeypatch.setattr(dg.cuda, "is_available", lambda: True)
    with pytest.raises(NotImplementedError, match="no mixed precision"):
        kind("cuda")
