"""What all image data sets share."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from PIL import Image

from ..._core import Tensor, from_numpy
from ...utils.data import Dataset
from ..transforms import Compose, Normalize, ToTensor
from ..transforms.functional.conversion import scaled

Root = str | os.PathLike[str]
Transform = Callable[[Any], Any] | None


class VisionDataset(Dataset[Any]):
    """A base class that keeps a root folder, and a transform each for images and targets or one for both."""

    def __init__(
        self,
        root: Root | None = None,
        transforms: Callable[[Any, Any], Any] | None = None,
        transform: Transform = None,
        target_transform: Transform = None,
    ) -> None:
        if transforms is not None and (transform is not None or target_transform is not None):
            raise ValueError(f"{type(self).__name__}: give either transforms, or transform and target_transform")
        self.root: Any = os.path.expanduser(root) if isinstance(root, str) else root
        self.transform = transform
        self.target_transform = target_transform
        separate = transform is not None or target_transform is not None
        self.transforms = self._transformed if separate else transforms

    def _transformed(self, image: Any, target: Any) -> tuple[Any, Any]:
        if self.transform is not None:
            image = self.transform(image)
        return image, target if self.target_transform is None else self.target_transform(target)

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} does not define __len__")

    def __repr__(self) -> str:
        names = ("root", "train", "transform", "target_transform")
        facts = [f"{name}={value!r}" for name in names if (value := getattr(self, name, None)) is not None]
        return f"{type(self).__name__}({', '.join([f'{len(self)} images', *facts])})"


def _steps(transform: Transform) -> list[Any]:
    return list(transform.transforms) if type(transform) is Compose else [transform]


class ImagesInMemory(VisionDataset):
    """`data` holds bytes of shape (N, H, W) or (N, H, W, C), and `targets` their labels. Programs may replace both."""

    data: Any
    targets: Any
    classes: list[str]

    def __init__(
        self,
        root: Root,
        train: bool = True,
        transform: Transform = None,
        target_transform: Transform = None,
        download: bool = False,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self.train = train
        if download:
            self.download()
        self._read_files()

    def download(self) -> None:
        """Fetch the files that are missing."""
        raise NotImplementedError(f"{type(self).__name__} does not define download")

    def _read_files(self) -> None:
        """Set `data` and `targets` from the files of the training part, or of the test part."""
        raise NotImplementedError

    @property
    def class_to_idx(self) -> dict[str, int]:
        return {name: label for label, name in enumerate(self.classes)}

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: Any) -> tuple[Any, Any]:
        pixels, target = self.data[index], self.targets[index]
        image = Image.fromarray(pixels.numpy() if isinstance(pixels, Tensor) else pixels)
        return self._transformed(image, int(target) if isinstance(target, Tensor) else target)

    def __getitems__(self, indices: Sequence[Any]) -> list[tuple[Any, Any]]:
        """The same samples. ToTensor and Normalize alone need no pictures, and run on the whole batch at once."""
        steps = _steps(self.transform)
        pixels = self.data.numpy() if isinstance(self.data, Tensor) else self.data
        if not (
            type(self).__getitem__ is ImagesInMemory.__getitem__
            and [type(step) for step in steps] in ([ToTensor], [ToTensor, Normalize])
            and getattr(pixels, "dtype", None) == np.uint8
            and pixels.ndim in (3, 4)
            and self.target_transform is None
        ):
            return [self[index] for index in indices]
        rows = from_numpy(pixels[list(indices)])
        images = scaled(rows.unsqueeze(1) if rows.ndim == 3 else rows.permute(0, 3, 1, 2))
        for step in steps[1:]:
            images = step(images)
        targets = [self.targets[index] for index in indices]
        labels = [int(target) if isinstance(target, Tensor) else target for target in targets]
        return list(zip(images.unbind(), labels, strict=True))
