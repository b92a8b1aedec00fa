import pytest

import dyngraph as dg
from dyngraph import nn


def test_a_skipped_initialisation_draws_nothing_and_leaves_a_module_that_trains(device):
    state = dg.get_rng_state()
    layer = nn.utils.skip_init(nn.Linear, 3, 2, device=device, dtype=dg.float64)
    assert dg.get_rng_state().equal(state)
    assert (layer.weight.device.type, layer.weight.dtype) == (device, dg.float64)
    layer.reset_parameters()
    layer(layer.weight.new_ones(3)).sum().backward()
    assert layer.bias.grad.tolist() == [1, 1]


@pytest.mark.parametrize("kind", [nn.ReLU, dict])
def test_only_a_module_that_takes_a_device_can_skip(kind):
    with pytest.raises(RuntimeError, match="skip_init"):
        nn.utils.skip_init(kind)
