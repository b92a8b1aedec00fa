"""Noise, for trying a program without its data."""

import operator
from collections.abc import Sequence
from typing import Any

from ...random import Generator, randint
from ..transforms.functional import to_pil_image
from .dataset import Transform, VisionDataset


class FakeData(VisionDataset):
    """Random pictures of shape `image_size`, (C, H, W), with random labels. Each depends on `index + random_offset`."""

    def __init__(
        self,
        size: int = 1000,
        image_size: Sequence[int] = (3, 224, 224),
        num_classes: int = 10,
        transform: Transform = None,
        target_transform: Transform = None,
        random_offset: int = 0,
    ) -> None:
        super().__init__(transform=transform, target_transform=target_transform)
        self.size, self.image_size, self.num_classes, self.random_offset = size, image_size, num_classes, random_offset

    def __getitem__(self, index: Any) -> tuple[Any, Any]:
        if not -self.size <= (index := operator.index(index)) < self.size:
            raise IndexError(f"FakeData: index {index} is out of range for {self.size} samples")
        generator = Generator().manual_seed(index % self.size + self.random_offset)
        pixels = randint(0, 256, tuple(self.image_size), generator=generator, dtype="uint8", device="cpu")
        label = randint(0, self.num_classes, (), generator=generator, device="cpu")
        return self._transformed(to_pil_image(pixels), int(label))

    def __len__(self) -> int:
        return self.size
