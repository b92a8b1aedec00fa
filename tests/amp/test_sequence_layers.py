import numpy as np
import pytest

import dyngraph as dg


def noise(lib, *shape, seed=0):
    return lib.tensor(np.random.default_rng(seed).normal(0, 0.4, shape), dtype=lib.float32)


def attention(lib, layer, x):
    return lib.nn.functional.scaled_dot_product_attention(x.bfloat16(), x, x, noise(lib, 4, 4).to(x.device))


def masked(lib, layer, x):
    return layer(x, x, x, (noise(lib, 4, 5) > 0.4).to(x.device), attn_mask=noise(lib, 5, 5).to(x.device))


def packed(lib, layer, x):
    output, state = layer(lib.nn.utils.rnn.pack_padded_sequence(x, [5, 3, 3, 1]))
    return output.data, state


def two_steps(lib, layer, x):
    return layer(x[1], layer(x[0]))


def plain(lib, layer, x):
    return layer(x)


# The layer, its call on (5, 4, 8) float32 values, and whether the results are 16-bit on the CPU and on CUDA.
CASES = {
    "attention": (lambda nn: nn.Identity(), attention, True, True),
    "heads": (lambda nn: nn.MultiheadAttention(8, 2, add_bias_kv=True, add_zero_attn=True), masked, True, True),
    "transformer": (lambda nn: nn.Transformer(8, 2, 1, 1, 8, 0.0), lambda lib, layer, x: layer(x, x), False, False),
    "rnn": (lambda nn: nn.RNN(8, 6, 2, bidirectional=True), plain, True, True),
    "short gru": (lambda nn: nn.GRU(8, 6), lambda lib, layer, x: layer(x[:2]), True, True),
    "packed lstm": (lambda nn: nn.LSTM(8, 6, 2, bidirectional=True), packed, True, True),
    "projected lstm": (lambda nn: nn.LSTM(8, 6, proj_size=3), plain, True, True),
    "rnn cell": (lambda nn: nn.RNNCell(8, 6), two_steps, True, True),
    "gru cell": (lambda nn: nn.GRUCell(8, 6), two_steps, False, True),
    "lstm cell": (lambda nn: nn.LSTMCell(8, 6), two_steps, False, True),
}
pytestmark = pytest.mark.filterwarnings("ignore:enable_nested_tensor", "ignore:LSTM with proj", "ignore:Support for")


def leaves(value):
    return [leaf for each in value for leaf in leaves(each)] if isinstance(value, tuple) else [value]


def run(lib, case, device):
    make, call = CASES[case][:2]
    layer, x = make(lib.nn).to(device), noise(lib, 5, 4, 8).to(device).requires_grad_()
    for seed, parameter in enumerate(layer.parameters(), 1):
        parameter.data.copy_(noise(lib, *parameter.shape, seed=seed))
    with lib.autocast(device.partition(":")[0], lib.bfloat16):
        results = leaves(call(lib, layer, x))
    loss = sum((each * noise(lib, *each.shape).to(device)).sum() for each in results)
    return results, lib.autograd.grad(loss, [x, *layer.parameters()])


@pytest.mark.parametrize("case", CASES)
def test_results_have_the_documented_dtype_and_gradients_stay_float32(case, device):
    results, gradients = run(dg, case, device)
    assert {each.dtype for each in results} == {dg.bfloat16 if CASES[case][2 if device == "cpu" else 3] else dg.float32}
    assert {each.dtype for each in gradients} == {dg.float32}


@pytest.mark.parametrize("case", CASES)
def test_results_and_gradients_are_near_those_of_pytorch(case):
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")
    for parts in zip(run(dg, case, "cpu"), run(torch, case, "cpu"), strict=True):
        got, want = (np.concatenate([each.detach().double().numpy().ravel() for each in part]) for part in parts)
        assert np.linalg.norm(got - want) < 0.03 * np.linalg.norm(want)
