"""MNIST, and the data sets that share its IDX files."""

import gzip
import math
import os
import struct
import zlib
from collections.abc import Sequence

import numpy as np

from ..._core import Tensor
from ..._core import make_tensor as tensor
from .dataset import ImagesInMemory, Root
from .download import fetch

FILES = ("train-images-idx3-ubyte", "train-labels-idx1-ubyte", "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte")


def read_idx(path: Root, rank: int) -> Tensor:
    """The bytes of an IDX file of that many dimensions, gzipped or not."""
    with open(path, "rb") as file:
        content = file.read()
    try:
        content = gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
    except EOFError:
        raise RuntimeError(f"{path} is truncated: its gzip stream ends early") from None
    except (OSError, zlib.error) as error:
        raise RuntimeError(f"{path} cannot be read: {error}") from None
    start = 4 + 4 * rank
    if len(content) < start:
        raise RuntimeError(f"{path} is truncated: {len(content)} bytes are less than a header")
    magic, *shape = struct.unpack_from(f">{1 + rank}I", content)
    if magic != 0x800 + rank:
        raise RuntimeError(f"{path} is not an IDX file of {rank}-d bytes: it starts with {magic:#010x}")
    found, promised = len(content) - start, math.prod(shape)
    if found != promised:
        fault = "truncated" if found < promised else "too long"
        raise RuntimeError(f"{path} is {fault}: its header promises {promised} bytes of data, and it has {found}")
    if not promised:
        raise RuntimeError(f"{path} is empty")
    return tensor(np.frombuffer(content, np.uint8, offset=start).reshape(shape), device="cpu")


def _resources(*checksums: str) -> Sequence[tuple[str, str]]:
    return [(f"{name}.gz", md5) for name, md5 in zip(FILES, checksums, strict=True)]


class MNIST(ImagesInMemory):
    """LeCun, Cortes and Burges' handwritten digits, from the IDX files in `root/MNIST/raw`, gzipped or not.

    A sample is a grey picture and an integer. `data` is a uint8 tensor (N, 28, 28), and `targets` an int64 tensor.
    """

    mirrors: Sequence[str] = ("https://ossci-datasets.s3.amazonaws.com/mnist/",)
    resources = _resources(
        "f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "d53e105ee54ea40749a09fcbcd1e9432",
        "9fb629c4189551a2d022fa330f9573f3",
        "ec29112dd5afa0611ce80d1b7f02629c",
    )
    classes = [  # noqa: RUF012
        f"{digit} - {name}"
        for digit, name in enumerate(("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"))
    ]

    def _read_files(self) -> None:
        images, labels = map(self._required, FILES[:2] if self.train else FILES[2:])
        self.data, self.targets = read_idx(images, 3), read_idx(labels, 1).long()
        if len(self.data) != len(self.targets):
            raise RuntimeError(f"{images} has {len(self.data)} images, but {labels} has {len(self.targets)} labels")

    @property
    def raw_folder(self) -> str:
        return os.path.join(self.root, type(self).__name__, "raw")

    def _found(self, name: str) -> str | None:
        # Some unpackers put a dot before "idx".
        spellings = [stem + ending for stem in (name, name.replace("-idx", ".idx")) for ending in ("", ".gz")]
        return next(filter(os.path.isfile, (os.path.join(self.raw_folder, each) for each in spellings)), None)

    def _required(self, name: str) -> str:
        if path := self._found(name):
            return path
        raise RuntimeError(
            f"{os.path.join(self.raw_folder, name)} is missing, and so is {name}.gz; download=True fetches it"
        )

    def download(self) -> None:
        """Fetch the files that are missing."""
        for name, md5 in self.resources:
            if not self._found(name.removesuffix(".gz")):
                fetch([mirror + name for mirror in self.mirrors], os.path.join(self.raw_folder, name), md5)


class FashionMNIST(MNIST):
    """Zalando Research's pictures of clothing, from `root/FashionMNIST/raw`. Otherwise like MNIST."""

    mirrors = ("http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",)
    resources = _resources(
        "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "25c81989df183df01b3e8a0aad5dffbe",
        "bef4ecab320f06d8554ea6380940ec79",
        "bb300cfdad3c16e7a12a480ee83cd310",
    )
    classes = ["T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"]  # noqa: RUF012


class KMNIST(MNIST):
    """Cursive Japanese characters (Kuzushiji-MNIST), from `root/KMNIST/raw`. Otherwise like MNIST."""

    mirrors = ("http://codh.rois.ac.jp/kmnist/dataset/kmnist/",)
    resources = _resources(
        "bdb82020997e1d708af4cf47b453dcf7",
        "e144d726b3acfaa3e44228e80efcd344",
        "5c965bf0a639b31b8f53240b1b52f4d7",
        "7320c461ea6c1c855c0b718fb2a4b134",
    )
    classes = ["o", "ki", "su", "tsu", "na", "ha", "ma", "ya", "re", "wo"]  # noqa: RUF012
