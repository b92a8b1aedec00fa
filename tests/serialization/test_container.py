"""The bytes of a file: checksums, versions, limits, and other programs' safetensors files."""

import io
import json
import pickle
from argparse import Namespace
from collections import Counter, OrderedDict, defaultdict, deque
from fractions import Fraction
from pathlib import Path, PurePosixPath, PureWindowsPath
from types import SimpleNamespace

import numpy as np
import pytest
import xxhash
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import dyngraph as dg
from dyngraph import nn

FIXTURES = Path(__file__).parent / "fixtures"


def saved(value):
    stream = io.BytesIO()
    dg.save(value, stream)
    return stream.getvalue()


def snapshot_of(tensors):
    stream = io.BytesIO()
    with dg.Snapshot(stream, "w") as snapshot:
        for name, tensor in tensors.items():
            snapshot.write(name, tensor)
    return stream.getvalue()


def named(data):
    stream = io.BytesIO(data)
    stream.name = "model.ckpt"
    return stream


def unseekable(data):
    return SimpleNamespace(read=io.BytesIO(data).read, name="model.ckpt")


def safetensors_file(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header, separators=(",", ":")).encode()
    return len(text).to_bytes(8, "little") + text + data


def with_metadata(data, key, change):
    """The file with one item of metadata changed, and its checksum made anew as the documentation says."""
    end = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:end])
    header["__metadata__"][key] = change(header["__metadata__"][key])
    start = safetensors_file(header)
    return start[:46] + xxhash.xxh3_64_hexdigest(start[:46] + start[62:]).encode() + start[62:] + data[end:]


def read_snapshot(stream):
    with dg.Snapshot(stream) as snapshot:
        return snapshot.read()


SMALL_FILES = {
    "checkpoint": (lambda: saved({"w": dg.arange(3.0), "step": 12, "b": b"ab", "t": dg.tensor([True])}), dg.load),
    "no entries": (lambda: saved(None), dg.load),
    "pickle": (lambda: saved(Fraction(1, 2)), lambda stream: dg.load(stream, weights_only=False)),
    "snapshot": (lambda: snapshot_of({"w": dg.arange(3.0)}), read_snapshot),
}


def assert_refused(read, stream):
    try:
        read(stream)
    except RuntimeError as error:
        assert "model.ckpt" in str(error)
    else:
        pytest.fail("a damaged file was loaded")


@pytest.mark.parametrize("kind", SMALL_FILES)
@pytest.mark.slow
def test_every_flipped_bit_and_byte_is_an_error_that_names_the_file(kind):
    make, read = SMALL_FILES[kind]
    intact = make()
    read(named(intact))
    for position in range(len(intact)):
        for mask in (1, 2, 4, 8, 16, 32, 64, 128, 255):
            damaged = bytearray(intact)
            damaged[position] ^= mask
            assert_refused(read, named(damaged))


@pytest.mark.slow
def test_no_value_of_any_byte_of_the_marker_makes_the_file_foreign():
    intact = snapshot_of({"w": dg.arange(3.0)})
    for position in range(intact.index(b"data_checksums")):
        for value in set(range(256)) - {intact[position]}:
            assert_refused(dg.load, named(intact[:position] + bytes([value]) + intact[position + 1 :]))


@pytest.mark.parametrize("kind", SMALL_FILES)
def test_every_truncation_is_an_error_that_names_the_file(kind):
    make, read = SMALL_FILES[kind]
    intact = make()
    for length in range(len(intact)):
        assert_refused(read, named(intact[:length]))
        assert_refused(lambda stream: dg.load(stream, weights_only=False), unseekable(intact[:length]))


def test_a_flipped_byte_never_loads_as_different_contents(tmp_path):
    path, values = tmp_path / "model.ckpt", np.random.RandomState(0).rand(200_000)
    dg.save({"w": dg.tensor(values), "step": 12}, path)
    intact = path.read_bytes()
    for position in (len(intact) // 2, intact.find(b"step"), len(intact) - 1):
        damaged = bytearray(intact)
        damaged[position] ^= 0x01
        path.write_bytes(damaged)
        with pytest.raises(RuntimeError, match=r"load: '.*model\.ckpt' is damaged: .* does not match its checksum"):
            dg.load(path)


def test_bytes_after_the_end_of_a_file_are_refused(tmp_path):
    (tmp_path / "model.ckpt").write_bytes(saved(1) + b"abc")
    with pytest.raises(RuntimeError, match=r"model\.ckpt.* 3 bytes follow"):
        dg.load(tmp_path / "model.ckpt")


def test_a_newer_version_is_refused_as_such():
    newer = with_metadata(saved(1), "dyngraph.version", lambda version: "2")
    for read in (dg.load, dg.Snapshot):
        with pytest.raises(RuntimeError, match=r"'model\.ckpt' has format version 2, .*newer.*upgrade dyngraph"):
            read(named(newer))


def entry(shape, end, start=0, dtype="F32"):
    return {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}


NOT_FILES = {
    "huge header": ((2**40).to_bytes(8, "little") + b"{}", "limit is 100,000,000"),
    "zip": (b"PK\x03\x04\0\0\x08\x08" + bytes(20), "PyTorch checkpoint"),
    "pickle": (pickle.dumps(list(range(10))), "not a safetensors file"),
    "LFS": (b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n", "Git LFS pointer.*lfs pull"),
    "HTML": (b"<!doctype html>\n<html>Sign in</html>", "an HTML page"),
    "HTML after blanks": (b"\xef\xbb\xbf" + b"\r\n" * 9 + b"<!-- x --><HTML lang=en>", "an HTML page"),
    "HTML after a comment": (b"<!-- " + b"x" * 2000 + b" --><html>", "an HTML page"),
    "HTML in UTF-16": ("<html><body>Sign in".encode("utf-16"), "an HTML page"),
    "LFS with a mark": ("version https://git-lfs.github.com/spec/v1\r\n".encode("utf-8-sig"), "Git LFS pointer"),
    "text in French": ("Accès refusé".encode(), "is text.*'Accès refusé'"),
    "text": (b"Entry not found", "is text.*'Entry not found'"),
    "JSON": (b'{"error": "Unauthorized"}', "is JSON, but not an index.*Unauthorized"),
    "gzip": (b"\x1f\x8b\x08" + bytes(range(1, 20)), "gzip.open"),
    "repeated key": (safetensors_file(b'{"__metadata__":{},"__metadata__":{}}'), "comes twice"),
    "not an object": (safetensors_file([1]), "header cannot be read"),
    "deep": (safetensors_file(b"[" * 100_000), "header cannot be read"),
    "huge data": (safetensors_file({"w": entry([2**55], 2**57)}), "declares"),
    "wrong size": (safetensors_file({"w": entry([3], 8)}, bytes(8)), "cannot take 8 bytes"),
    "negative size": (safetensors_file({"w": entry([-1, -2], 8)}, bytes(8)), "not a list of sizes"),
    "fractional size": (safetensors_file({"w": entry([2.0], 8)}, bytes(8)), "not a list of sizes"),
    "overlap": (safetensors_file({"a": entry([2], 8), "b": entry([1], 8, 4)}, bytes(8)), "overlaps"),
    "gap": (safetensors_file({"a": entry([1], 8, 4)}, bytes(8)), "gap"),
    "too many dimensions": (safetensors_file({"w": entry([1] * 33, 4)}, bytes(4)), "cannot make"),
    "empty and huge": (safetensors_file({"w": entry([0, 2**60, 2**60], 0)}), "cannot make"),
}


@pytest.mark.parametrize("opened", [named, unseekable])
@pytest.mark.parametrize("kind", NOT_FILES)
def test_an_impossible_header_is_refused_with_its_reason(kind, opened):
    data, reason = NOT_FILES[kind]
    with pytest.raises(RuntimeError, match=reason) as caught:
        dg.load(opened(data))
    assert "model.ckpt" in str(caught.value)


@pytest.mark.parametrize(
    ("key", "old", "new"),
    [
        ("layout", '"size":3', '"size":3000000000000'),
        ("layout", "[0,[0,[3],[1]]]", "[0,[1,[3],[1]]]"),
        ("layout", "[0,[0,[3],[1]]]", "[0,[0,[3],[-1]]]"),
        ("layout", "[0,[0,[3],[1]]]", "[0,[0,[3],[]]]"),
        ("layout", "[0,[0,[3],[1]]]", "[-1,[0,[3],[1]]]"),
        ("layout", '"pieces":{"w"', '"pieces":{"v"'),
        ("content", '"Tensor"', '"Unknown"'),
        ("content", "false", "true"),
        ("content", '"<f8"', '"|O"'),
        ("content", ",[2]]", ",[200]]"),
        ("content", "null", '["ref",99]'),
        ("content", "null", '["numpy.scalar",8,["numpy.dtype",9,"<U1"],"ffffffff"]'),
        ("content", "null", '["numpy.dtype",9,"(1,,f"]'),
        ("content", "null", '["device",9,"tpu"]'),
        ("content", "null", '["type",9,"eval"]'),
        ("content", "null", '["tuple",9,' * 150 + "1" + "]" * 150),
    ],
    ids=lambda value: value[:24],
)
def test_metadata_that_has_the_right_checksum_and_makes_no_sense_is_refused(key, old, new):
    intact = saved({"w": dg.arange(3), "array": np.zeros(2), "none": None})
    assert list(dg.load(named(with_metadata(intact, f"dyngraph.{key}", str)))) == ["w", "array", "none"]
    with pytest.raises(RuntimeError, match=r"'model\.ckpt' is damaged: its (layout|structure) cannot be read"):
        dg.load(named(with_metadata(intact, f"dyngraph.{key}", lambda text: text.replace(old, new))))


DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"]
ARRAYS = {name: np.arange(3).astype(name) for name in DTYPES} | {"0-d": np.array(1.5), "é": np.zeros((0, 2))}


def test_the_safetensors_library_reads_our_files(tmp_path):
    tensors = {name: dg.tensor(array) for name, array in ARRAYS.items()}
    matrix = dg.arange(6).view(2, 3)
    dg.save({"model": tensors, "t": matrix.t(), "raw": b"ab", "array": np.ones((1, 2)), "\udc80": b""}, tmp_path / "f")
    theirs = load_file(tmp_path / "f")
    for name, array in ARRAYS.items():
        np.testing.assert_array_equal(theirs[f"model.{name}"], array, strict=True)
    assert theirs["t"].tolist() == matrix.t().tolist() and theirs["raw"].tobytes() == b"ab"
    assert theirs["array"].tolist() == [[1, 1]]
    with safe_open(tmp_path / "f", "numpy") as file:
        assert file.metadata()["dyngraph.version"] == "1"


def test_every_entry_is_aligned_for_readers_that_map_the_file():
    data = saved([dg.tensor(array) for array in ARRAYS.values()])
    end = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:end])
    for index, array in enumerate(ARRAYS.values()):
        assert (end + header[str(index)]["data_offsets"][0]) % array.itemsize == 0


@pytest.mark.parametrize("metadata", [None, {"format": "pt", "dyngraph.note": "mine"}])
@pytest.mark.parametrize("read", [dg.load, read_snapshot])
def test_the_safetensors_library_s_files_open(tmp_path, metadata, read):
    save_file(ARRAYS, tmp_path / "f", metadata)
    loaded = read(tmp_path / "f")
    assert set(loaded) == set(ARRAYS)
    for name, array in ARRAYS.items():
        np.testing.assert_array_equal(loaded[name].numpy(), array, strict=True)


def test_a_foreign_file_may_be_unaligned_unordered_and_loose_about_booleans():
    header = {"b": entry([1], 4, 2, "BF16"), "a": entry([2], 2, 0, "BOOL"), "__metadata__": None}
    loaded = dg.load(unseekable(safetensors_file(header, b"\0\xff\xc0\x3f")))
    assert loaded["a"].sum().item() == 1 and loaded["b"].dtype is dg.bfloat16 and loaded["b"].tolist() == [1.5]


def test_unsigned_and_8_bit_floats_open_in_a_wider_dtype(tmp_path):
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")
    from safetensors.torch import save_file as save_tensors

    values = {"uint16": 65535, "uint32": 2**32 - 1, "uint64": 2**63 - 1, "float8_e4m3fn": -448, "float8_e5m2": 2**-16}
    values |= {"float8_e4m3fnuz": 240, "float8_e5m2fnuz": 2**-17}
    save_tensors(
        {name: torch.tensor([value, 2]).to(getattr(torch, name)) for name, value in values.items()}, tmp_path / "f"
    )
    with dg.Snapshot(tmp_path / "f") as snapshot:
        for loaded in (dg.load(tmp_path / "f"), snapshot.read()):
            assert {name: t.tolist() for name, t in loaded.items()} == {name: [v, 2] for name, v in values.items()}
    save_file({"ids": np.array([2**63], "uint64")}, tmp_path / "f")
    with pytest.raises(RuntimeError, match=r"'ids' as U64.*overflows int64"):
        dg.load(tmp_path / "f")


def test_a_dtype_that_we_lack_is_named_and_spoils_only_its_own_tensor(tmp_path):
    save_file({"ids": np.arange(2, dtype="complex64"), "w": np.ones(1)}, tmp_path / "f")
    (tmp_path / "f").write_bytes((tmp_path / "f").read_bytes().replace(b"C64", b"Q64"))
    with pytest.raises(RuntimeError, match="'ids' as Q64, a dtype that dyngraph lacks"):
        dg.load(tmp_path / "f")
    with dg.Snapshot(tmp_path / "f") as snapshot:
        assert snapshot.read_shape() == {"ids": (2,), "w": (1,)} and snapshot.read("w").tolist() == [1]
        with pytest.raises(RuntimeError, match="Q64"):
            snapshot.read("ids")


def test_a_checkpoint_from_a_missing_gpu_opens_on_the_cpu():
    data = with_metadata(saved(dg.arange(3)), "dyngraph.layout", lambda text: text.replace("cpu", "cuda:99"))
    seen = []
    for where in (None, "cpu", {"cuda:99": "cpu"}, lambda storage, location: seen.append(location)):
        loaded = dg.load(named(data), where)
        assert loaded.device == dg.device("cpu") and loaded.tolist() == [0, 1, 2]
    assert seen == ["cuda:99"]


def version_1_contents():
    """Every tag and every way of storing tensors. The fixtures were made from this, and must never be made again."""
    x, y, z = (dg.arange(12.0).view(3, 4) for _ in range(3))
    weight, shared = nn.Parameter(dg.ones(2)), [1]
    weight.note = "kept"
    return {
        "tensors": [x, x[::-1, 1], y[:, 0], y[1], z[0, :3], z[0, 1:], dg.tensor(7).expand(2), dg.ones(0, 2).bfloat16()],
        "weight": weight,
        "scalars": [None, True, 1, 2**70, 0.5, float("-inf"), 1j, "é", "\udc80", b"a", bytearray(b"b")],
        "containers": [shared, shared, (1,), {2}, frozenset({3}), deque([4], 2), range(2), slice(1, 2)],
        "mappings": [OrderedDict(a=1), Counter("a"), defaultdict(list), Namespace(a=1), {(1, 2): 3}],
        "ours": [dg.Size([1]), dg.device("cuda:0"), dg.float16],
        "paths": [Path("a"), PurePosixPath("b"), PureWindowsPath("c:/")],
        "numpy": [np.arange(2, dtype="uint16"), np.ones((1, 2), "float32"), np.float16(1), np.dtype("int8"), np.int32],
    }


def test_version_1_files_still_open():
    loaded = dg.load(FIXTURES / "version1.ckpt")
    assert repr(loaded) == repr(version_1_contents())
    assert type(loaded["weight"]) is nn.Parameter and loaded["weight"].note == "kept"
    assert loaded["containers"][0] is loaded["containers"][1]
    for tensor in loaded["tensors"][0:6:2]:
        tensor.fill_(-1)
    assert [t.tolist() for t in loaded["tensors"][1:6:2]] == [[-1, -1, -1], [-1, 5, 6, 7], [-1, -1, 3]]

    box = dg.load(FIXTURES / "version1-pickle.ckpt", weights_only=False)
    assert type(box.weight) is nn.Parameter and box.weight.requires_grad and box.weight.tolist() == [1, 1]
    assert dg.load(FIXTURES / "version1-snapshot.safetensors")["w"].tolist() == [0, 1, 2]
