"""The two kinds of image, and the arguments that many transforms share."""

from collections.abc import Sequence
from enum import Enum
from numbers import Number
from typing import Any

from PIL import Image

from ...._core import Tensor

__all__ = ["InterpolationMode", "get_dimensions", "get_image_num_channels", "get_image_size"]

Picture = Image.Image
AnyImage = Picture | Tensor
Size = int | Sequence[int]
Fill = float | Sequence[float] | None


class InterpolationMode(Enum):
    """How to read between pixels. BOX and HAMMING are for pictures only."""

    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    BOX = "box"
    HAMMING = "hamming"
    LANCZOS = "lanczos"


PILLOW_FILTERS = {mode: Image.Resampling[mode.name.removesuffix("_EXACT")] for mode in InterpolationMode}
Interpolation = InterpolationMode | int | str


def as_mode(op: str, interpolation: Interpolation) -> InterpolationMode:
    """The mode itself, or the one that its value or a constant of Pillow's stands for."""
    if isinstance(interpolation, InterpolationMode):
        return interpolation
    for mode, constant in PILLOW_FILTERS.items():
        if interpolation in (constant, mode.value):
            return mode
    raise TypeError(f"{op}: expected an InterpolationMode or one of Pillow's filters, got {interpolation!r}")


def dimensions(op: str, img: object) -> tuple[int, int, int]:
    """Channels, height and width. It refuses what is no image."""
    if isinstance(img, Picture):
        return len(img.getbands()), img.height, img.width
    if not isinstance(img, Tensor) or img.ndim < 2:
        found = f"shape {tuple(img.shape)}" if isinstance(img, Tensor) else type(img).__name__
        raise TypeError(f"{op}: expected a Pillow picture or a tensor (..., H, W), got {found}")
    return img.size(-3) if img.ndim > 2 else 1, img.size(-2), img.size(-1)


def get_dimensions(img: AnyImage) -> list[int]:
    """[channels, height, width]"""
    return list(dimensions("get_dimensions", img))


def get_image_size(img: AnyImage) -> list[int]:
    """[width, height]"""
    return list(dimensions("get_image_size", img)[:0:-1])


def get_image_num_channels(img: AnyImage) -> int:
    """The number of channels."""
    return dimensions("get_image_num_channels", img)[0]


def as_pair(op: str, size: Any) -> tuple[int, int]:
    """A height and a width, from both or from one number."""
    sides: list[Any] = [size] if isinstance(size, Number) else list(size)
    if len(sides) not in (1, 2) or min(sides) < 1:
        raise ValueError(f"{op}: expected one or two positive sizes, got {size!r}")
    return int(sides[0]), int(sides[-1])


def fill_values(op: str, fill: Fill, channels: int) -> list[float]:
    """One value for each channel."""
    values = list(fill) if isinstance(fill, Sequence) else [fill or 0]
    if len(values) not in (1, channels):
        raise ValueError(f"{op}: fill needs one value, or one for each of {channels} channels, got {fill}")
    return values * (channels // len(values))


def fill_color(op: str, fill: Fill, picture: Picture) -> Any:
    """The same as Pillow wants it."""
    values = fill_values(op, fill, len(picture.getbands()))
    color = tuple(values if picture.mode == "F" else map(int, values))
    return color if len(color) > 1 else color[0]


def as_float(img: Tensor) -> Tensor:
    if img.is_complex():
        raise TypeError(f"an image must be real, got {img.dtype.name}; take real, imag or abs() first")
    return img if img.is_floating_point() else img.float()


def rounded_like(result: Tensor, img: Tensor) -> Tensor:
    """A result that was computed in floating point, in the image's dtype."""
    if img.is_floating_point():
        return result.to(img.dtype)
    return (result.clamp(0, 255) if img.dtype.name == "uint8" else result).round().to(img.dtype)
