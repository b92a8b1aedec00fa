import pytest

import dyngraph as dg
from dyngraph import nn


def test_layers_shapes_and_counts_are_listed(device):
    shared = nn.Linear(3, 3)
    model = nn.Sequential(nn.Linear(4, 3).requires_grad_(False), shared, shared, nn.LSTM(3, 2)).to(device)
    found = nn.summary(model, dg.randn(5, 4, device=device))
    assert found.layers[1:] == [
        ("0", "Linear", [(5, 3)], 1, 15),
        ("1", "Linear", [(5, 3)], 2, 12),
        ("3", "LSTM", [(5, 2), (1, 2), (1, 2)], 1, 56),
    ]
    assert str(found).endswith("Parameters: 83 (68 trainable, 15 frozen), 332 bytes")


def test_the_model_and_the_generator_are_left_as_they_were():
    model = nn.Sequential(nn.BatchNorm1d(4), nn.Dropout().eval())
    model.register_forward_hook(lambda module, args, output: output + dg.rand(1))
    x, state = dg.randn(5, 4), dg.get_rng_state()
    nn.summary(model, x)
    with pytest.raises(RuntimeError):
        nn.summary(model, x.T)
    assert [module.training for module in model.modules()] == [True, True, False]
    assert model[0].running_mean.eq(0).all()
    assert not model[0]._forward_hooks
    assert dg.equal(dg.get_rng_state(), state)


def test_further_arguments_go_to_the_model():
    x = dg.randn(5, 2, 4)
    found = nn.summary(nn.MultiheadAttention(4, 2), x, x, x, need_weights=False)
    assert found.layers[0].output_shapes == [(5, 2, 4)]


def test_a_lazy_layer_is_counted_with_its_final_size():
    assert nn.summary(nn.LazyLinear(3), dg.randn(2, 4)).total_params == 15
