import gzip
import io
import os
import pickle
import zipfile
from argparse import Namespace
from collections import Counter, OrderedDict, defaultdict, deque
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import dyngraph as dg
from dyngraph.compat.names import lookup
from dyngraph.serialization import pytorch_writer

DTYPES = ("bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64")
both_formats = pytest.mark.parametrize("zipped", [True, False], ids=["zip", "before 1.6"])


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="PyTorch is the oracle for this test")


def saved(value, zipped=True, **options):
    dg.save(value, stream := io.BytesIO(), format="pytorch", _use_new_zipfile_serialization=zipped, **options)
    stream.seek(0)
    return stream


def views_of(x):
    return [x, x.T, x[1:, ::2], x[2, 3], x[0].expand(2, 4), x[3:, 4:], x[::-1, ::-2], x[:, 1], x[1:2][::-1], x.T[::2]]


@both_formats
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_and_layout_keeps_its_values(torch, zipped, dtype, device):
    views = views_of(dg.arange(12, device=device).view(3, 4).to(getattr(dg, dtype)))
    for group in (views, *([each] for each in views), views[2:]):
        for engine in (torch, dg):
            loaded = engine.load(saved(group, zipped), map_location="cpu")
            assert [(t.dtype, t.shape, t.tolist()) for t in loaded] == [
                (getattr(engine, dtype), t.shape, t.tolist()) for t in group
            ]
    assert dg.load(saved(views, zipped))[0].device == views[0].device


@both_formats
def test_ties_and_views_are_kept(torch, zipped):
    x = dg.zeros(2, 2)
    for engine in (torch, dg):
        whole, again, row, alias, reversed_ = engine.load(saved([x, x, x[1], x.data.T, x[::-1]], zipped))
        row += 1
        assert whole is again and (whole.tolist(), alias.tolist()) == ([[0, 0], [1, 1]], [[0, 1], [0, 1]])
        # PyTorch has no negative strides.
        assert reversed_.tolist() == [[engine is dg] * 2, [0, 0]]


def test_a_view_takes_only_its_own_space():
    x = dg.ones(1000, 100)
    assert len(saved([x[:, 0], x[:, 0]]).getvalue()) < 6000 > len(saved(x[0].expand(1000, 100)).getvalue())


@both_formats
def test_what_a_checkpoint_holds_opens_with_weights_only(torch, zipped):
    def contents(engine):
        parameter, leaf = engine.nn.Parameter(engine.ones(1), False), engine.ones(1, requires_grad=True)
        parameter.note = leaf.note = "kept"
        plain = [{1: None}, {2}, b"\xff", bytearray(b"a"), 1j, 2**70, Counter("aab"), OrderedDict(a=(1.5,))]
        special = [engine.Size([2]), engine.bfloat16, engine.device("cpu"), engine.device("cuda:1")]
        return plain, special, parameter, leaf, engine.nn.Buffer(engine.ones(1))

    for engine in (torch, dg):
        plain, special, parameter, leaf, buffer = engine.load(saved(contents(dg), zipped), weights_only=True)
        assert (plain, special) == contents(engine)[:2] and type(special[0]) is engine.Size
        assert [(type(each), each.requires_grad, each.is_leaf, each.note) for each in (parameter, leaf)] == [
            (engine.nn.Parameter, False, True, "kept"),
            (engine.Tensor, True, True, "kept"),
        ]
        assert buffer.tolist() == [1] and engine.load(saved(lookup("torch.__version__"), zipped)) == "2.13.0+dyngraph"


def test_a_state_dict_keeps_its_metadata(torch):
    ours, theirs = (nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1d(2)) for nn in (dg.nn, torch.nn))
    theirs.load_state_dict(state := torch.load(saved(ours.state_dict())))
    assert state._metadata == theirs.state_dict()._metadata and theirs[0].weight.tolist() == ours[0].weight.tolist()


def test_plain_data_that_pytorch_asks_trust_for_needs_none_here(torch):
    data = [
        *(frozenset({3}), deque([4], 2), range(2), slice(1, None), Namespace(a=1), Path("a/b"), b"", int, np.float32),
        *(defaultdict(list, a=[1]), defaultdict(int), defaultdict(set), defaultdict(OrderedDict), defaultdict()),
        *(np.float64(0.5), np.bool_(True), np.str_("é"), np.dtype("int8"), np.arange(6, dtype=">u2").reshape(2, 3).T),
        *(np.array(["a", "bc"]), np.random.RandomState(0).get_state()),
    ]
    torch.save(data, theirs := io.BytesIO())
    for loaded in (
        dg.load(saved(data)),
        torch.load(saved(data), weights_only=False),
        dg.load(io.BytesIO(theirs.getvalue())),
    ):
        assert repr(loaded) == repr(pickle.loads(pickle.dumps(data, 2)))


class Call:
    def __init__(self, *reduction):
        self.reduction = reduction

    def __reduce__(self):
        return self.reduction


@pytest.mark.parametrize(
    "value",
    [
        np.array([None]),
        np.zeros(1, "i4,f4"),
        Call(np.ndarray, ((1,), "O", bytes(8))),
        Call(list, (range(2**60),)),
        Call(np.dtype, ("V8", False, True), (3, "|", None, None, None, 8, 1, 63)),
    ],
)
def test_plain_classes_make_only_plain_data(value):
    with pytest.raises(pickle.UnpicklingError, match="weights_only=False"):
        dg.load(saved(value))


class Tagged(dg.Tensor):
    pass


def test_a_subclass_of_tensor_keeps_its_class():
    x = dg.ones(2).as_subclass(Tagged)
    x.tag = 3
    loaded = dg.load(saved(x), weights_only=False)
    assert (type(loaded), loaded.tag, loaded.tolist()) == (Tagged, 3, [1, 1])


@both_formats
@pytest.mark.parametrize("protocol", [0, 2, 3, 4, 5, -1])
def test_any_protocol_opens(torch, zipped, protocol):
    data = {"long": bytes(100_000), "many": list(range(40_000)), "w": dg.ones(2), "last": dg.float16}
    stream = saved(data, zipped, pickle_protocol=protocol)
    loaded = torch.load(stream, weights_only=False)
    assert (loaded["long"], loaded["many"], loaded["w"].tolist()) == (data["long"], data["many"], [1, 1])
    assert dg.load(io.BytesIO(stream.getvalue()))["last"] is dg.float16


def test_pytorch_maps_the_file_with_every_tensor_aligned(torch, tmp_path):
    tensors = [dg.arange(size).to(dg.uint8) for size in range(1, 70)]
    dg.save(tensors, tmp_path / "w.pt", format="pytorch")
    loaded = torch.load(tmp_path / "w.pt", mmap=True)
    assert [(t.data_ptr() % 64, t.tolist()) for t in loaded] == [(0, t.tolist()) for t in tensors]


@both_formats
def test_any_stream_will_do(zipped, tmp_path):
    chunks = []
    dg.save(dg.ones(2), SimpleNamespace(write=chunks.append), _use_new_zipfile_serialization=zipped)
    assert b"".join(chunks) == saved(dg.ones(2), zipped).getvalue()
    with gzip.open(tmp_path / "w.gz", "wb") as stream:
        dg.save(dg.ones(2), stream, _use_new_zipfile_serialization=zipped)
    with gzip.open(tmp_path / "w.gz") as stream:
        assert dg.load(stream).tolist() == [1, 1]


@pytest.mark.slow
@both_formats
def test_damage_to_any_byte_is_found_or_harmless(zipped):
    data, refused = saved({"w": dg.arange(3.0), "step": 7}, zipped).getvalue(), 0
    for position in range(len(data)):
        for damaged in (data[:position], data[:position] + bytes([data[position] ^ 4]) + data[position + 1 :]):
            try:
                loaded = dg.load(io.BytesIO(damaged))
            except (RuntimeError, pickle.UnpicklingError):
                refused += 1
            else:
                assert (loaded["w"].tolist(), loaded["step"]) == ([0, 1, 2], 7)
    assert refused > len(data)


@both_formats
def test_a_failed_save_leaves_the_old_file(zipped, tmp_path, monkeypatch):
    dg.save(1, tmp_path / "w.pt", format="pytorch")
    monkeypatch.setattr(os, "fsync", lambda descriptor: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        dg.save(dg.ones(2), tmp_path / "w.pt", _use_new_zipfile_serialization=zipped)
    assert dg.load(tmp_path / "w.pt") == 1 and os.listdir(tmp_path) == ["w.pt"]


def test_the_byte_order_record_can_be_left_out():
    for disabled in (False, True):
        names = zipfile.ZipFile(saved(1, _disable_byteorder_record=disabled)).namelist()
        assert ("archive/byteorder" in names) is not disabled


class Renaming:
    """A pickle module that saves lambdas as `abs`, and loads `abs` as `round`."""

    class Pickler(pickle.Pickler):
        def reducer_override(self, value):
            return (dict.get, ({0: abs}, 0)) if getattr(value, "__name__", "") == "<lambda>" else NotImplemented

    class Unpickler(pickle.Unpickler):
        def find_class(self, module, name):
            return round if name == "abs" else super().find_class(module, name)


@pytest.mark.parametrize("format", ["pytorch", "safetensors"])
def test_a_pickle_module_is_used_but_earns_no_trust(format, tmp_path):
    dg.save([lambda: 0, dg.ones(1)], path := tmp_path / "file", Renaming, format=format)
    assert dg.load(path, weights_only=False)[0] is abs
    assert dg.load(path, None, Renaming, weights_only=False, mmap=True, encoding="latin1")[0] is round
    with pytest.raises(pickle.UnpicklingError, match="weights_only=False"):
        dg.load(path, pickle_module=Renaming)
    with pytest.raises(RuntimeError, match="pickle_module"):
        dg.load(path, pickle_module=Renaming, weights_only=True)


def test_the_encoding_is_that_of_python_2_s_strings():
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr("archive/data.pkl", b"\x80\x02U\x01\xe9.")
    for encoding, expected in [("latin1", "é"), ("bytes", b"\xe9")]:
        assert dg.load(io.BytesIO(stream.getvalue()), encoding=encoding) == expected


def test_bad_arguments_are_named():
    for options, error in [
        ({"format": "zip"}, ValueError),
        ({"pickle_protocol": 9}, ValueError),
        ({"pickle_module": os}, TypeError),
    ]:
        with pytest.raises(error, match=next(iter(options))):
            dg.save(1, io.BytesIO(), **options)
    with pytest.raises(TypeError, match="weight_only"):
        dg.load(saved(1), weight_only=False)


def test_a_safetensors_file_says_that_it_follows_pytorch(tmp_path):
    safetensors = pytest.importorskip("safetensors")
    dg.save({"w": dg.ones(1)}, tmp_path / "saved")
    with dg.Snapshot(tmp_path / "written", "w") as snapshot:
        snapshot.write("w", dg.ones(1))
    assert [safetensors.safe_open(path, "np").metadata()["format"] for path in tmp_path.iterdir()] == ["pt", "pt"]


def test_pytorch_takes_a_generator_s_state_and_we_get_it_back(torch):
    generator = dg.Generator().manual_seed(5)
    first = generator.get_state()
    dg.rand(1, generator=generator)
    states = [first, first.clone(), generator.get_state()]
    theirs = [torch.Generator().set_state(state) for state in torch.load(saved(states))]
    draws = [torch.randn(3, generator=each).tolist() for each in theirs]
    assert draws[0] == draws[1] != draws[2] and theirs[0].initial_seed() == 5
    assert [each.tolist() for each in dg.load(saved(states))] == [each.tolist() for each in states]


def test_entries_beyond_the_limits_of_a_plain_zip_file_open(torch, monkeypatch, tmp_path):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1000)
    monkeypatch.setattr(pytorch_writer, "WIDE_FROM", 500)
    dg.save([dg.ones(1000), dg.arange(3)], tmp_path / "w.pt", format="pytorch")
    for loaded in (torch.load(tmp_path / "w.pt", mmap=True), dg.load(tmp_path / "w.pt")):
        assert [(each.sum().item(), each.data_ptr() % 64) for each in loaded] == [(1000, 0), (3, 0)]
