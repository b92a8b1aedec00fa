"""Between pictures and tensors, and between ranges of values."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from ...._core import DType, Tensor, as_dtype, as_tensor, get_default_dtype, iinfo, promote_types, widened
from ...pictures import channels_first, pil_to_tensor
from .depth import MODES_16, WHITE_16, from_levels, white_of
from .image import Picture

__all__ = ["convert_image_dtype", "normalize", "pil_to_tensor", "to_pil_image", "to_tensor"]

PerChannel = float | Sequence[float] | Tensor
UINT8 = as_dtype("uint8")
# The modes of a picture of bytes, by its number of channels. The first is the default.
BYTE_MODES = {1: ("L",), 2: ("LA",), 3: ("RGB", "YCbCr", "HSV"), 4: ("RGBA", "CMYK", "RGBX")}
WIDE_MODES = {"int16": "I;16", "int32": "I", "float32": "F"}


def scaled(pixels: Tensor) -> Tensor:
    """Bytes as contiguous values in [0, 1]."""
    return pixels.to(get_default_dtype()).contiguous().div_(255)


def to_tensor(pic: Picture | np.ndarray) -> Tensor:
    """A picture, or an array (H, W) or (H, W, C), as a tensor (C, H, W). Bytes are scaled to [0, 1]."""
    if isinstance(pic, Picture):
        pic = np.asarray(pic.convert("L") if pic.mode == "1" else pic)
    elif not isinstance(pic, np.ndarray):
        raise TypeError(f"to_tensor: expected a Pillow picture or a NumPy array, got {type(pic).__name__}")
    if pic.ndim not in (2, 3):
        raise ValueError(f"to_tensor: expected an array (H, W) or (H, W, C), got shape {pic.shape}")
    image = channels_first(pic)
    return scaled(image) if image.dtype is UINT8 else image.clone().contiguous()


def to_pil_image(pic: Tensor | np.ndarray, mode: str | None = None) -> Picture:
    """A tensor (C, H, W) or an array (H, W, C) as a picture. Values in [0, 1] become bytes, unless `mode` is 'F'."""
    if not isinstance(pic, Tensor | np.ndarray):
        raise TypeError(f"to_pil_image: expected a tensor or a NumPy array, got {type(pic).__name__}")
    pixels = pic
    if isinstance(pixels, Tensor):
        pixels = (pixels.float() if pixels.dtype.name == "bfloat16" else pixels).numpy(force=True)
        pixels = pixels.transpose(1, 2, 0) if pixels.ndim == 3 else pixels
    pixels = pixels[..., None] if pixels.ndim == 2 else pixels
    if pixels.ndim != 3 or pixels.shape[2] not in BYTE_MODES:
        raise ValueError(f"to_pil_image: expected one image of 1 to 4 channels, got shape {tuple(pic.shape)}")
    if pixels.dtype.kind == "f" and mode != "F":
        pixels = (pixels * 255).clip(0, 255).astype(np.uint8)
    height, width, channels = pixels.shape
    if channels == 1 and pixels.dtype.char in "Hi" and (mode in MODES_16 or (not mode and pixels.dtype.char == "H")):
        if pixels.min(initial=0) < 0 or pixels.max(initial=0) > WHITE_16:
            raise ValueError(f"to_pil_image: values from {pixels.min()} to {pixels.max()} do not fit the mode {mode}")
        return from_levels(pixels[..., 0], mode or "I;16")
    if pixels.dtype != np.uint8 and (channels > 1 or pixels.dtype.name not in WIDE_MODES):
        raise TypeError(f"to_pil_image: no picture has {channels} channels of {pixels.dtype}")
    modes = BYTE_MODES[channels] if pixels.dtype == np.uint8 else (WIDE_MODES[pixels.dtype.name],)
    if mode not in (None, *modes):
        raise ValueError(f"to_pil_image: {channels} channels of {pixels.dtype} fit the modes {modes}, got {mode!r}")
    return Image.frombytes(mode or modes[0], (width, height), pixels.tobytes())


def convert_image_dtype(image: Tensor, dtype: DType | str = "float32") -> Tensor:
    """The image in another dtype, rescaled: white is 1 in floating point, and otherwise the largest integer.

    An int32 image whose values are those of a 16-bit picture has 65535 as its white.
    """
    if not isinstance(image, Tensor):
        raise TypeError(f"convert_image_dtype: expected a tensor, got {type(image).__name__}")
    old, new = image.dtype, as_dtype(dtype)
    if old is new:
        return image
    white = white_of(image)
    if white == WHITE_16:
        image = image.clamp(0, white)
    # Scaled in half precision, white would overflow.
    if new.is_floating_point:
        return image.to(new) if old.is_floating_point else (image.to(promote_types(new, "float32")) / white).to(new)
    levels = iinfo(new).max + 1
    if old.is_floating_point:
        if new.itemsize >= old.itemsize:
            raise RuntimeError(f"convert_image_dtype: {old} is too coarse to scale to {new}")
        return (widened(image) * (levels - 1e-3)).to(new)
    old_levels = white + 1
    return (image // (old_levels // levels)).to(new) if old_levels > levels else image.to(new) * (levels // old_levels)


def _per_channel(values: Any, image: Tensor) -> Tensor | float:
    if type(values) in (tuple, list) and len(values) == 1:
        return float(values[0])
    column = as_tensor(values, dtype=image.dtype, device=image.device)
    return column.view(-1, 1, 1) if column.ndim == 1 else column


def normalize(tensor: Tensor, mean: PerChannel, std: PerChannel, inplace: bool = False) -> Tensor:
    """(tensor - mean) / std, with one value of each for all channels or for each."""
    if not isinstance(tensor, Tensor) or not tensor.is_floating_point():
        found = tensor.dtype if isinstance(tensor, Tensor) else type(tensor).__name__
        raise TypeError(f"normalize: expected a floating-point tensor, got {found}; apply ToTensor first")
    if tensor.ndim < 3:
        raise ValueError(f"normalize: expected a tensor (..., C, H, W), got shape {tuple(tensor.shape)}")
    if 0 in std if isinstance(std, Sequence) else not as_tensor(std).all():
        raise ValueError(f"normalize: std must not be zero, got {std}")
    shift, scale = _per_channel(mean, tensor), _per_channel(std, tensor)
    result = tensor.sub_(shift) if inplace else tensor - shift
    if result.ndim != tensor.ndim or result.size(-3) != tensor.size(-3):
        raise RuntimeError(f"normalize: the mean {mean} does not fit an image of shape {tuple(tensor.shape)}")
    return result.div_(scale)
