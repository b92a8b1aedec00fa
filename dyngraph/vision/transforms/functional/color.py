"""Changes of colour and sharpness."""

from collections.abc import Callable, Sequence
from typing import Any

from PIL import Image, ImageEnhance

from ...._core import Tensor, arange, as_tensor, where
from ....nn.functional import conv2d
from .conversion import convert_image_dtype, pil_to_tensor, to_pil_image
from .depth import DEEP_MODES, MODES_16, WHITE_16, white_of, with_byte_shades
from .geometry import pad
from .image import AnyImage, Picture, Size, as_float, as_pair, dimensions, rounded_like

__all__ = [
    "adjust_brightness",
    "adjust_contrast",
    "adjust_hue",
    "adjust_saturation",
    "adjust_sharpness",
    "gaussian_blur",
    "rgb_to_grayscale",
    "to_grayscale",
]


def _is_grey(op: str, img: Tensor) -> bool:
    channels = dimensions(op, img)[0]
    if channels not in (1, 3):
        raise TypeError(f"{op}: expected a tensor (..., C, H, W) of 1 or 3 channels, got shape {tuple(img.shape)}")
    return channels == 1


def rgb_to_grayscale(img: AnyImage, num_output_channels: int = 1) -> Any:
    """The luma, in one channel or in three equal ones."""
    if num_output_channels not in (1, 3):
        raise ValueError(f"rgb_to_grayscale: num_output_channels must be 1 or 3, got {num_output_channels}")
    if isinstance(img, Picture):
        picture = with_byte_shades("rgb_to_grayscale", img).convert("L")
        return picture if num_output_channels == 1 else picture.convert("RGB")
    if _is_grey("rgb_to_grayscale", img):
        grey = img.clone() if img.ndim > 2 else img.clone().unsqueeze(0)
    else:
        red, green, blue = img.split(1, -3)
        grey = (0.2989 * red + 0.587 * green + 0.114 * blue).to(img.dtype)
    return grey.expand(*img.shape[:-3], num_output_channels, -1, -1)


to_grayscale = rgb_to_grayscale


def _blended(op: str, img: AnyImage, factor: float, enhancer: Any, neutral: Callable[[Tensor], Tensor | float]) -> Any:
    """A factor of 0 gives a neutral image, 1 the image itself, and more exaggerates the difference."""
    if factor < 0:
        raise ValueError(f"{op}: the factor must not be negative, got {factor}")
    if isinstance(img, Picture):
        if img.mode in (*MODES_16, "I"):
            return to_pil_image(_blended(op, pil_to_tensor(img), factor, enhancer, neutral), img.mode)
        return enhancer(img).enhance(factor)
    _is_grey(op, img)
    return (float(factor) * img + (1.0 - factor) * neutral(img)).clamp(0, white_of(img)).to(img.dtype).view_as(img)


def _mean_luma(img: Tensor) -> Tensor:
    return as_float(rgb_to_grayscale(img)).mean((-3, -2, -1), keepdim=True)


def adjust_brightness(img: AnyImage, brightness_factor: float) -> Any:
    """0 gives black, and 1 the image itself."""
    return _blended("adjust_brightness", img, brightness_factor, ImageEnhance.Brightness, lambda img: 0.0)


def adjust_contrast(img: AnyImage, contrast_factor: float) -> Any:
    """0 gives an even grey, and 1 the image itself."""
    return _blended("adjust_contrast", img, contrast_factor, ImageEnhance.Contrast, _mean_luma)


def adjust_saturation(img: AnyImage, saturation_factor: float) -> Any:
    """0 gives shades of grey, and 1 the image itself."""
    if saturation_factor >= 0 and isinstance(img, Tensor) and _is_grey("adjust_saturation", img):
        return img
    return _blended("adjust_saturation", img, saturation_factor, ImageEnhance.Color, rgb_to_grayscale)


def _smoothed_inside(img: Tensor) -> Tensor:
    result, (height, width) = img.clone(), img.shape[-2:]
    if height > 2 and width > 2:
        planes = as_float(img).reshape(-1, 1, height, width)
        weights = planes.new_tensor([1, 1, 1, 1, 5, 1, 1, 1, 1]).view(1, 1, 3, 3) / 13
        result[..., 1:-1, 1:-1] = rounded_like(conv2d(planes, weights), img).view(
            *img.shape[:-2], height - 2, width - 2
        )
    return result


def adjust_sharpness(img: AnyImage, sharpness_factor: float) -> Any:
    """0 gives a blurred image, and 1 the image itself."""
    return _blended("adjust_sharpness", img, sharpness_factor, ImageEnhance.Sharpness, _smoothed_inside)


def _hue_turned(img: Tensor, turns: float) -> Tensor:
    red, green, blue = img.split(1, -3)
    value = img.amax(-3, keepdim=True)
    chroma = value - img.amin(-3, keepdim=True)
    unit = where(chroma > 0, chroma, 1)
    sixths = where(
        value == red, (green - blue) / unit, where(value == green, (blue - red) / unit + 2, (red - green) / unit + 4)
    )
    # Each channel is a trapezoid over the colour circle.
    places = (sixths + 6 * turns + as_tensor([5, 3, 1], device=img.device).view(3, 1, 1)) % 6
    return value - chroma * places.minimum(4 - places).clamp(0, 1)


def adjust_hue(img: AnyImage, hue_factor: float) -> Any:
    """Turn the colour circle by a fraction in [-0.5, 0.5]."""
    if not -0.5 <= hue_factor <= 0.5:
        raise ValueError(f"adjust_hue: the factor must lie in [-0.5, 0.5], got {hue_factor}")
    if not isinstance(img, Picture):
        if _is_grey("adjust_hue", img):
            return img
        shades = _hue_turned(convert_image_dtype(img), hue_factor)
        if white_of(img) == WHITE_16:
            return rounded_like(shades * WHITE_16, img)
        return convert_image_dtype(shades, img.dtype)
    if img.mode in ("1", "L", *DEEP_MODES):
        return img
    hue, *others = img.convert("HSV").split()
    turned = hue.point([(level + int(hue_factor * 255)) % 256 for level in range(256)])
    return Image.merge("HSV", [turned, *others]).convert(img.mode)


def gaussian_blur(img: AnyImage, kernel_size: Size, sigma: float | Sequence[float] | None = None) -> Any:
    """Blur with odd sizes and with deviations, each one number or (x, y). The image is mirrored at its edges."""
    _, height, width = dimensions("gaussian_blur", img)
    if isinstance(img, Picture):
        return to_pil_image(gaussian_blur(pil_to_tensor(img), kernel_size, sigma), img.mode)
    sizes = as_pair("gaussian_blur", kernel_size)
    sigma = [0.15 * size + 0.35 for size in sizes] if sigma is None else sigma
    sigmas = list(sigma) if isinstance(sigma, Sequence) else [sigma]
    if not all(size % 2 for size in sizes) or len(sigmas) not in (1, 2) or min(sigmas) <= 0:
        raise ValueError(f"gaussian_blur: expected odd sizes and positive deviations, got {kernel_size} and {sigma}")
    planes = pad(as_float(img).reshape(-1, 1, height, width), [size // 2 for size in sizes], padding_mode="reflect")
    for size, deviation, shape in zip(sizes, (sigmas[0], sigmas[-1]), ((1, -1), (-1, 1)), strict=True):
        offsets = arange(size, dtype=planes.dtype, device=img.device) - size // 2
        planes = conv2d(planes, (-0.5 * (offsets / deviation).square()).softmax(0).view(1, 1, *shape))
    return rounded_like(planes.reshape(img.shape), img)
