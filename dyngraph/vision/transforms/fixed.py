"""Transforms that always do the same: a function of `functional`, and its arguments."""

from dataclasses import dataclass
from typing import Any

from ..._core import DType, Tensor
from . import functional as F
from .functional.conversion import PerChannel
from .functional.image import AnyImage, Fill, Interpolation, InterpolationMode, Picture, Size, as_mode, as_pair
from .transform import Transform

__all__ = [
    "CenterCrop",
    "ConvertImageDtype",
    "FiveCrop",
    "Grayscale",
    "Normalize",
    "PILToTensor",
    "Pad",
    "Resize",
    "TenCrop",
    "ToPILImage",
    "ToTensor",
]


@dataclass(eq=False)
class ToTensor:
    """A picture, or an array (H, W) or (H, W, C), as a tensor (C, H, W). Bytes are scaled to [0, 1]."""

    def __call__(self, pic: Any) -> Tensor:
        return F.to_tensor(pic)


@dataclass(eq=False)
class PILToTensor:
    """A picture as a tensor (C, H, W) of the same values."""

    def __call__(self, pic: Picture) -> Tensor:
        return F.pil_to_tensor(pic)


@dataclass(eq=False)
class ToPILImage:
    """A tensor (C, H, W) or an array (H, W, C) as a picture."""

    mode: str | None = None

    def __call__(self, pic: Any) -> Picture:
        return F.to_pil_image(pic, self.mode)


class ConvertImageDtype(Transform):
    """A tensor in another dtype, rescaled to that dtype's white."""

    def __init__(self, dtype: DType | str = "float32") -> None:
        super().__init__(dtype=dtype)

    def forward(self, image: Tensor) -> Tensor:
        return F.convert_image_dtype(image, self.dtype)


class Normalize(Transform):
    """(tensor - mean) / std, with one value of each for all channels or for each."""

    def __init__(self, mean: PerChannel, std: PerChannel, inplace: bool = False) -> None:
        super().__init__(mean=mean, std=std, inplace=inplace)

    def forward(self, tensor: Tensor) -> Tensor:
        return F.normalize(tensor, self.mean, self.std, self.inplace)


class Resize(Transform):
    """To (height, width), or so that the shorter side is `size` and the longer at most `max_size`."""

    def __init__(
        self,
        size: Size | None,
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        max_size: int | None = None,
        antialias: bool | None = True,
    ) -> None:
        as_pair("Resize", max_size or () if size is None else size)
        mode = as_mode("Resize", interpolation)
        super().__init__(size=size, interpolation=mode, max_size=max_size, antialias=antialias)

    def forward(self, img: AnyImage) -> Any:
        return F.resize(img, self.size, self.interpolation, self.max_size, self.antialias)


class CenterCrop(Transform):
    """The middle of the image, which is padded with black if it is too small."""

    def __init__(self, size: Size) -> None:
        super().__init__(size=as_pair("CenterCrop", size))

    def forward(self, img: AnyImage) -> Any:
        return F.center_crop(img, self.size)


class FiveCrop(Transform):
    """A tuple of the four corners and the middle."""

    def __init__(self, size: Size) -> None:
        super().__init__(size=as_pair("FiveCrop", size))

    def forward(self, img: AnyImage) -> tuple[Any, ...]:
        return F.five_crop(img, self.size)


class TenCrop(Transform):
    """FiveCrop of the image and of its mirror image."""

    def __init__(self, size: Size, vertical_flip: bool = False) -> None:
        super().__init__(size=as_pair("TenCrop", size), vertical_flip=vertical_flip)

    def forward(self, img: AnyImage) -> tuple[Any, ...]:
        return F.ten_crop(img, self.size, self.vertical_flip)


class Pad(Transform):
    """A border, as `functional.pad` describes it."""

    def __init__(self, padding: Size, fill: Fill = 0, padding_mode: str = "constant") -> None:
        super().__init__(padding=padding, fill=fill, padding_mode=padding_mode)

    def forward(self, img: AnyImage) -> Any:
        return F.pad(img, self.padding, self.fill, self.padding_mode)


class Grayscale(Transform):
    """The luma, in one channel or in three equal ones."""

    def __init__(self, num_output_channels: int = 1) -> None:
        super().__init__(num_output_channels=num_output_channels)

    def forward(self, img: AnyImage) -> Any:
        return F.rgb_to_grayscale(img, self.num_output_channels)
