"""Named tensors, one at a time."""

import io
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from safetensors.numpy import load_file

import dyngraph as dg


def test_snapshot_reads_shapes_and_single_tensors(device, tmp_path):
    arrays = {"w": np.arange(4, dtype="float32") / 3, "counts": np.eye(2, dtype="int32"), "d": np.array([0.1, 1e300])}
    with dg.Snapshot(tmp_path / "model.safetensors", "w") as snapshot:
        for name, array in arrays.items():
            snapshot.write(name, dg.tensor(array, device=device))
    with dg.Snapshot(tmp_path / "model.safetensors") as snapshot:
        assert snapshot.read_shape() == {name: array.shape for name, array in arrays.items()}
        assert snapshot.read_shape("counts") == (2, 2)
        assert set(snapshot.read()) == set(arrays)
        for name, array in arrays.items():
            np.testing.assert_array_equal(snapshot.read(name).cpu().numpy(), array, strict=True)

    np.testing.assert_array_equal(load_file(tmp_path / "model.safetensors")["w"], arrays["w"], strict=True)


class Metered(io.BytesIO):
    taken = 0

    def readinto(self, buffer):
        self.taken += len(buffer)
        return super().readinto(buffer)


def test_only_the_bytes_that_are_asked_for_are_read():
    stream, matrix = Metered(), dg.arange(40_000).view(200, 200)
    stream.write(b"prefix")
    dg.save({"large": dg.zeros(100_000), "small": dg.arange(3), "a": matrix[:, 0], "b": matrix[:, 1]}, stream)
    stream.seek(6)
    with dg.Snapshot(stream) as snapshot:
        assert snapshot.read_shape()["large"] == (100_000,)
        header = stream.taken
        stream.seek(0)
        assert snapshot.read("small").tolist() == [0, 1, 2] and dg.equal(snapshot.read("b"), matrix[:, 1])
    assert header < 2000 and stream.taken == header + 8 * 203 and not stream.closed


def test_a_checkpoint_shows_every_tensor_under_its_path(tmp_path):
    x = dg.arange(6).view(2, 3)
    dg.save({"model": {"a": x, "b": x, "row": x[1]}, "list": [x.t()], "step": 3, "raw": b"ab"}, tmp_path / "f")
    with dg.Snapshot(tmp_path / "f") as snapshot:
        assert snapshot.read_shape() == {"model.a": (2, 3), "model.b": (2, 3), "model.row": (3,), "list.0": (3, 2)}
        assert snapshot.read("model.row").tolist() == [3, 4, 5]
        tensors = snapshot.read()
    tensors["model.row"].zero_()
    assert tensors["list.0"].tolist() == [[0, 0], [1, 0], [2, 0]]


def test_write_takes_the_values_of_that_moment(device, tmp_path):
    x = dg.zeros(300, 500, device=device, requires_grad=True)
    with dg.Snapshot(tmp_path / "f", "w") as snapshot, dg.no_grad():
        snapshot.write("before", x)
        snapshot.write("after", x.add_(1).t())
        x.add_(1)
    loaded = dg.load(tmp_path / "f")
    assert dg.equal(loaded["before"], dg.zeros(300, 500)) and dg.equal(loaded["after"], dg.ones(500, 300))


def test_the_file_appears_only_when_the_block_ends_well(tmp_path, monkeypatch):
    path = tmp_path / "f"
    dg.save("old", path)
    with pytest.raises(ZeroDivisionError), dg.Snapshot(path, "w") as snapshot:
        snapshot.write("w", dg.ones(1))
        raise ZeroDivisionError
    monkeypatch.chdir(tmp_path)
    snapshot = dg.Snapshot("f", "w")
    monkeypatch.chdir(tmp_path.parent)
    assert dg.load(path) == "old"
    snapshot.close()
    snapshot.close()
    assert dg.load(path) == {} and list(tmp_path.iterdir()) == [path]


def test_damage_spoils_only_the_tensor_that_it_is_in(tmp_path):
    dg.save({"a": dg.ones(2), "b": dg.ones(2)}, tmp_path / "f")
    (tmp_path / "f").write_bytes((tmp_path / "f").read_bytes()[:-1] + b"!")
    with dg.Snapshot(tmp_path / "f") as snapshot:
        with pytest.raises(RuntimeError, match="the data of 'b' does not match its checksum"):
            snapshot.read("b")
        assert snapshot.read("a").tolist() == [1, 1]


def test_threads_may_share_a_snapshot(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        with dg.Snapshot(tmp_path / "f", "w") as snapshot:
            list(pool.map(lambda n: snapshot.write(str(n), dg.full((100_000,), n)), range(12)))
        with dg.Snapshot(tmp_path / "f") as snapshot:
            assert all(pool.map(lambda n: dg.equal(snapshot.read(str(n)), dg.full((100_000,), n)), range(12)))


def test_misuse_is_refused(tmp_path):
    path, x = tmp_path / "f", dg.ones(1)
    with pytest.raises(ValueError, match="mode must be 'r' or 'w', got 'a'"):
        dg.Snapshot(path, "a")
    with pytest.raises(FileNotFoundError, match="missing/f"):
        dg.Snapshot(tmp_path / "missing" / "f", "w")
    with pytest.raises(io.UnsupportedOperation, match="cannot seek"):
        dg.Snapshot(SimpleNamespace(read=None))
    with dg.Snapshot(path, "w") as snapshot:
        snapshot.write("w", x)
        for name, reason in (("w", "written already"), ("__metadata__", "not allow"), ("\udc80", "not allow")):
            with pytest.raises(ValueError, match=reason):
                snapshot.write(name, x)
        with pytest.raises(TypeError, match="must be a string, got int"):
            snapshot.write(1, x)
        with pytest.raises(TypeError, match="expected a tensor, got list"):
            snapshot.write("v", [1])
        with pytest.raises(ValueError, match="read: the snapshot is open with mode 'w'"):
            snapshot.read("w")
    with dg.Snapshot(path) as snapshot:
        with pytest.raises(KeyError, match="has no tensor named 'v'"):
            snapshot.read_shape("v")
        with pytest.raises(ValueError, match="write: the snapshot is open with mode 'r'"):
            snapshot.write("v", x)
    with pytest.raises(ValueError, match="closed"):
        snapshot.read()


def test_a_snapshot_that_is_never_closed_says_so_and_leaves_the_old_file(tmp_path):
    dg.save({"old": dg.ones(1)}, tmp_path / "file")
    snapshot = dg.Snapshot(tmp_path / "file", "w")
    snapshot.write("new", dg.ones(1))
    with pytest.warns(UserWarning, match="file' was not written"):
        del snapshot
    assert list(dg.load(tmp_path / "file")) == ["old"]


def test_a_folder_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(IsADirectoryError, match=tmp_path.name):
        dg.Snapshot(tmp_path, "w")
