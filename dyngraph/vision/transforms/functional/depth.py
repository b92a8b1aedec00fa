"""Images with more than 8 bits to a shade, most of which Pillow clips to a byte where it should scale."""

from collections.abc import Callable

import numpy as np
from PIL import Image

from ...._core import Tensor, iinfo
from .image import Picture

WHITE_16 = 65535
MODES_16 = ("I;16", "I;16L", "I;16B", "I;16N")
DEEP_MODES = (*MODES_16, "I", "F")

_TIFF_BITS, _TIFF_PHOTOMETRIC, _WHITE_IS_ZERO = 258, 262, 0


def white_of(image: Tensor) -> int:
    """1 in floating point, and otherwise the largest integer.

    A 16-bit image in int32 is told by its values, which in 32 bits would all be black.
    """
    if image.is_floating_point():
        return 1
    # With room for the overshoot of bicubic filters.
    if image.dtype.name == "int32" and image.numel() and -WHITE_16 <= int(image.min()) <= int(image.max()) < 2**17:
        return WHITE_16
    return int(iinfo(image.dtype).max)


def white_of_pixels(op: str, picture: Picture, pixels: np.ndarray) -> int:
    """The file says so where it can. Nothing but the values says it of 32-bit pixels."""
    low, high = pixels.min(initial=0), pixels.max(initial=0)
    bits = getattr(picture, "tag_v2", {}).get(_TIFF_BITS, (None,))[0]
    if picture.mode in MODES_16:
        return int(2 ** (bits or 16)) - 1
    if picture.mode == "F" and low >= 0 and high <= 1:
        return 1
    if low >= 0 and high <= WHITE_16 and np.array_equal(pixels, pixels.round()):
        if bits == 16:
            return WHITE_16 // 2  # Signed.
        return WHITE_16 if high > 255 or (picture.mode == "I" and picture.format in ("PNG", "PPM")) else 255
    raise ValueError(
        f"{op}: a picture of mode {picture.mode} with values from {low} to {high} has neither 8-bit or 16-bit levels "
        "nor shades in [0, 1], so its white is unknown; scale it yourself, for a folder in its loader"
    )


def with_byte_shades(op: str, picture: Picture, white_of_peers: Callable[[], int] = lambda: 1) -> Picture:
    """A deep picture in mode L, with the same shades. Any other stays as it is.

    A few whole levels in 32 bits may be those of a very dark picture, which only the others of its set can show.
    """
    if picture.mode not in DEEP_MODES:
        return picture
    pixels = np.asarray(picture)
    white = white_of_pixels(op, picture, pixels)
    if white <= 255 and np.array_equal(pixels, pixels.round()):
        white = max(white, white_of_peers())
    shades = (pixels * np.float32(255 / white)).round().astype(np.uint8)
    # Pillow inverts only files of bytes.
    inverted = getattr(picture, "tag_v2", {}).get(_TIFF_PHOTOMETRIC) == _WHITE_IS_ZERO
    return Image.fromarray(255 - shades if inverted else shades)


def from_levels(levels: np.ndarray, mode: str) -> Picture:
    """An array (H, W) as a picture of a 16-bit mode."""
    order = {"I;16B": ">", "I;16N": "="}.get(mode, "<")
    return Image.frombytes(mode, levels.shape[::-1], levels.clip(0, WHITE_16).astype(f"{order}u2").tobytes())


def resampled(picture: Picture, resample: Callable[[Picture], Picture]) -> Picture:
    """`resample(picture)`. Pillow's filters mix up the bytes of 16-bit pixels, so those go through 32 bits."""
    if picture.mode not in MODES_16:
        return resample(picture)
    return from_levels(np.asarray(resample(Image.fromarray(np.asarray(picture, np.int32)))), picture.mode)
