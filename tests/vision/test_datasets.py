import functools
import gzip
import hashlib
import http.server
import io
import os
import pickle
import struct
import sys
import tarfile
import threading

import numpy as np
import pytest
from PIL import Image

import dyngraph as dg
from dyngraph.utils.data import DataLoader, Subset
from dyngraph.vision import datasets, transforms
from dyngraph.vision.datasets.download import fetch
from dyngraph.vision.datasets.mnist import FILES

DIGITS = np.arange(5 * 4 * 6, dtype=np.uint8).reshape(5, 4, 6)
ROWS = np.random.default_rng(0).integers(0, 256, (2, 3072), np.uint8)
PLAIN = transforms.Compose([transforms.ToTensor(), transforms.Normalize((0.13,), (0.31,))])


def idx(values):
    values = np.asarray(values, np.uint8)
    return struct.pack(f">{1 + values.ndim}I", 0x800 + values.ndim, *values.shape) + values.tobytes()


MNIST_FILES = dict(zip(FILES, map(idx, (DIGITS, [3, 1, 4, 1, 5], DIGITS[:2], [9, 2])), strict=True))


def cifar_files(protocol=2):
    batches = {f"data_batch_{n}": {"data": ROWS, "labels": [n, 0]} for n in range(1, 6)}
    others = {"test_batch": {b"data": ROWS[1:], b"labels": [7]}, "batches.meta": {"label_names": ["cat", "dog"]}}
    return {name: pickle.dumps(fields, protocol) for name, fields in (batches | others).items()}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def files_below(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


@pytest.fixture
def root(tmp_path):
    write(tmp_path / "MNIST/raw", MNIST_FILES)
    write(tmp_path / "cifar-10-batches-py", cifar_files())
    return tmp_path


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves `tmp_path/served` on this machine, and counts the requests."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *args):
            self.server.requests += 1

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path / "served")) as server:
        server.requests, server.url = 0, f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_mnist_gives_grey_pictures_and_integers(root):
    train, test = datasets.MNIST(root), datasets.MNIST(str(root), train=False, target_transform=str)
    picture, label = train[2]
    assert (picture.mode, label, type(label), len(train), test[0][1]) == ("L", 4, int, 5, "9")
    np.testing.assert_array_equal(picture, DIGITS[2])
    assert (train.data.dtype, train.targets.dtype, train.class_to_idx["3 - three"]) == (dg.uint8, dg.int64, 3)


@pytest.mark.parametrize(
    ("content", "text"),
    [
        (idx(DIGITS)[:-1], "truncated"),
        (idx(DIGITS) + b"0", "too long"),
        (gzip.compress(idx(DIGITS))[:-9], "ends early"),
        (b"<html>Not found</html>", "not an IDX file"),
        (idx(DIGITS[:3]), "3 images, but .* 5 labels"),
    ],
    ids=range(5),
)
def test_a_damaged_idx_file_is_named(root, content, text):
    write(root / "MNIST/raw", {FILES[0]: content})
    with pytest.raises(RuntimeError, match=f"{FILES[0]}.*{text}"):
        datasets.MNIST(root)


@pytest.mark.parametrize("kind", [datasets.FashionMNIST, datasets.CIFAR100])
def test_missing_files_say_how_to_get_them(root, kind):
    with pytest.raises(RuntimeError, match=r"is missing.*download=True"):
        kind(root)


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_cifar_turns_planes_into_pictures(tmp_path, protocol):
    write(tmp_path / "cifar-10-batches-py", cifar_files(protocol))
    train, test = datasets.CIFAR10(tmp_path), datasets.CIFAR10(tmp_path, train=False)
    assert (train.targets, train.classes, test[0][1]) == ([1, 0, 2, 0, 3, 0, 4, 0, 5, 0], ["cat", "dog"], 7)
    assert train[3][0].getpixel((5, 2)) == tuple(ROWS[1, 2 * 32 + 5 :: 1024])


def test_cifar_reads_the_pickles_of_python_2(tmp_path):
    def text(content):
        return b"T" + struct.pack("<i", len(content)) + content

    dtype = (
        b"cnumpy\ndtype\n"
        + text(b"u1")
        + b"K\0K\1\x87R(K\3"
        + text(b"|")
        + b"NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\0tb"
    )
    array = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\0\x85" + text(b"b") + b"\x87R"
    array += b"(K\1K\2M\0\x0c\x86" + dtype + b"\x89" + text(ROWS.tobytes()) + b"tb"
    batch = b"\x80\2}(" + text(b"data") + array + text(b"fine_labels") + b"](K\x63K\1eu."
    np.testing.assert_array_equal(pickle.loads(batch, encoding="latin1")["data"], ROWS)
    write(tmp_path / "cifar-100-python", {"test": batch, "meta": pickle.dumps({"fine_label_names": ["a"]})})
    test = datasets.CIFAR100(tmp_path, train=False)
    assert test.targets == [99, 1]
    np.testing.assert_array_equal(test.data.transpose(0, 3, 1, 2).reshape(2, -1), ROWS)


def test_a_cifar_file_runs_no_code(root):
    class Folder:
        def __reduce__(self):
            return os.mkdir, (str(root / "made"),)

    write(root / "cifar-10-batches-py", {"test_batch": pickle.dumps({"data": Folder()})})
    with pytest.raises(RuntimeError, match=r"test_batch is not a CIFAR10 file.*mkdir"):
        datasets.CIFAR10(root, train=False)
    assert not (root / "made").exists()


@pytest.mark.parametrize("kind", [datasets.MNIST, datasets.CIFAR10])
@pytest.mark.parametrize("transform", [PLAIN, transforms.ToTensor(), transforms.PILToTensor()])
def test_a_batch_has_the_bits_of_its_samples(root, kind, transform):
    dataset = kind(root, transform=transform)
    images, labels = next(iter(DataLoader(Subset(dataset, [4, 0, -2]), 3)))
    assert images.equal(dg.stack([dataset[i][0] for i in (4, 0, -2)]))
    assert labels.tolist() == [dataset[i][1] for i in (4, 0, -2)]


def test_batches_go_through_a_subclass_or_a_wrapper(root):
    class MNIST(datasets.MNIST):
        def __getitem__(self, index):
            return super().__getitem__(index)[1] + 10

    class Wrapper:
        inner = datasets.MNIST(root, transform=PLAIN)

        def __getattr__(self, name):
            return getattr(self.inner, name)

        def __getitem__(self, index):
            return self.inner[index][1] + 10

    for dataset in (MNIST(root, transform=PLAIN), Wrapper()):
        assert next(iter(DataLoader(dataset, 2, sampler=range(2)))).tolist() == [13, 11]


def test_mnist_downloads_once_from_the_first_mirror_that_is_right(tmp_path, server, monkeypatch):
    archives = {f"{name}.gz": gzip.compress(content) for name, content in MNIST_FILES.items()}
    write(tmp_path / "served/good", archives)
    write(tmp_path / "served/bad", dict.fromkeys(archives, b"something else"))
    monkeypatch.setattr(datasets.MNIST, "resources", [(n, hashlib.md5(c).hexdigest()) for n, c in archives.items()])
    monkeypatch.setattr(datasets.MNIST, "mirrors", [f"{server.url}{name}/" for name in ("none", "bad")])
    with pytest.raises(RuntimeError, match=r"could not download.*\n.*404.*\n.*MD5 hash"):
        datasets.MNIST(tmp_path / "data", download=True)
    assert not files_below(tmp_path / "data")
    datasets.MNIST.mirrors.append(f"{server.url}good/")
    assert datasets.MNIST(tmp_path / "data", download=True).targets.tolist() == [3, 1, 4, 1, 5]
    server.requests = 0
    assert len(datasets.MNIST(tmp_path / "data", train=False, download=True)) == 2
    assert server.requests == 0


def test_cifar_downloads_once_and_unpacks_only_its_own_files(tmp_path, server, monkeypatch):
    members = {f"cifar-10-batches-py/{name}": content for name, content in cifar_files().items()}
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w:gz") as tar:
        for name, content in (members | {"../outside": b"x"}).items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    write(tmp_path / "served", {"all.tgz": archive.getvalue()})
    monkeypatch.setattr(datasets.CIFAR10, "url", f"{server.url}all.tgz")
    monkeypatch.setattr(datasets.CIFAR10, "tgz_md5", hashlib.md5(archive.getvalue()).hexdigest())
    for _ in range(2):
        assert len(datasets.CIFAR10(tmp_path / "data", download=True)) == 10
        (tmp_path / "data/cifar-10-batches-py/data_batch_2").unlink()
    assert server.requests == 1
    assert len(files_below(tmp_path / "data")) == len(members)
    assert not (tmp_path / "outside").exists()


@pytest.mark.parametrize("scheme", ["http", "file"])
def test_a_download_replaces_a_damaged_file_and_has_the_usual_permissions(tmp_path, server, scheme):
    write(tmp_path, {"served/a b": b"whole", "data/a": b"who"})
    url = f"{server.url}a%20b" if scheme == "http" else (tmp_path / "served/a b").as_uri()
    fetch([url], str(tmp_path / "data/a"), hashlib.md5(b"whole").hexdigest())
    assert (files_below(tmp_path / "data"), (tmp_path / "data/a").read_bytes()) == (["a"], b"whole")
    assert (tmp_path / "data/a").stat().st_mode == (tmp_path / "served/a b").stat().st_mode


def test_only_missing_files_need_pooch(root, server, monkeypatch):
    monkeypatch.setitem(sys.modules, "pooch", None)
    monkeypatch.setattr(datasets.MNIST, "mirrors", [server.url])
    assert len(datasets.MNIST(root, download=True)) == 5
    with pytest.raises(ModuleNotFoundError, match=r"dyngraph\[download\]"):
        datasets.MNIST(root / "empty", download=True)


def test_image_folder_sorts_classes_and_files_and_gives_rgb(tmp_path):
    Image.new("L", (3, 2), 7).save(png := io.BytesIO(), "PNG")
    write(tmp_path, dict.fromkeys(["dog/b.PNG", "dog/a/z.png", "cat/x.png", "cat/notes.txt"], png.getvalue()))
    folder = datasets.ImageFolder(tmp_path)
    found = [(os.path.relpath(path, tmp_path), label) for path, label in folder.imgs]
    assert found == [("cat/x.png", 0), ("dog/b.PNG", 1), ("dog/a/z.png", 1)]
    assert (folder.classes, folder.targets, folder[1][0].getpixel((0, 0))) == (["cat", "dog"], [0, 1, 1], (7, 7, 7))
    with pytest.raises(FileNotFoundError, match="dog has no file"):
        datasets.ImageFolder(tmp_path, is_valid_file=lambda path: path.endswith("txt"))
    assert len(datasets.ImageFolder(tmp_path, is_valid_file=lambda path: path.endswith("txt"), allow_empty=True)) == 1
    with pytest.raises(FileNotFoundError, match="has no folders"):
        datasets.ImageFolder(tmp_path / "cat")


def test_fake_data_depends_on_the_index_alone():
    state = dg.get_rng_state()
    samples = list(datasets.FakeData(3, (3, 4, 5), transform=transforms.ToTensor()))
    image, label = datasets.FakeData(3, (3, 4, 5), transform=transforms.ToTensor(), random_offset=2)[0]
    assert (len(samples), image.shape, label) == (3, (3, 4, 5), samples[2][1])
    assert image.equal(samples[2][0]) and not image.equal(samples[1][0])
    assert dg.get_rng_state().equal(state)


@pytest.mark.parametrize("options", [{}, {"is_valid_file": lambda path: path.endswith(".png")}])
def test_hidden_folders_and_files_add_no_classes_and_no_samples(options, tmp_path):
    root, wanted = tmp_path / ".cache", ["cat/a.png", "dog/a.png", "dog/young/b.png"]
    hidden = [".git/a.png", "__MACOSX/cat/._a.png", "cat/._a.png", "cat/__MACOSX/a.png", "dog/young/.old/deep/a.png"]
    for name in wanted + hidden:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    pictures = datasets.ImageFolder(root, **options)
    assert pictures.classes == ["cat", "dog"]
    assert pictures.samples == [(str(root / name), int(name.startswith("dog"))) for name in wanted]
