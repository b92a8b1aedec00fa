"""What `save` keeps, and what it pickles."""

import io
import os
import pickle
import struct
import subprocess
import sys
from argparse import Namespace
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from fractions import Fraction
from http import HTTPStatus
from pathlib import Path, PurePosixPath, PureWindowsPath
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

import dyngraph as dg
from dyngraph import nn
from dyngraph.serialization import container


def through_a_file(value, **options):
    stream = io.BytesIO()
    dg.save(value, stream)
    stream.seek(0)
    return dg.load(stream, **options)


PLAIN = [
    *(None, True, 0, -(2**63), 2**63, -(10**40), 0.1, -0.0, 1e308, 5e-324, 2.0, float("inf"), float("nan"), 1 - 2j),
    *("", 'é"\\\n\0😀', "\udc80", b"", b"\0\xff", bytearray(b"ab"), range(1, 9, 2), slice(None, 3)),
    *([], (), {}, set(), ["ref", 0], [1, (2, [3, {4}])], frozenset({1, (2, 3)}), deque([1, 2], maxlen=5)),
    {1: "a", "1": "b", None: 0, (1, 2): 3, 2.5: 4, b"k": 5, frozenset({1}): 6, dg.float16: 7, "__metadata__": b"x"},
    *(
        OrderedDict(b=1, a=2),
        Counter("abb"),
        defaultdict(list, a=[1]),
        defaultdict(None),
        Namespace(lr=0.1, to=Path("a")),
    ),
    *(Path("/a/b"), PurePosixPath("a"), PureWindowsPath("c:/a"), dg.Size([2, 3]), dg.device("cuda:1"), dg.bfloat16),
    *(np.float32(0.1), np.float64("nan"), np.uint64(2**64 - 1), np.bool_(True), np.complex64(1j), np.str_("é")),
    *(np.str_(""), np.bytes_(b""), np.datetime64("2020-01-02"), ml_dtypes.bfloat16(1.5), np.dtype(">i2"), np.float32),
]


@pytest.mark.parametrize("value", PLAIN, ids=ascii)
def test_plain_values_come_back_with_their_types(value):
    for original in (value, {"nested": [value]}):
        loaded = through_a_file(original)
        assert type(loaded) is type(original) and repr(loaded) == repr(original)


def test_values_that_print_alike_or_not_at_all_are_exact():
    nan = struct.unpack("<d", b"\1\2\3\4\5\6\xf8\xff")[0]
    assert struct.pack("<d", through_a_file(nan)) == struct.pack("<d", nan)
    assert through_a_file([{7**20000}, "\ud83d\ude00"]) == [{7**20000}, "\ud83d\ude00"]


ARRAYS = {
    "matrix": np.arange(6.0).reshape(2, 3),
    "reversed": np.arange(24, dtype="int16").reshape(2, 3, 4).T[::-1, ::2],
    "0-d": np.array(3, "uint32"),
    "empty": np.zeros((0, 3)),
    "bool": np.array([True, False]),
    "big-endian": np.arange(3, dtype=">f4"),
    "complex": np.array([1j, 2]),
    "text": np.array(["a", "bcd"]),
    "dates": np.array(["2020-01-01"], "datetime64[s]"),
    "records": np.array([(1, [2, 3])], np.dtype([("a", "i1"), ("b", "f8", (2,))], align=True)),
    "bfloat16": np.array([1.5, -2], ml_dtypes.bfloat16),
    "long rows": np.arange(300_000.0).reshape(2, -1)[:, ::-1],
    "wide items": np.array([b"x" * 600_000, b"y"]),
}


@pytest.mark.parametrize("name", ARRAYS)
def test_numpy_arrays_come_back_writable(name):
    loaded = through_a_file(ARRAYS[name])
    assert type(loaded) is np.ndarray and loaded.flags.writeable and loaded.flags.aligned
    np.testing.assert_array_equal(loaded, ARRAYS[name], strict=True)


def test_numpy_generator_states_are_plain_data():
    old, new = np.random.RandomState(1), np.random.default_rng(1)
    states = through_a_file([old.get_state(), new.bit_generator.state])
    expected = old.rand(), new.random()
    old.set_state(states[0])
    new.bit_generator.state = states[1]
    assert (old.rand(), new.random()) == expected


def test_what_was_one_object_is_one_object():
    shared = [[1], {"a": 1}, (1, [2]), {3}, np.zeros(2), bytearray(b"a"), dg.ones(2), Namespace()]
    first, second = through_a_file([shared, list(shared)])
    assert first is not second and all(a is b for a, b in zip(first, second, strict=True))


def test_cycles_are_kept():
    ring, tensor = ([], b"x"), dg.ones(1)
    ring[0].append(ring)
    root = {"ring": ring, "tensor": tensor}
    root["self"] = tensor.owner = root
    loaded = through_a_file(root)
    assert loaded["self"] is loaded is loaded["tensor"].owner
    assert loaded["ring"][0][0] is loaded["ring"] and loaded["ring"][1] == b"x"


def test_an_ordered_dict_keeps_its_order_and_attributes():
    state = OrderedDict(a=1, b=2)
    state.move_to_end("a")
    state._metadata = {"": {"version": 1}}
    loaded = through_a_file(state)
    assert list(loaded) == ["b", "a"] and loaded._metadata == state._metadata


def test_names_that_collide_stay_apart():
    keys = ["a.b", "a.b#2", "__metadata__", "", 1, "1", "\udc80"]
    loaded = through_a_file({"a": {"b": dg.tensor(-1)}} | {key: dg.tensor(i) for i, key in enumerate(keys)})
    assert loaded["a"]["b"].item() == -1 and [loaded[key].item() for key in keys] == list(range(len(keys)))


def test_nesting_that_could_not_be_loaded_is_not_saved():
    value = []
    for _ in range(100):
        value = [value]
    assert through_a_file(value) == value
    with pytest.raises(ValueError, match="nested more than 100 deep"):
        dg.save([value], io.BytesIO())


def test_a_long_list_does_not_count_against_the_header(monkeypatch):
    monkeypatch.setattr(container, "MAX_HEADER", 2000)
    history = [index / 7 for index in range(80_000)]
    assert through_a_file(history) == history
    with pytest.raises(ValueError, match=r"100 entries need a header .* limit is 2,000"):
        dg.save([dg.ones(1) for _ in range(100)], io.BytesIO())


@pytest.mark.slow
def test_the_same_object_gives_the_same_bytes_in_every_process():
    script = (
        "import sys, dyngraph as dg\n"
        "made = {name: dg.ones(3) for name in sys.argv[1]}\n"
        "dg.save([made['a'], made['b'], made['c'], set('abcdefg'), frozenset('xyzw')], sys.stdout.buffer)"
    )
    first, second = (
        subprocess.check_output([sys.executable, "-c", script, order], env=os.environ | {"PYTHONHASHSEED": seed})
        for order, seed in (("abc", "1"), ("cba", "2"))
    )
    assert first == second != b""


def test_a_parameter_loads_as_data_with_its_attributes():
    weight, frozen = nn.Linear(3, 2).weight, nn.Parameter(dg.ones(2), requires_grad=False)
    weight.note = {"decay": False}
    loaded = through_a_file([weight, frozen])
    assert [(type(p), p.requires_grad, p.is_leaf) for p in loaded] == [
        (nn.Parameter, flag, True) for flag in (True, False)
    ]
    assert vars(loaded[0]) == vars(weight) and loaded[0].fans == weight.fans and loaded[0].tolist() == weight.tolist()


@pytest.mark.parametrize(
    ("value", "name"),
    [
        (Fraction(1, 2), "fractions.Fraction"),
        (HTTPStatus.OK, "http.HTTPStatus"),
        (os.terminal_size((1, 2)), "os.terminal_size"),
        (Fraction, "fractions.Fraction"),
        (defaultdict(Fraction), "fractions.Fraction"),
        (np.array([None, 1]), "numpy.ndarray"),
        (np.ma.array([1, 2], mask=[0, 1]), "MaskedArray"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_other_objects_are_refused_by_name_unless_trusted(value, name, tmp_path):
    dg.save({"a": [value]}, tmp_path / "model.ckpt")
    for options in ({}, {"weights_only": True}, {"weights_only": None}):
        with pytest.raises(pickle.UnpicklingError, match=rf"model\.ckpt.*{name}.*weights_only=False"):
            dg.load(tmp_path / "model.ckpt", **options)
    assert repr(dg.load(tmp_path / "model.ckpt", weights_only=False)) == repr({"a": [value]})


def test_a_subclass_of_a_plain_type_is_not_passed_off_as_that_type():
    with pytest.raises(pickle.PicklingError, match="Local"):
        dg.save(namedtuple("Local", "a")(1), io.BytesIO())


def test_no_code_runs_by_default(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    dg.save(MakesAFolder(), tmp_path / "model.ckpt")
    with pytest.raises(pickle.UnpicklingError, match="MakesAFolder"):
        dg.load(tmp_path / "model.ckpt")
    with pytest.raises(TypeError, match="weights_only must be True or False, got 0"):
        dg.load(tmp_path / "model.ckpt", weights_only=0)
    with dg.Snapshot(tmp_path / "model.ckpt") as snapshot:
        assert snapshot.read() == {}
    assert not (tmp_path / "ran").exists()
    dg.load(tmp_path / "model.ckpt", weights_only=False)
    assert (tmp_path / "ran").exists()


def test_a_pickled_object_shares_with_the_data_around_it():
    values, log = dg.arange(50_000.0), []
    values.itself = values
    stream = io.BytesIO()
    dg.save({"box": SimpleNamespace(values=values, tail=values[-2:], log=log), "values": values, "log": log}, stream)
    assert stream.tell() < 202_000
    stream.seek(0)
    loaded = dg.load(stream, weights_only=False)
    assert loaded["box"].values is loaded["values"] is loaded["values"].itself and loaded["box"].log is loaded["log"]
    loaded["values"].fill_(3)
    assert loaded["box"].tail.tolist() == [3, 3]


def test_a_whole_model_and_its_optimizer_train_on(device):
    model = nn.Sequential(nn.Embedding(5, 3), nn.Linear(3, 5, bias=False)).to(device)
    model[1].weight = model[0].weight
    pair = model, dg.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)

    def step(model, optimizer):
        optimizer.zero_grad()
        model(dg.tensor([1, 2], device=device)).sum().backward()
        optimizer.step()
        return model[1].weight.tolist()

    first = step(*pair)
    with pytest.raises(pickle.UnpicklingError, match=r"Sequential.*SGD"):
        through_a_file(pair)
    twin = through_a_file(pair, weights_only=False)
    assert twin[0][0].weight is twin[0][1].weight and type(twin[0][0].weight) is nn.Parameter
    assert step(*twin) == step(*pair) != first
