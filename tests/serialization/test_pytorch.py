import gzip
import io
import os
import pickle
import zipfile
from argparse import Namespace
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import dyngraph as dg

# torch.save({"w": torch.arange(6.0).view(2, 3)}, ...) of PyTorch 2.13
SAMPLE = (Path(__file__).parent / "fixtures" / "pytorch.pt").read_bytes()


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="PyTorch is the oracle for this test")


def reloaded(torch, obj, protocol=2, **options):
    stream = io.BytesIO()
    torch.save(obj, stream, pickle_protocol=protocol)
    stream.seek(0)
    return dg.load(stream, **options)


def edited(name, edit, compression=zipfile.ZIP_STORED):
    stream = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(SAMPLE)) as old, zipfile.ZipFile(stream, "w", compression) as new:
        for entry in old.namelist():
            new.writestr(entry, edit(old.read(entry)) if entry.endswith(name) else old.read(entry))
    stream.seek(0)
    return stream


def test_a_file_loads_from_any_stream_to_any_device(device):
    offset = io.BytesIO(b"abc" + SAMPLE)
    offset.seek(3)
    for stream in (offset, gzip.open(io.BytesIO(gzip.compress(SAMPLE)))):  # noqa: SIM115
        loaded = dg.load(stream, map_location=device)["w"]
        assert (loaded.device.type, loaded.tolist()) == (device, [[0, 1, 2], [3, 4, 5]])
        with pytest.raises(EOFError):
            dg.load(stream)


def test_every_dtype_and_layout_keeps_its_values(torch):
    for name in ("bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64"):
        x = torch.arange(12).view(3, 4).to(getattr(torch, name))
        views = [x, x.T, x[1:, ::2], x[2, 3], x[0].expand(2, 4), x[3:, 4:], x.new_empty(0, 2)]
        for ours, theirs in zip(reloaded(torch, views), views, strict=True):
            assert (ours.dtype.name, ours.shape, ours.tolist()) == (name, theirs.shape, theirs.tolist())


def test_a_storage_of_several_blocks_is_whole(torch):
    assert np.array_equal(reloaded(torch, torch.arange(200_001)).numpy(), np.arange(200_001))


def test_sharing_classes_and_attributes_are_kept(torch):
    x, parameter = torch.zeros(2, 2), torch.nn.Parameter(torch.ones(1))
    x.note = parameter.note = "kept"
    x, row, parameter, leaf = reloaded(torch, [x, x[1], parameter, torch.ones(1, requires_grad=True)])
    row += 1
    assert x.tolist() == [[0, 0], [1, 1]]
    assert (type(parameter), x.note, parameter.note) == (dg.nn.Parameter, "kept", "kept")
    assert [each.requires_grad and each.is_leaf for each in (x, parameter, leaf)] == [False, True, True]


@pytest.mark.parametrize("protocol", [2, 5])
def test_plain_data_is_kept(torch, protocol):
    data = [{1: None}, {2}, b"", b"\xff", bytearray(b"a"), 1j, 2**70, Counter("aab"), Namespace(lr=0.1)]
    assert reloaded(torch, data, protocol) == data
    special = [torch.Size([2]), torch.float16, torch.device("cpu")]
    assert reloaded(torch, special, protocol) == [dg.Size([2]), dg.float16, dg.device("cpu")]


def test_a_state_dict_gives_the_same_model(torch):
    theirs, ours = (nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1d(2)).eval() for nn in (torch.nn, dg.nn))
    ours.load_state_dict(reloaded(torch, theirs.state_dict()))
    np.testing.assert_allclose(ours(dg.ones(1, 3)).tolist(), theirs(torch.ones(1, 3)).tolist(), atol=1e-6)


def test_what_dyngraph_lacks_is_named(torch):
    for obj, name in [(torch.nn.ReLU(), "ReLU"), (torch.tensor(1j), "Complex"), (torch.eye(2).to_sparse(), "sparse")]:
        with pytest.raises(pickle.UnpicklingError, match=name):
            reloaded(torch, obj, weights_only=False)


def test_code_runs_only_if_the_file_is_trusted(tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(pickle.UnpicklingError, match=r"mkdir.*weights_only=False"):
        dg.load(edited("data.pkl", lambda _: pickle.dumps(Call())))
    assert not (tmp_path / "ran").exists()
    dg.load(edited("data.pkl", lambda _: pickle.dumps(Call())), weights_only=False)
    assert (tmp_path / "ran").exists()


def test_a_file_cannot_change_a_class():
    dg.load(edited("data.pkl", lambda _: b"cargparse\nNamespace\nN}Vchanged\nK\x01s\x86b."))
    assert not hasattr(Namespace, "changed")


@pytest.mark.parametrize(
    ("stream", "reason"),
    [
        (edited("data.pkl", lambda data: data.replace(b"K\x02K\x03\x86", b"K\x03K\x03\x86")), "outside a storage"),
        (edited("data.pkl", lambda data: data.replace(b"QK\x00", b"QJ\xff\xff\xff\xff")), "outside a storage"),
        (edited("data.pkl", lambda data: data[:-9]), "damaged"),
        (edited("data.pkl", lambda _: b"Nr\x00\x00\x00\x01."), "memo index"),
        (edited("data/0", lambda data: data[:-4]), "cannot take 20 bytes"),
        (edited("byteorder", lambda _: b"big"), "little-endian"),
        (edited("data/0", bytes, zipfile.ZIP_DEFLATED), "compressed"),
        (io.BytesIO(SAMPLE[:-30]), "damaged"),
        (io.BytesIO(SAMPLE.replace(np.float32(5).tobytes(), bytes(4))), "CRC"),
        (io.BytesIO(2 * edited("data/0", bytes).read()), "another archive"),
    ],
)
def test_a_bad_file_is_refused_with_its_reason(stream, reason):
    with pytest.raises(RuntimeError, match=f"load: the BytesIO stream .*{reason}"):
        dg.load(stream)
