"""Files sorted into one folder a class."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from PIL import Image

from ..transforms.functional.depth import white_of_pixels, with_byte_shades
from .dataset import Root, Transform, VisionDataset

IMG_EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")
# How many files are looked at to learn the white of a set of 32-bit pictures.
_PEERS = 64


def pil_loader(path: Root) -> Image.Image:
    """The picture in a file, as RGB. Deeper shades are scaled to bytes."""
    return _read(path, lambda: 1)


def _read(path: Root, white_of_peers: Callable[[], int]) -> Image.Image:
    with Image.open(path) as picture:
        try:
            return with_byte_shades("pil_loader", picture, white_of_peers).convert("RGB")
        except (OSError, ValueError) as error:
            error.add_note(f"while reading {path}")
            raise


default_loader = pil_loader


def _is_hidden(name: str) -> bool:
    """Notebooks, version control and macOS leave these among the data."""
    return name.startswith(".") or name == "__MACOSX"


def _visible_folders(top: str) -> Iterator[tuple[str, list[str]]]:
    """Each folder from the top down, with its files in order."""
    for folder, subfolders, files in os.walk(top, followlinks=True):
        subfolders[:] = [name for name in subfolders if not _is_hidden(name)]
        yield folder, sorted(name for name in files if not _is_hidden(name))


class DatasetFolder(VisionDataset):
    """`loader(path)` of each file below `root/<class>/`, and its class' number. Classes and files are sorted by name.

    Either `extensions` or `is_valid_file` picks among the files that are not hidden.
    A class without any is an error unless `allow_empty`.
    """

    def __init__(
        self,
        root: Root,
        loader: Callable[[str], Any],
        extensions: str | tuple[str, ...] | None = None,
        transform: Transform = None,
        target_transform: Transform = None,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self.loader, self.extensions = loader, extensions
        self.classes, self.class_to_idx = self.find_classes(self.root)
        self.samples = self.make_dataset(
            self.root, self.class_to_idx, extensions=extensions, is_valid_file=is_valid_file, allow_empty=allow_empty
        )
        self.targets = [label for _, label in self.samples]

    def find_classes(self, directory: Root) -> tuple[list[str], dict[str, int]]:
        """The names of the classes, and the number of each."""
        names = sorted(entry.name for entry in os.scandir(directory) if entry.is_dir() and not _is_hidden(entry.name))
        if not names:
            raise FileNotFoundError(f"{type(self).__name__}: {directory} has no folders, and needs one for each class")
        return names, {name: label for label, name in enumerate(names)}

    @staticmethod
    def make_dataset(
        directory: Root,
        class_to_idx: dict[str, int],
        extensions: str | tuple[str, ...] | None = None,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> list[tuple[str, int]]:
        """The path and the label of each sample."""
        if (extensions is None) == (is_valid_file is None):
            raise ValueError("DatasetFolder: give either extensions or is_valid_file")
        endings = extensions if isinstance(extensions, str) else tuple(extensions or ())
        is_wanted = is_valid_file or (lambda path: path.lower().endswith(endings))
        samples: list[tuple[str, int]] = []
        for name, label in sorted(class_to_idx.items()):
            top = os.path.join(os.path.expanduser(directory), name)
            paths = (os.path.join(folder, file) for folder, files in sorted(_visible_folders(top)) for file in files)
            found = [(path, label) for path in paths if is_wanted(path)]
            if not found and not allow_empty:
                wanted = f"ends in {extensions}" if extensions else "is_valid_file accepts"
                raise FileNotFoundError(f"DatasetFolder: {top} has no file that {wanted}; allow_empty=True permits it")
            samples += found
        return samples

    def __getitem__(self, index: Any) -> tuple[Any, Any]:
        path, label = self.samples[index]
        sample = _read(path, self._white_of_set) if self.loader is pil_loader else self.loader(path)
        return self._transformed(sample, label)

    def _white_of_set(self) -> int:
        """The largest white among 32-bit pictures from all over the set."""
        if "_white" not in vars(self):
            whites = [1]
            for path, _ in self.samples[:: len(self.samples) // _PEERS + 1]:
                # A bad file raises when its own turn comes.
                with contextlib.suppress(OSError, ValueError), Image.open(path) as picture:
                    if picture.mode in ("I", "F"):
                        whites.append(white_of_pixels("pil_loader", picture, np.asarray(picture)))
            self._white: int = max(whites)
        return self._white

    def __len__(self) -> int:
        return len(self.samples)


class ImageFolder(DatasetFolder):
    """The pictures below `root/<class>/`, as RGB, each with its class' number."""

    def __init__(
        self,
        root: Root,
        transform: Transform = None,
        target_transform: Transform = None,
        loader: Callable[[str], Any] = default_loader,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> None:
        extensions = None if is_valid_file else IMG_EXTENSIONS
        super().__init__(root, loader, extensions, transform, target_transform, is_valid_file, allow_empty)
        self.imgs = self.samples
