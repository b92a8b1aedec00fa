import io
import json

import numpy as np
import pytest
from safetensors.numpy import save_file

import dyngraph as dg

WEIGHT_MAP = {"a": "part 1.safetensors", "b": "pièce 2.safetensors", "c": "part 1.safetensors"}


def read_snapshot(path):
    with dg.Snapshot(path) as snapshot:
        return snapshot.read()


both_readers = pytest.mark.parametrize("read", [dg.load, read_snapshot])


@pytest.fixture
def index(tmp_path):
    save_file({"a": np.zeros(1), "c": np.full(3, 2.0)}, tmp_path / WEIGHT_MAP["a"])
    save_file({"b": np.ones(2)}, tmp_path / WEIGHT_MAP["b"])
    path = tmp_path / "model.safetensors.index.json"
    path.write_text(json.dumps({"metadata": {"total_size": 48}, "weight_map": WEIGHT_MAP}, indent=2))
    return path


@both_readers
def test_an_index_gives_the_tensors_of_all_its_shards_in_its_order(index, read):
    with index.open("rb") as stream:
        for loaded in (read(index), read(stream)):
            assert [(name, t.tolist()) for name, t in loaded.items()] == [("a", [0]), ("b", [1, 1]), ("c", [2, 2, 2])]


def test_one_tensor_or_shape_is_read_from_its_shard(index, device):
    with dg.Snapshot(index) as snapshot:
        assert snapshot.read_shape() == {"a": (1,), "b": (2,), "c": (3,)} and snapshot.read("b").tolist() == [1, 1]
    assert {t.device.type for t in dg.load(index, device).values()} == {device}


def test_shards_are_found_beside_a_link_to_the_index(index, tmp_path):
    (tmp_path / "blobs").mkdir()
    index.symlink_to(index.rename(tmp_path / "blobs" / "4d7a"))
    assert list(dg.load(index)) == ["a", "b", "c"]


def test_shards_may_be_pytorch_files(index, tmp_path):
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")
    torch.save({"b": torch.tensor([7])}, tmp_path / WEIGHT_MAP["b"])
    assert dg.load(index)["b"].tolist() == [7]


@both_readers
@pytest.mark.parametrize(
    ("file", "error", "reason"),
    [
        ("gone.safetensors", FileNotFoundError, "names a shard that is missing.*gone"),
        ("part 1.safetensors", RuntimeError, "has a tensor named 'b', and it has none"),
        ("../part 1.safetensors", RuntimeError, "outside its folder"),
        ("/part 1.safetensors", RuntimeError, "outside its folder"),
        ("model.safetensors.index.json", RuntimeError, "is text"),
        (3, RuntimeError, "its index cannot be read"),
    ],
)
def test_a_bad_index_is_refused_with_its_reason(index, read, file, error, reason):
    index.write_text(json.dumps({"weight_map": WEIGHT_MAP | {"b": file}}))
    with pytest.raises(error, match=rf"index\.json' .*{reason}"):
        read(index)


def test_an_index_without_a_path_has_no_shards(index):
    with pytest.raises(RuntimeError, match="pass its path"):
        dg.load(io.BytesIO(index.read_bytes()))
