"""Resizing, cropping, padding and flipping."""

import operator
from collections.abc import Sequence
from numbers import Number
from typing import Any

import numpy as np
from PIL import Image

from ...._core import Tensor, arange, as_tensor
from ....nn.functional import interpolate
from .depth import resampled
from .image import (
    PILLOW_FILTERS,
    AnyImage,
    Fill,
    Interpolation,
    InterpolationMode,
    Picture,
    Size,
    as_float,
    as_mode,
    as_pair,
    dimensions,
    fill_color,
    fill_values,
    rounded_like,
)

__all__ = ["center_crop", "crop", "erase", "five_crop", "hflip", "pad", "resize", "resized_crop", "ten_crop", "vflip"]

NEAREST_MODES = (InterpolationMode.NEAREST, InterpolationMode.NEAREST_EXACT)
PADDING_MODES = ("constant", "edge", "reflect", "symmetric")


def resized_shape(height: int, width: int, size: Size | None, max_size: int | None) -> tuple[int, int]:
    if size is None:
        if max_size is None:
            raise ValueError("resize: give size or max_size, got neither")
        longest = max(height, width)
        return int(max_size * height / longest), int(max_size * width / longest)
    short, other = as_pair("resize", size)
    if not isinstance(size, Number) and len(size) == 2:  # type: ignore[arg-type]
        if max_size is not None:
            raise ValueError(f"resize: max_size goes with a single size, got {size}")
        return short, other
    long = int(short * max(height, width) / min(height, width))
    if max_size is not None and max_size <= short:
        raise ValueError(f"resize: max_size must exceed size, got {max_size} and {size}")
    if max_size is not None and long > max_size:
        short, long = int(max_size * short / long), max_size
    return (long, short) if width <= height else (short, long)


def resize(
    img: AnyImage,
    size: Size,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    max_size: int | None = None,
    antialias: bool | None = True,
) -> Any:
    """To (height, width), or so that the shorter side is `size` and the longer at most `max_size`.

    Pillow always antialiases, so `antialias` is for tensors.
    """
    mode = as_mode("resize", interpolation)
    return resized(img, resized_shape(*dimensions("resize", img)[1:], size, max_size), mode, antialias)


def resized(
    img: AnyImage, shape: tuple[int, int], mode: InterpolationMode, antialias: bool | None, in_bytes: bool = False
) -> Any:
    """With `in_bytes`, a tensor of bytes is rounded after each axis, as a picture is."""
    _, height, width = dimensions("resize", img)
    if shape == (height, width):
        return img
    if isinstance(img, Picture):
        return resampled(img, lambda picture: picture.resize(shape[::-1], PILLOW_FILTERS[mode]))
    source = img if mode in NEAREST_MODES or (in_bytes and img.dtype.name == "uint8") else as_float(img)
    smooth = bool(antialias) and mode not in NEAREST_MODES
    result = interpolate(source.reshape(1, -1, height, width), shape, mode=mode.value, antialias=smooth)
    return (result if source is img else rounded_like(result, img)).reshape(*img.shape[:-2], *shape)


def _framed(img: Tensor, top: int, left: int, height: int, width: int, fill: Fill) -> Tensor:
    """A window that may reach beyond the image."""
    channels, old_height, old_width = dimensions("pad", img)
    result = img.new_empty(*img.shape[:-2], height, width)
    colors = as_tensor(fill_values("pad", fill, channels), dtype="float64", device=img.device)
    result[...] = colors.view(-1, 1, 1) if img.ndim > 2 else colors
    inside = img[..., max(top, 0) : max(top + height, 0), max(left, 0) : max(left + width, 0)]
    result[..., max(-top, 0) : max(old_height - top, 0), max(-left, 0) : max(old_width - left, 0)] = inside
    return result


def crop(img: AnyImage, top: int, left: int, height: int, width: int) -> Any:
    """A window on the image, black where it reaches beyond it."""
    _, old_height, old_width = dimensions("crop", img)
    if height < 0 or width < 0:
        raise ValueError(f"crop: the height and width must not be negative, got {height} and {width}")
    if isinstance(img, Picture):
        return img.crop((left, top, left + width, top + height))
    if 0 <= top <= old_height - height and 0 <= left <= old_width - width:
        return img[..., top : top + height, left : left + width]
    return _framed(img, top, left, height, width, 0)


def center_crop(img: AnyImage, output_size: Size) -> Any:
    """The middle of the image, which is padded with black if it is too small."""
    return crop(img, *middle_window(dimensions("center_crop", img)[1:], output_size))


def middle_window(old: Sequence[int], size: Size) -> tuple[int, int, int, int]:
    height, width = as_pair("center_crop", size)
    top, left = (round(spare / 2) if spare >= 0 else -(-spare // 2) for spare in (old[0] - height, old[1] - width))
    return top, left, height, width


def resized_crop(
    img: AnyImage,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Size,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    antialias: bool | None = True,
) -> Any:
    """`crop`, and then `resize`."""
    return resize(crop(img, top, left, height, width), size, interpolation, antialias=antialias)


def five_crop(img: AnyImage, size: Size) -> tuple[Any, ...]:
    """The four corners, row by row, and the middle."""
    _, old_height, old_width = dimensions("five_crop", img)
    height, width = as_pair("five_crop", size)
    if height > old_height or width > old_width:
        raise ValueError(f"five_crop: {(height, width)} does not fit into an image of {(old_height, old_width)}")
    corners = [(top, left) for top in (0, old_height - height) for left in (0, old_width - width)]
    return *(crop(img, top, left, height, width) for top, left in corners), center_crop(img, size)


def ten_crop(img: AnyImage, size: Size, vertical_flip: bool = False) -> tuple[Any, ...]:
    """`five_crop` of the image and of its mirror image."""
    return five_crop(img, size) + five_crop(vflip(img) if vertical_flip else hflip(img), size)


def _sources(places: Any, size: int, mode: str) -> Any:
    """The pixel that each place, inside the image or not, is copied from."""
    if mode == "edge" or size == 1:
        return places.clip(0, size - 1)
    repeated = int(mode == "symmetric")
    period = 2 * (size - 1 + repeated)
    doubled = 2 * (places % period) + repeated  # Doubled, so that a mirror between two pixels is at a whole number.
    return (period - abs(doubled - period) - repeated) // 2


def four_sides(padding: Size) -> list[int]:
    """Left, top, right and bottom."""
    sides = list(map(operator.index, padding if isinstance(padding, Sequence) else [padding]))
    if len(sides) not in (1, 2, 4):
        raise ValueError(f"pad: padding needs 1, 2 or 4 numbers, got {padding}")
    return sides * (4 // len(sides))


def pad(img: AnyImage, padding: Size, fill: Fill = 0, padding_mode: str = "constant") -> Any:
    """Add a border of one width, of (left and right, top and bottom) or of (left, top, right, bottom).

    It is `fill`, or repeats the 'edge', or mirrors the image with ('symmetric') or without ('reflect') its edge.
    """
    _, height, width = dimensions("pad", img)
    if padding_mode not in PADDING_MODES:
        raise ValueError(f"pad: padding_mode must be one of {PADDING_MODES}, got {padding_mode!r}")
    left, top, right, bottom = four_sides(padding)
    new_height, new_width = top + height + bottom, left + width + right
    if new_height < 0 or new_width < 0:
        raise ValueError(f"pad: {padding} takes away more than an image of {(height, width)} has")
    if isinstance(img, Tensor):
        if padding_mode == "constant":
            return _framed(img, -top, -left, new_height, new_width, fill)
        img = img.index_select(-2, _sources(arange(-top, height + bottom, device=img.device), height, padding_mode))
        return img.index_select(-1, _sources(arange(-left, width + right, device=img.device), width, padding_mode))
    if padding_mode == "constant":
        result = Image.new(img.mode, (new_width, new_height), fill_color("pad", fill, img))
        result.paste(img, (left, top))
    else:
        rows = _sources(np.arange(-top, height + bottom), height, padding_mode)
        columns = _sources(np.arange(-left, width + right), width, padding_mode)
        pixels = np.asarray(img).take(rows, 0).take(columns, 1)
        result = Image.frombytes(img.mode, (new_width, new_height), pixels.tobytes(), "raw", _raw_mode(img))
    if palette := img.getpalette():
        result.putpalette(palette)
    return result


def _raw_mode(picture: Picture) -> str:
    """How NumPy holds its pixels: a bit takes a byte."""
    return "1;8" if picture.mode == "1" else picture.mode


def hflip(img: AnyImage) -> Any:
    """Swap left and right."""
    dimensions("hflip", img)
    return img.flip(-1) if isinstance(img, Tensor) else img.transpose(Image.Transpose.FLIP_LEFT_RIGHT)


def vflip(img: AnyImage) -> Any:
    """Swap top and bottom."""
    dimensions("vflip", img)
    return img.flip(-2) if isinstance(img, Tensor) else img.transpose(Image.Transpose.FLIP_TOP_BOTTOM)


def erase(img: Tensor, i: int, j: int, h: int, w: int, v: Tensor | float, inplace: bool = False) -> Tensor:
    """Overwrite with `v` the rectangle of height `h` and width `w` that starts at row `i` and column `j`."""
    if not isinstance(img, Tensor):
        raise TypeError(f"erase: expected a tensor, got {type(img).__name__}; apply ToTensor first")
    result = img if inplace else img.clone()
    result[..., i : i + h, j : j + w] = v
    return result
