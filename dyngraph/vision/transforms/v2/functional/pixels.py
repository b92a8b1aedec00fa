"""What changes or describes only images and videos."""

import functools
from collections.abc import Callable, Sequence
from io import BytesIO
from typing import Any

import numpy as np
from PIL import Image as Pillow

from ....._core import DType, Tensor, arange, stack
from .....random import randn
from ....pictures import channels_first
from ....tv_tensors import Image, Mask, TVTensor, Video
from ... import functional as v1
from ...functional.image import AnyImage, Picture, dimensions
from .dispatch import IMAGES, LOCATED, on_pixels, takes

__all__ = [
    "adjust_brightness", "adjust_contrast", "adjust_gamma", "adjust_hue", "adjust_saturation", "adjust_sharpness",
    "autocontrast", "equalize", "erase", "five_crop", "gaussian_blur", "gaussian_noise", "get_dimensions",
    "get_image_num_channels", "get_num_channels", "get_num_frames", "grayscale_to_rgb", "invert", "jpeg", "normalize",
    "permute_channels", "posterize", "rgb_to_grayscale", "solarize", "ten_crop", "to_dtype", "to_grayscale",
    "to_image", "uniform_temporal_subsample",
]  # fmt: skip


def _of_images(plain: Callable[..., Any], kinds: Sequence[type] = IMAGES) -> Callable[..., Any]:
    """A function of pictures and plain tensors, extended to `Image` and `Video`."""
    kernel = functools.update_wrapper(functools.partial(on_pixels, plain), plain)
    kernel.__module__ = __name__
    return takes(*kinds)(kernel)


adjust_brightness = _of_images(v1.adjust_brightness)
adjust_contrast = _of_images(v1.adjust_contrast)
adjust_gamma = _of_images(v1.adjust_gamma)
adjust_hue = _of_images(v1.adjust_hue)
adjust_saturation = _of_images(v1.adjust_saturation)
adjust_sharpness = _of_images(v1.adjust_sharpness)
autocontrast = _of_images(v1.autocontrast)
equalize = _of_images(v1.equalize)
five_crop = _of_images(v1.five_crop)
gaussian_blur = _of_images(v1.gaussian_blur)
invert = _of_images(v1.invert)
normalize = _of_images(v1.normalize)
posterize = _of_images(v1.posterize)
rgb_to_grayscale = to_grayscale = _of_images(v1.rgb_to_grayscale)
solarize = _of_images(v1.solarize)
ten_crop = _of_images(v1.ten_crop)


@takes(*IMAGES)
def get_dimensions(inpt: Any) -> list[int]:
    """[channels, height, width]"""
    return v1.get_dimensions(inpt)


@takes(*IMAGES)
def get_num_channels(inpt: Any) -> int:
    """The number of channels."""
    return v1.get_image_num_channels(inpt)


get_image_num_channels = get_num_channels


@takes(Tensor, Video)
def get_num_frames(inpt: Tensor) -> int:
    """T of (..., T, C, H, W)."""
    return inpt.size(-4)


def to_image(inpt: Any) -> Image:
    """A picture, a tensor, or an array (H, W) or (H, W, C), as an `Image` of the same values."""
    if isinstance(inpt, np.ndarray):
        return Image(channels_first(np.atleast_3d(inpt).copy()).contiguous())
    dimensions("to_image", inpt)
    return Image(inpt)


@takes(Tensor, Image, Video, Mask, *LOCATED)
def to_dtype(inpt: Tensor, dtype: DType | str = "float32", scale: bool = False) -> Any:
    """In another dtype. With `scale`, an image or a video is rescaled to that dtype's white."""
    shades = isinstance(inpt, Image | Video) or not isinstance(inpt, TVTensor)
    return on_pixels(v1.convert_image_dtype, inpt, dtype) if scale and shades else inpt.to(dtype)


@_of_images
def erase(img: AnyImage, i: int, j: int, h: int, w: int, v: Tensor | float, inplace: bool = False) -> Any:
    """Overwrite with `v` the rectangle of height `h` and width `w` that starts at row `i` and column `j`."""
    if isinstance(img, Picture):
        return v1.to_pil_image(v1.erase(v1.pil_to_tensor(img), i, j, h, w, v, True), img.mode)
    return v1.erase(img, i, j, h, w, v, inplace)


@_of_images
def grayscale_to_rgb(img: AnyImage) -> Any:
    """A grey image in three equal channels. One that has colours stays as it is."""
    if isinstance(img, Picture):
        return img.convert("RGB")
    return img if dimensions("grayscale_to_rgb", img)[0] >= 3 else v1.rgb_to_grayscale(img, 3).contiguous()


@_of_images
def permute_channels(img: AnyImage, permutation: Sequence[int] | Tensor) -> Any:
    """The channels in another order."""
    if len(permutation) != (channels := dimensions("permute_channels", img)[0]):
        raise ValueError(f"permute_channels: the image has {channels} channels, got the order {permutation}")
    order = [int(each) for each in permutation]
    return v1.to_pil_image(v1.pil_to_tensor(img)[order]) if isinstance(img, Picture) else img[..., order, :, :]


@_of_images
def gaussian_noise(img: AnyImage, mean: float = 0.0, sigma: float = 0.1, clip: bool = True) -> Tensor:
    """Add normal noise, in units of white, and with `clip` stay between black and white."""
    if isinstance(img, Picture) or not (img.is_floating_point() or img.dtype.name == "uint8") or sigma < 0:
        found = "a picture" if isinstance(img, Picture) else img.dtype
        raise ValueError(f"gaussian_noise: expected floats or bytes, and sigma >= 0, got {found} and {sigma}")
    white, noise = 1 if img.is_floating_point() else 255, mean + sigma * randn(img.shape, device=img.device)
    result = img + (noise if white == 1 else (noise * white).long())
    return (result.clamp(0, white) if clip else result).to(img.dtype)


@_of_images
def jpeg(img: AnyImage, quality: int) -> Any:
    """What is left of a picture or of bytes after JPEG compression of a quality from 1 to 100."""
    if not 1 <= quality <= 100:
        raise ValueError(f"jpeg: quality must lie in [1, 100], got {quality}")
    if isinstance(img, Picture):
        img.save(file := BytesIO(), "JPEG", quality=quality)
        return Pillow.open(file).copy()
    if img.dtype.name != "uint8":
        raise RuntimeError(f"jpeg: expected bytes, got {img.dtype}")
    frames = [v1.pil_to_tensor(jpeg(v1.to_pil_image(each), quality)) for each in img.reshape(-1, *img.shape[-3:])]
    return stack(frames).view(img.shape).to(img.device) if frames else img.clone()


@functools.partial(_of_images, kinds=(Tensor, Video))
def uniform_temporal_subsample(video: Tensor, num_samples: int) -> Tensor:
    """Evenly spaced frames of (..., T, C, H, W), from the first to the last."""
    frames = arange(num_samples, device=video.device) * (video.size(-4) - 1) // max(num_samples - 1, 1)
    return video.index_select(-4, frames)
