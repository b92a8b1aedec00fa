import gzip
import io
import os
import pickle
import zipfile
from argparse import Namespace
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import dyngraph as dg

# torch.save({"w": torch.arange(6.0).view(2, 3)}, ...) of PyTorch 2.13
SAMPLE = (Path(__file__).parent / "fixtures" / "pytorch.pt").read_bytes()


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="PyTorch is the oracle for this test")


def reloaded(torch, obj, protocol=2, zipped=True, **options):
    stream = io.BytesIO()
    torch.save(obj, stream, pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)
    stream.seek(0)
    return dg.load(stream, **options)


both_formats = pytest.mark.parametrize("zipped", [True, False], ids=["zip", "before 1.6"])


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


@both_formats
def test_every_dtype_and_layout_keeps_its_values(torch, zipped):
    for name in ("bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64"):
        x = torch.arange(12).view(3, 4).to(getattr(torch, name))
        views = [x, x.T, x[1:, ::2], x[2, 3], x[0].expand(2, 4), x[3:, 4:], x.new_empty(0, 2)]
        for ours, theirs in zip(reloaded(torch, views, zipped=zipped), views, strict=True):
            assert (ours.dtype.name, ours.shape, ours.tolist()) == (name, theirs.shape, theirs.tolist())


@both_formats
def test_a_storage_of_several_blocks_is_whole(torch, zipped):
    assert np.array_equal(reloaded(torch, torch.arange(200_001), zipped=zipped).numpy(), np.arange(200_001))


@both_formats
def test_sharing_classes_and_attributes_are_kept(torch, zipped):
    x, parameter = torch.zeros(2, 2), torch.nn.Parameter(torch.ones(1))
    x.note = parameter.note = "kept"
    x, row, parameter, leaf = reloaded(torch, [x, x[1], parameter, torch.ones(1, requires_grad=True)], zipped=zipped)
    row += 1
    assert x.tolist() == [[0, 0], [1, 1]]
    assert (type(parameter), x.note, parameter.note) == (dg.nn.Parameter, "kept", "kept")
    assert [each.requires_grad and each.is_leaf for each in (x, parameter, leaf)] == [False, True, True]


@both_formats
@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_plain_data_is_kept(torch, protocol, zipped):
    data = [{1: None}, {2}, b"", b"\xff", bytearray(b"a"), 1j, 2**70, Counter("aab"), Namespace(lr=0.1)]
    assert reloaded(torch, data, protocol, zipped) == data
    special = [torch.Size([2]), torch.float16, torch.device("cpu")]
    assert reloaded(torch, special, protocol) == [dg.Size([2]), dg.float16, dg.device("cpu")]


def test_a_state_dict_gives_the_same_model(torch):
    theirs, ours = (nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1d(2)).eval() for nn in (torch.nn, dg.nn))
    ours.load_state_dict(state := reloaded(torch, theirs.state_dict()))
    assert state._metadata == theirs.state_dict()._metadata
    np.testing.assert_allclose(ours(dg.ones(1, 3)).tolist(), theirs(torch.ones(1, 3)).tolist(), atol=1e-6)


def test_unsigned_and_8_bit_floats_open_in_a_wider_dtype(torch):
    for name in ("uint16", "uint32", "uint64", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz"):
        x = torch.tensor([[1, 2], [4, 96]]).to(getattr(torch, name))
        assert [each.tolist() for each in reloaded(torch, [x, x.T[1]])] == [[[1, 2], [4, 96]], [2, 96]]


def test_a_version_and_a_device_that_we_lack_load_as_text(torch):
    assert reloaded(torch, [torch.__version__, torch.device("mps")]) == [str(torch.__version__), "mps"]


def test_a_file_that_was_saved_without_checksums_opens(torch):
    torch.serialization.set_crc32_options(False)
    try:
        assert reloaded(torch, torch.arange(3)).tolist() == [0, 1, 2]
    finally:
        torch.serialization.set_crc32_options(True)


def test_listed_classes_load_without_trust(torch):
    with dg.serialization.safe_globals([np.ndarray, np.dtype, np.ones(1).__reduce__()[0]]):
        assert reloaded(torch, np.arange(3)).tolist() == [0, 1, 2]


@both_formats
def test_cuda_tensors_go_to_their_device_or_else_the_cpu(torch, monkeypatch, device, zipped):
    monkeypatch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:0")
    x = torch.arange(4.0).half()
    default = "cuda" if dg.cuda.is_available() else "cpu"
    for where, expected in [(None, default), (device, device), ({"cuda:0": device}, device)]:
        whole, tail = reloaded(torch, [x, x[2:]], zipped=zipped, map_location=where)
        tail += 1
        assert (whole.device.type, whole.tolist()) == (expected, [0, 1, 3, 4])


@both_formats
def test_an_error_from_map_location_is_not_blamed_on_the_file(torch, zipped):
    with pytest.raises(KeyError, match="cpu"):
        reloaded(torch, torch.ones(1), zipped=zipped, map_location=lambda storage, saved: {}[saved])


@pytest.mark.parametrize(("name", "options"), [("AdamW", {"amsgrad": True}), ("SGD", {"momentum": 0.9})])
def test_training_goes_on_from_an_optimizer_s_state(torch, name, options):
    def step(weight, optimizer):
        optimizer.zero_grad()
        (weight**3).sum().backward()
        optimizer.step()

    theirs = torch.nn.Parameter(torch.arange(1.0, 4.0))
    their_optimizer = getattr(torch.optim, name)([theirs], lr=0.01, **options)
    step(theirs, their_optimizer)
    ours, state = reloaded(torch, [theirs, their_optimizer.state_dict()])
    our_optimizer = getattr(dg.optim, name)([ours], lr=1.0)
    our_optimizer.load_state_dict(state)
    step(theirs, their_optimizer)
    step(ours, our_optimizer)
    np.testing.assert_allclose(ours.tolist(), theirs.tolist(), rtol=1e-6)


@both_formats
def test_a_path_may_have_spaces_and_any_letters(torch, tmp_path, zipped):
    path = tmp_path / "mon modèle 模型.pt"
    torch.save(torch.ones(1), path, _use_new_zipfile_serialization=zipped)
    dg.save(dg.load(path) + 1, path)
    assert dg.load(path).tolist() == dg.load(os.fsencode(path)).tolist() == [2]


def test_files_from_before_1_6_follow_one_another_and_are_refused_if_cut(torch):
    torch.save(torch.arange(3), stream := io.BytesIO(), _use_new_zipfile_serialization=False)
    data = stream.getvalue()
    pipe = SimpleNamespace(read=io.BytesIO(2 * data).read)
    assert dg.load(pipe).tolist() == dg.load(pipe).tolist() == [0, 1, 2]
    for length in range(len(data)):
        with pytest.raises(RuntimeError, match="the BytesIO stream"):
            dg.load(io.BytesIO(data[:length]))


def test_what_dyngraph_lacks_is_named(torch):
    for obj, name in [
        (torch.Generator(), "Generator"),
        (torch.eye(2).to_sparse_bsr(1), "sparse_bsr"),
    ]:
        with pytest.raises(pickle.UnpicklingError, match=name):
            reloaded(torch, obj, weights_only=False)


def test_a_bare_storage_is_read_only_as_a_whole_file(torch):
    assert reloaded(torch, torch.ones(2, dtype=torch.uint8).untyped_storage()).tolist() == [1, 1]
    with pytest.raises(pickle.UnpicklingError, match="a storage without a tensor"):
        reloaded(torch, [torch.ones(2).untyped_storage()])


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
