"""Image files as tensors (C, H, W) of bytes, through Pillow."""

import os
from enum import Enum
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from .._core import Tensor, from_numpy
from .transforms.functional import pil_to_tensor, to_pil_image
from .transforms.functional.depth import DEEP_MODES, with_byte_shades

__all__ = [
    "ImageReadMode", "decode_image", "decode_jpeg", "decode_png", "encode_jpeg", "encode_png", "read_file",
    "read_image", "write_file", "write_jpeg", "write_png",
]  # fmt: skip

FileName = str | os.PathLike[str]


class ImageReadMode(Enum):
    """The channels to give."""

    UNCHANGED = 0
    GRAY = 1
    GRAY_ALPHA = 2
    RGB = 3
    RGB_ALPHA = 4
    RGBA = 4


Mode = ImageReadMode | str


def _as_tensor(data: bytes) -> Tensor:
    return from_numpy(np.frombuffer(bytearray(data), np.uint8))


def _as_bytes(op: str, data: Tensor) -> bytes:
    if not isinstance(data, Tensor) or data.dtype.name != "uint8" or data.ndim != 1:
        found = f"{data.dtype} of shape {tuple(data.shape)}" if isinstance(data, Tensor) else type(data).__name__
        raise RuntimeError(f"{op}: expected a 1-d tensor of bytes, got {found}")
    return data.numpy(force=True).tobytes()


def read_file(path: FileName) -> Tensor:
    """The bytes of a file."""
    return _as_tensor(Path(path).read_bytes())


def write_file(filename: FileName, data: Tensor) -> None:
    """Write a 1-d tensor of bytes."""
    Path(filename).write_bytes(_as_bytes("write_file", data))


def _decoded(op: str, data: Tensor, formats: list[str] | None, mode: Mode, upright: bool) -> Tensor:
    channels = (ImageReadMode[mode.upper()] if isinstance(mode, str) else mode).value
    try:
        picture: Image.Image = Image.open(BytesIO(_as_bytes(op, data)), formats=formats)
        picture.load()
    except OSError as error:
        raise RuntimeError(f"{op}: the bytes are no whole {formats[0] if formats else 'image'} file: {error}") from None
    if getattr(picture, "n_frames", 1) > 1 and picture.format == "GIF":
        raise NotImplementedError(f"{op}: the file is an animation; read its frames with Pillow")
    if not channels and (picture.format == "GIF" or picture.mode == "1"):
        channels = 3 if picture.format == "GIF" else 1
    if upright:
        picture = ImageOps.exif_transpose(picture)
    if channels and not (channels == 1 and picture.mode in DEEP_MODES):
        picture = with_byte_shades(op, picture).convert(("L", "LA", "RGB", "RGBA")[channels - 1])
    return pil_to_tensor(picture)


def decode_image(
    input: Tensor | FileName, mode: Mode = ImageReadMode.UNCHANGED, apply_exif_orientation: bool = False
) -> Tensor:
    """The image in a file of any format that Pillow knows, given as its bytes or its path."""
    data = input if isinstance(input, Tensor) else read_file(input)
    return _decoded("decode_image", data, None, mode, apply_exif_orientation)


def read_image(path: FileName, mode: Mode = ImageReadMode.UNCHANGED, apply_exif_orientation: bool = False) -> Tensor:
    """`decode_image` of a path."""
    return decode_image(path, mode, apply_exif_orientation)


def decode_png(input: Tensor, mode: Mode = ImageReadMode.UNCHANGED, apply_exif_orientation: bool = False) -> Tensor:
    """The image in the bytes of a PNG file."""
    return _decoded("decode_png", input, ["PNG"], mode, apply_exif_orientation)


def decode_jpeg(
    input: Tensor | list[Tensor],
    mode: Mode = ImageReadMode.UNCHANGED,
    device: Any = "cpu",
    apply_exif_orientation: bool = False,
) -> Any:
    """The image in the bytes of a JPEG file, or a list for a list. It is decoded on the CPU, and then moved."""
    if isinstance(input, list):
        return [decode_jpeg(each, mode, device, apply_exif_orientation) for each in input]
    return _decoded("decode_jpeg", input, ["JPEG"], mode, apply_exif_orientation).to(device)


def _encoded(op: str, image: Tensor, format: str, **options: int) -> Tensor:
    if image.dtype.name != "uint8" or image.ndim != 3 or image.size(0) not in (1, 3):
        raise RuntimeError(f"{op}: expected bytes (1 or 3, H, W), got {image.dtype} of shape {tuple(image.shape)}")
    to_pil_image(image).save(file := BytesIO(), format, **options)
    return _as_tensor(file.getvalue())


def encode_png(input: Tensor, compression_level: int = 6) -> Tensor:
    """The bytes of a PNG file."""
    if not 0 <= compression_level <= 9:
        raise RuntimeError(f"encode_png: compression_level must lie in [0, 9], got {compression_level}")
    return _encoded("encode_png", input, "PNG", compress_level=compression_level)


def encode_jpeg(input: Tensor | list[Tensor], quality: int = 75) -> Any:
    """The bytes of a JPEG file, or a list for a list."""
    if not 1 <= quality <= 100:
        raise ValueError(f"encode_jpeg: quality must lie in [1, 100], got {quality}")
    if isinstance(input, list):
        return [encode_jpeg(each, quality) for each in input]
    return _encoded("encode_jpeg", input, "JPEG", quality=quality)


def write_png(input: Tensor, filename: FileName, compression_level: int = 6) -> None:
    """Write an image as a PNG file."""
    write_file(filename, encode_png(input, compression_level))


def write_jpeg(input: Tensor, filename: FileName, quality: int = 75) -> None:
    """Write an image as a JPEG file."""
    write_file(filename, encode_jpeg(input, quality))
