"""Where `save` writes and `load` reads: paths, special files and file objects."""

import errno
import gzip
import io
import os
import stat
import subprocess
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from signal import SIGXFSZ

import numpy as np
import pytest

import dyngraph as dg
from dyngraph.serialization import atomic


@pytest.fixture(params=["nameless draft", "named draft"])
def path(request, tmp_path, monkeypatch):
    """A path that holds a checkpoint already."""
    if request.param == "named draft":
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    dg.save({"w": dg.ones(3)}, tmp_path / "model.ckpt")
    return tmp_path / "model.ckpt"


def test_a_failed_save_leaves_the_old_file_and_nothing_else(path):
    before = path.read_bytes()
    with pytest.raises(TypeError, match="lock"):
        dg.save({"w": dg.zeros(3), "cannot be saved": threading.Lock()}, path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("step", ["fsync", "replace"])
@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()], ids=repr)
def test_a_save_that_fails_at_the_last_moment_leaves_the_old_file(path, monkeypatch, step, failure):
    def fail(*arguments):
        raise failure

    monkeypatch.setattr(os, step, fail)
    with pytest.raises(type(failure)) as caught:
        dg.save({"w": dg.zeros(3)}, path)
    assert isinstance(failure, KeyboardInterrupt) or (caught.value.errno, caught.value.filename) == (
        errno.ENOSPC,
        str(path),
    )
    assert dg.load(path)["w"].tolist() == [1, 1, 1] and list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("reaction", "exit_code"), [("SIG_DFL", -SIGXFSZ), ("SIG_IGN", 1)], ids=["killed", "disk full"]
)
def test_a_save_stopped_halfway_leaves_the_old_file(tmp_path, reaction, exit_code):
    path = tmp_path / "model.ckpt"
    dg.save({"w": dg.ones(3)}, path)
    script = (
        "import resource, signal, sys, numpy as np, dyngraph as dg\n"
        f"signal.signal(signal.SIGXFSZ, signal.{reaction})\n"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (2**19, 2**19))\n"
        "dg.save({'w': dg.from_numpy(np.random.RandomState(0).rand(2**18))}, sys.argv[1])"
    )
    child = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True, timeout=60)
    assert child.returncode == exit_code
    assert exit_code < 0 or f"File too large: '{path}'" in child.stderr
    assert dg.load(path)["w"].tolist() == [1, 1, 1]
    if (nameless := atomic._open_nameless(str(tmp_path), 0o600)) is not None:
        os.close(nameless)
    if nameless is not None or exit_code > 0:
        assert list(tmp_path.iterdir()) == [path]


def test_the_data_is_synced_before_the_rename_and_the_folder_after(path, monkeypatch):
    events, replace = [], os.replace
    monkeypatch.setattr(os, "fsync", lambda descriptor: events.append(os.fstat(descriptor)))
    monkeypatch.setattr(os, "replace", lambda *names: events.append(replace(*names)))
    dg.save(dg.ones(5), path)
    data, renamed, folder = events
    assert (data.st_ino, data.st_size) == (path.stat().st_ino, path.stat().st_size)
    assert renamed is None and folder.st_ino == path.parent.stat().st_ino


def test_saving_through_a_link_replaces_what_it_points_at(path):
    for target in (path, path.with_name("not yet there")):
        link = path.with_name(f"link to {target.name}")
        link.symlink_to(target.name)
        dg.save(7, link)
        assert link.is_symlink() and dg.load(target) == 7


def test_permissions_are_kept_and_a_new_file_obeys_the_umask(path):
    path.chmod(0o604)
    before = os.umask(0o027)
    try:
        dg.save(1, path)
        dg.save(1, path.with_name("new"))
    finally:
        os.umask(before)
    assert [stat.S_IMODE(each.stat().st_mode) for each in (path, path.with_name("new"))] == [0o604, 0o640]


def test_a_write_protected_file_is_not_replaced(path, monkeypatch):
    path.chmod(0o444)
    if os.geteuid() == 0:
        monkeypatch.setattr(os, "access", lambda *arguments: False)
    with pytest.raises(PermissionError, match=r"model\.ckpt"):
        dg.save(1, path)
    assert list(dg.load(path)) == ["w"]


def test_a_reader_sees_whole_files_while_threads_save_over_each_other(path):
    def work(number):
        dg.save({"w": dg.full((50_000,), number)}, path)
        return len(set(dg.load(path)["w"].tolist()))

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(work, range(12))) == {1}
    assert list(path.parent.iterdir()) == [path]


def test_a_named_pipe_is_written_and_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    writer = threading.Thread(target=dg.save, args=(dg.arange(100_000), pipe), daemon=True)
    writer.start()
    assert dg.equal(dg.load(pipe), dg.arange(100_000))
    writer.join()
    assert pipe.is_fifo() and list(tmp_path.iterdir()) == [pipe]


def test_a_device_is_never_a_file_to_replace():
    assert not atomic.is_replaceable("/dev/zero")


def test_paths_of_every_type_and_length_work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("relative", b"bytes\xff", tmp_path / ("n" * 255)):
        dg.save([1], name)
        assert dg.load(name) == [1]


def test_a_bad_target_is_named(tmp_path):
    for action in (dg.load, lambda f: dg.save(1, f), dg.Snapshot):
        with pytest.raises(FileNotFoundError, match=r"missing/model\.ckpt"):
            action(tmp_path / "missing" / "model.ckpt")
        with pytest.raises(IsADirectoryError, match=tmp_path.name):
            action(tmp_path)
        with pytest.raises(TypeError, match="text mode"):
            action(io.StringIO())
        with pytest.raises(TypeError, match=r"expected a path or a file object .* got dict"):
            action({})
    assert not list(tmp_path.iterdir())


def test_save_and_load_use_a_file_object_from_where_it_stands(tmp_path):
    values = np.arange(6.0).reshape(2, 3)
    for stream in (io.BytesIO(), open(tmp_path / "bundle", "w+b")):  # noqa: SIM115
        with stream:
            stream.write(b"prefix")
            dg.save({"w": dg.tensor(values).t()}, stream)
            stream.seek(0)
            assert stream.read(6) == b"prefix"
            np.testing.assert_array_equal(dg.load(stream)["w"].numpy(), values.T, strict=True)
            assert not stream.closed


@pytest.mark.parametrize("opener", [open, gzip.open])
def test_several_saves_in_one_stream_load_in_turn(tmp_path, opener):
    for step in range(3):
        with opener(tmp_path / "log", "ab") as stream:
            dg.save(dg.arange(step), stream)
    with opener(tmp_path / "log", "rb") as stream:
        assert [dg.load(stream).tolist() for _ in range(3)] == [[], [0], [0, 1]]
        with pytest.raises(EOFError, match="log"):
            dg.load(stream)


def test_a_member_of_an_archive_works(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive, archive.open("w", "w") as member:
        dg.save({"w": dg.arange(3)}, member)
    with zipfile.ZipFile(tmp_path / "a.zip") as archive, archive.open("w") as member:
        assert dg.load(member)["w"].tolist() == [0, 1, 2]


class Trickle:
    """Moves seven bytes at a time, cannot seek, and has nothing but `read` and `write`."""

    def __init__(self):
        self.data = b""

    def write(self, data):
        self.data += data[:7]
        return len(data[:7])

    def read(self, size):
        data, self.data = self.data[: min(size, 7)], self.data[min(size, 7) :]
        return data


class RawTrickle(Trickle, io.RawIOBase):
    pass


class Uncounted(Trickle):
    def write(self, data):
        self.data += data


@pytest.mark.parametrize("kind", [Trickle, RawTrickle, Uncounted])
def test_short_reads_and_writes_lose_nothing_and_nothing_is_read_ahead(kind):
    stream = kind()
    dg.save({"w": dg.arange(40.0).view(5, 8).t(), "b": b"bytes"}, stream)
    stream.data += b"what follows"
    loaded = dg.load(stream)
    assert dg.equal(loaded["w"], dg.arange(40.0).view(5, 8).t()) and loaded["b"] == b"bytes"
    assert stream.data == b"what follows"


def test_a_stream_that_would_block_is_an_error_and_not_a_hang():
    ends = os.pipe()
    for end in ends:
        os.set_blocking(end, False)
    with open(ends[0], "rb", buffering=0) as reading, open(ends[1], "wb", buffering=0) as writing:
        with pytest.raises(BlockingIOError, match="no data ready"):
            dg.load(reading)
        with pytest.raises(BlockingIOError, match="takes no more data"):
            dg.save(dg.zeros(2**20), writing)


def test_a_tensor_that_changes_after_its_checksum_was_written_fails_the_save():
    x = dg.zeros(3)

    class Meddling(io.BytesIO):
        def write(self, data):
            x.add_(1)
            return super().write(data)

    with pytest.raises(RuntimeError, match="'x' was changed while it was being written"):
        dg.save({"x": x}, Meddling())


def test_a_path_and_a_stream_get_the_same_bytes(tmp_path):
    value, stream = {"a": dg.ones(3, dtype=dg.int8), "b": dg.arange(5), "c": dg.ones(0)}, io.BytesIO()
    dg.save(value, stream)
    dg.save(value, tmp_path / "file")
    assert (tmp_path / "file").read_bytes() == stream.getvalue()


def test_a_truncated_gzip_file_is_named_and_is_not_taken_for_the_end_of_a_stream(tmp_path):
    with gzip.open(tmp_path / "run.gz", "wb") as stream:
        dg.save(dg.arange(1000), stream)
    os.truncate(tmp_path / "run.gz", 400)
    with (
        gzip.open(tmp_path / "run.gz") as stream,
        pytest.raises(RuntimeError, match=r"run\.gz' is truncated") as caught,
    ):
        dg.load(stream)
    assert not isinstance(caught.value, EOFError)
