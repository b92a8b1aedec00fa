"""Recurrent layers, their cells, and padded and packed batches."""

import copy
import pickle

import numpy as np
import pytest
from sequence_oracle import assert_matches_torch, host, normal

import dyngraph as dg
from dyngraph import nn
from dyngraph.nn.utils import rnn

DEEP = {"num_layers": 2, "bidirectional": True}
LAYERS = [
    ("RNN", {}),
    ("RNN", {"nonlinearity": "relu", "bias": False, **DEEP}),
    ("GRU", {"bias": False}),
    ("GRU", DEEP),
    ("LSTM", {"bias": False}),
    ("LSTM", {"proj_size": 2, **DEEP}),
]


def states(name, options, *batch):
    count = 4 if "num_layers" in options else 1
    hidden = normal(count, *batch, options.get("proj_size", 4))
    return [hidden, normal(count, *batch, 4, seed=1)] if name == "LSTM" else [hidden]


def as_state(parts):
    return parts if len(parts) == 2 else parts[0]


@pytest.mark.parametrize("name, options", LAYERS)
@pytest.mark.parametrize("shape, batch_first", [((5, 2, 3), False), ((2, 5, 3), True), ((5, 3), True)])
def test_layers_match_torch(name, options, shape, batch_first):
    assert_matches_torch(
        lambda engine, layer, x, *state: (layer(x), layer(x, as_state(state))),
        normal(*shape),
        *states(name, options, *[2] * (len(shape) - 2)),
        build=lambda nn: getattr(nn, name)(3, 4, batch_first=batch_first, **options),
    )


def through_packed(lengths):
    def run(engine, layer, x, *state):
        tools = engine.nn.utils.rnn
        packed = tools.pack_padded_sequence(x, lengths, enforce_sorted=lengths == sorted(lengths, reverse=True))
        output, last = layer(packed, as_state(state))
        return output.data, tools.pad_packed_sequence(output)[0], last

    return run


@pytest.mark.parametrize("name, options", LAYERS)
@pytest.mark.parametrize("lengths", [[5, 3, 3, 1], [2, 4, 1, 4]])
def test_layers_match_torch_on_packed_batches(name, options, lengths):
    arrays = normal(5, 4, 3), *states(name, options, 4)
    assert_matches_torch(through_packed(lengths), *arrays, build=lambda nn: getattr(nn, name)(3, 4, **options))


@pytest.mark.parametrize("name", ["GRU", "LSTM"])
def test_packed_batches_run_on_each_device(name, device):
    arrays = normal(2, 2, 3), *states(name, {}, 2)
    assert_matches_torch(
        through_packed([1, 2]), *arrays, build=lambda nn: getattr(nn, name)(3, 4), device=device, orders=[1]
    )


@pytest.mark.parametrize("name, options", [("RNN", {}), ("RNN", {"nonlinearity": "relu"}), ("GRU", {}), ("LSTM", {})])
@pytest.mark.parametrize("batch, bias", [((2,), True), ((), False)])
def test_cells_match_torch(name, options, batch, bias):
    assert_matches_torch(
        lambda engine, cell, x: cell(x, cell(x * 2)),
        normal(*batch, 3),
        build=lambda nn: getattr(nn, f"{name}Cell")(3, 4, bias, **options),
    )


@pytest.mark.parametrize(
    "build",
    [
        lambda nn: nn.LSTM(2, 3, 2, False, True, 0.5, True, 1),
        lambda nn: nn.RNN(2, 3, 1, "relu"),
        lambda nn: nn.RNNCell(2, 3, False, "relu"),
        lambda nn: nn.LSTMCell(2, 3),
    ],
)
def test_layers_print_as_torchs(build):
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")
    assert repr(build(nn)) == repr(build(torch.nn))


def test_dropout_acts_between_layers_and_in_training_only():
    layer, x = nn.GRU(3, 4, 2, dropout=1.0), dg.ones(5, 2, 3)
    (output, last), (other_output, other_last) = layer(x), layer(-x)
    assert output.equal(other_output) and output.all() and not last[0].equal(other_last[0])
    assert not layer.eval()(x)[0].equal(layer(-x)[0])
    with pytest.warns(UserWarning, match="num_layers=1"):
        nn.GRU(3, 4, dropout=0.5)


def test_a_layer_survives_copying_and_uses_replaced_weights():
    layer, x = nn.LSTM(3, 4), dg.ones(2, 3)
    layer.flatten_parameters()
    for twin in copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)):
        assert twin(x)[0].equal(layer(x)[0])
        twin.weight_hh_l0 = nn.Parameter(dg.ones(16, 4))
        assert twin.all_weights[0][1] is twin.weight_hh_l0 and not twin(x)[0].equal(layer(x)[0])


def test_initializers_fill_every_weight_and_bias():
    fills = {"weight_init": lambda w: w.fill_(2), "bias_init": lambda b: b.fill_(3)}
    for layer in nn.LSTM(3, 4, proj_size=2, **DEEP, **fills), nn.RNNCell(3, 4, **fills):
        assert all((value == (2 if "weight" in name else 3)).all() for name, value in layer.named_parameters())
    with pytest.raises(ValueError, match="GRU: bias_init was given"):
        nn.GRU(3, 4, bias=False, **fills)


def test_an_empty_batch_gives_empty_results():
    output, last = nn.GRU(3, 4)(dg.ones(5, 0, 3))
    assert output.shape == (5, 0, 4) and last.shape == (1, 0, 4)


@pytest.mark.parametrize("batch_first", [False, True])
def test_padding_and_packing_match_torch(batch_first):
    def run(engine, *sequences):
        tools = engine.nn.utils.rnn
        padded = tools.pad_sequence(sequences, batch_first, -1.0)
        packed = tools.pack_padded_sequence(padded, engine.tensor([2, 4, 1]), batch_first, enforce_sorted=False)
        assert [each.tolist() for each in packed[1:]] == [[3, 2, 1, 1], [1, 0, 2], [1, 0, 2]]
        longer, lengths = tools.pad_packed_sequence(packed, batch_first, 7.0, total_length=6)
        assert lengths.tolist() == [2, 4, 1]
        left = tools.pad_sequence(sequences, batch_first, padding_side="left")
        return padded, left, packed.data, longer, tools.unpack_sequence(tools.pack_sequence(sequences, False))

    assert_matches_torch(run, normal(2, 3, 2), normal(4, 3, 2), normal(1, 3, 2))


def test_padding_keeps_the_dtype_and_takes_empty_sequences():
    padded = rnn.pad_sequence([dg.tensor([1, 2]), dg.tensor([]), dg.tensor([3])], padding_value=-100.0)
    assert padded.dtype == dg.int64 and padded.is_contiguous() and padded.tolist() == [[1, -100, 3], [2, -100, -100]]


def test_a_packed_sequence_converts_and_pickles(device):
    packed = rnn.pack_sequence([dg.tensor([1]), dg.tensor([2, 3])], enforce_sorted=False)
    moved = pickle.loads(pickle.dumps(packed)).to(device).double()
    assert moved.data.dtype == dg.float64 and moved.sorted_indices.dtype == dg.int64
    assert moved.is_cuda == moved.unsorted_indices.is_cuda == (device == "cuda") and not moved.batch_sizes.is_cuda
    np.testing.assert_array_equal(host(moved.data), [2, 1, 3])
    assert rnn.PackedSequence(packed.data, packed.batch_sizes, dg.tensor([2, 0, 1])).unsorted_indices.tolist() == [
        1,
        2,
        0,
    ]


X = dg.ones(3, 2, 3)


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda: nn.GRU(3, 0), ValueError, "hidden_size must be positive"),
        (lambda: nn.GRU(3, 4, proj_size=2), ValueError, "proj_size"),
        (lambda: nn.LSTM(3, 4, proj_size=4), ValueError, "proj_size"),
        (lambda: nn.LSTM(3, 4, 2, dropout=2), ValueError, "dropout"),
        (lambda: nn.RNN(3, 4, nonlinearity="gelu"), ValueError, "'gelu'"),
        (lambda: nn.GRU(3, 4)(X[None]), ValueError, "2 or 3 dimensions"),
        (lambda: nn.GRU(2, 4)(X), RuntimeError, "2 features"),
        (lambda: nn.GRU(3, 4)(X[:0]), RuntimeError, "at least one step"),
        (lambda: nn.GRU(3, 4)(X, dg.ones(1, 1, 4)), RuntimeError, r"\(1, 2, 4\), got \(1, 1, 4\)"),
        (lambda: nn.LSTM(3, 4)(X, dg.ones(2, 1, 2, 4)), TypeError, "pair"),
        (lambda: nn.GRUCell(3, 4)(X[0], dg.ones(4)), RuntimeError, r"\(2, 4\), got \(4,\)"),
        (lambda: nn.GRU(3, 4)(rnn.PackedSequence(X[:, 0], dg.tensor([1, 2]))), RuntimeError, "never rise"),
        (lambda: rnn.pack_padded_sequence(X, [1, 2]), RuntimeError, "enforce_sorted=False"),
        (lambda: rnn.pack_padded_sequence(X, [4, 2]), RuntimeError, "from 1 to 3"),
        (lambda: rnn.pack_padded_sequence(X, [2, 0]), RuntimeError, "from 1 to 3"),
        (lambda: rnn.pack_padded_sequence(X, [2]), RuntimeError, "2 whole lengths"),
        (lambda: rnn.pad_packed_sequence(rnn.pack_sequence([X]), total_length=2), ValueError, "total_length 2"),
        (lambda: rnn.pad_sequence([X, X[0]]), RuntimeError, "only in length"),
        (lambda: rnn.pad_sequence([X], padding_side="top"), RuntimeError, "'top'"),
        (lambda: rnn.unpad_sequence(X, [4, 1]), RuntimeError, "do not fit"),
    ],
)
def test_bad_arguments_are_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()
