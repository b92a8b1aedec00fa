"""Maps from each shade to another."""

from typing import Any

from PIL import ImageOps

from ...._core import Tensor, where
from .conversion import convert_image_dtype
from .depth import white_of, with_byte_shades
from .image import AnyImage, Picture, as_float, dimensions

__all__ = ["adjust_gamma", "autocontrast", "equalize", "invert", "posterize", "solarize"]


def _white(op: str, img: Tensor) -> int:
    dimensions(op, img)
    return white_of(img)


def invert(img: AnyImage) -> Any:
    """The negative."""
    return ImageOps.invert(with_byte_shades("invert", img)) if isinstance(img, Picture) else _white("invert", img) - img


def solarize(img: AnyImage, threshold: float) -> Any:
    """Invert the shades from `threshold` up."""
    if isinstance(img, Picture):
        return ImageOps.solarize(with_byte_shades("solarize", img), threshold)  # type: ignore[arg-type]
    if threshold > (white := _white("solarize", img)):
        raise TypeError(f"solarize: the threshold {threshold} lies beyond white, which is {white} in {img.dtype}")
    return where(img >= threshold, white - img, img)


def posterize(img: AnyImage, bits: int) -> Any:
    """Keep only the highest bits of each shade."""
    if not isinstance(bits, int) or not 0 <= bits <= 8:
        raise TypeError(f"posterize: bits must be a whole number from 0 to 8, got {bits!r}")
    if isinstance(img, Picture):
        return ImageOps.posterize(with_byte_shades("posterize", img), bits)
    white = _white("posterize", img)
    if img.is_floating_point():
        return (img * 2**bits).floor().clamp(0, 2**bits - 1) / 2**bits
    return img & (white - (white >> bits))


def adjust_gamma(img: AnyImage, gamma: float, gain: float = 1) -> Any:
    """gain * shade ** gamma, for shades in [0, 1]."""
    if gamma < 0:
        raise ValueError(f"adjust_gamma: gamma must not be negative, got {gamma}")
    if isinstance(img, Picture):
        levels = [int((256 - 1e-3) * gain * (level / 255) ** gamma) for level in range(256)]
        return with_byte_shades("adjust_gamma", img).convert("RGB").point(levels * 3).convert(img.mode)
    dimensions("adjust_gamma", img)
    shades = img if img.is_floating_point() else convert_image_dtype(img)
    return convert_image_dtype((gain * shades**gamma).clamp(0, 1), img.dtype)


def autocontrast(img: AnyImage) -> Any:
    """Stretch each channel, so that it runs from black to white."""
    if isinstance(img, Picture):
        return ImageOps.autocontrast(with_byte_shades("autocontrast", img))
    white, shades = _white("autocontrast", img), as_float(img)
    low, high = shades.amin((-2, -1), keepdim=True), shades.amax((-2, -1), keepdim=True)
    return where(high > low, (shades - low) / ((high - low) * (1 / white)), shades).clamp(0, white).to(img.dtype)


def equalize(img: AnyImage) -> Any:
    """Spread the 256 levels of each channel, so that they are about equally frequent."""
    if isinstance(img, Picture):
        return ImageOps.equalize(with_byte_shades("equalize", img))
    dimensions("equalize", img)
    levels = convert_image_dtype(img, "uint8").flatten(-2).long()
    counts = levels.new_zeros(*levels.shape[:-1], 256).scatter_add_(-1, levels, levels.new_ones(()).expand_as(levels))
    darker = counts.cumsum(-1) - counts
    step = darker.gather(-1, levels.amax(-1, keepdim=True)) // 255
    spread = ((darker + step // 2) // step.clamp_min(1)).clamp_max(255).gather(-1, levels)
    return convert_image_dtype(where(step > 0, spread, levels).byte().view(img.shape), img.dtype)
