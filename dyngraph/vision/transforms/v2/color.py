"""Changes of colour and texture, which leave masks, boxes and points as they are."""

from collections.abc import Sequence

from ...._core import empty
from ....random import randperm
from .. import fixed, randomized
from ..randomized import Range
from ..transform import as_probability, below, uniform
from . import functional as F
from .transform import Parts, Sometimes, Steps, Stepwise, query_chw

__all__ = [
    "JPEG", "RGB", "ColorJitter", "GaussianBlur", "GaussianNoise", "Grayscale", "RandomAdjustSharpness",
    "RandomAutocontrast", "RandomChannelPermutation", "RandomEqualize", "RandomErasing", "RandomGrayscale",
    "RandomInvert", "RandomPhotometricDistort", "RandomPosterize", "RandomSolarize",
]  # fmt: skip


class Grayscale(Stepwise, fixed.Grayscale):
    """The luma, in one channel or in three equal ones."""

    def _steps(self, parts: Parts) -> Steps:
        return [(F.rgb_to_grayscale, self.num_output_channels)]


class RandomGrayscale(Sometimes):
    """Take the colour out with probability `p`, and keep the number of channels."""

    def __init__(self, p: float = 0.1) -> None:
        super().__init__(p)

    def _steps(self, parts: Parts) -> Steps:
        return [(F.rgb_to_grayscale, query_chw(parts)[0])]


class RGB(Stepwise):
    """A grey image in three equal channels."""

    def _steps(self, parts: Parts) -> Steps:
        return [(F.grayscale_to_rgb,)]


class RandomChannelPermutation(Stepwise):
    """The channels in a random order."""

    def _steps(self, parts: Parts) -> Steps:
        return [(F.permute_channels, randperm(query_chw(parts)[0], device="cpu"))]


class ColorJitter(Stepwise, randomized.ColorJitter):
    """Change four qualities in a random order. Each gets a range of factors, or their distance from no change."""

    def _steps(self, parts: Parts) -> Steps:
        order, *factors = self.get_params(self.brightness, self.contrast, self.saturation, self.hue)
        changes = (F.adjust_brightness, F.adjust_contrast, F.adjust_saturation, F.adjust_hue)
        return [(changes[which], factors[which]) for which in order.tolist() if factors[which] is not None]


class RandomPhotometricDistort(Stepwise):
    """Change each of four qualities, and the order of the channels, with probability `p`."""

    def __init__(
        self,
        brightness: Range = (0.875, 1.125),
        contrast: Range = (0.5, 1.5),
        saturation: Range = (0.5, 1.5),
        hue: Range = (-0.05, 0.05),
        p: float = 0.5,
    ) -> None:
        p = as_probability("RandomPhotometricDistort", p)
        super().__init__(brightness=brightness, contrast=contrast, saturation=saturation, hue=hue, p=p)

    def _steps(self, parts: Parts) -> Steps:
        steps: Steps = [
            (F.adjust_brightness, uniform(*self.brightness)),
            (F.adjust_saturation, uniform(*self.saturation)),
            (F.adjust_hue, uniform(*self.hue)),
            (F.permute_channels, randperm(query_chw(parts)[0], device="cpu")),
        ]
        steps.insert((1, 3)[below(2)], (F.adjust_contrast, uniform(*self.contrast)))
        return [step for step in steps if uniform() < self.p]


class RandomInvert(Sometimes):
    """The negative, with probability `p`."""

    def _steps(self, parts: Parts) -> Steps:
        return [(F.invert,)]


class RandomEqualize(Sometimes):
    """`functional.equalize`, with probability `p`."""

    def _steps(self, parts: Parts) -> Steps:
        return [(F.equalize,)]


class RandomAutocontrast(Sometimes):
    """`functional.autocontrast`, with probability `p`."""

    def _steps(self, parts: Parts) -> Steps:
        return [(F.autocontrast,)]


class RandomPosterize(Sometimes):
    """`functional.posterize`, with probability `p`."""

    def __init__(self, bits: int, p: float = 0.5) -> None:
        super().__init__(p, bits=bits)

    def _steps(self, parts: Parts) -> Steps:
        return [(F.posterize, self.bits)]


class RandomSolarize(Sometimes):
    """`functional.solarize`, with probability `p`."""

    def __init__(self, threshold: float, p: float = 0.5) -> None:
        super().__init__(p, threshold=threshold)

    def _steps(self, parts: Parts) -> Steps:
        return [(F.solarize, self.threshold)]


class RandomAdjustSharpness(Sometimes):
    """`functional.adjust_sharpness`, with probability `p`."""

    def __init__(self, sharpness_factor: float, p: float = 0.5) -> None:
        super().__init__(p, sharpness_factor=sharpness_factor)

    def _steps(self, parts: Parts) -> Steps:
        return [(F.adjust_sharpness, self.sharpness_factor)]


class GaussianBlur(Stepwise, randomized.GaussianBlur):
    """Blur with a deviation from the range `sigma`, or with just that one."""

    def _steps(self, parts: Parts) -> Steps:
        return [(F.gaussian_blur, self.kernel_size, self.get_params(*self.sigma))]


class GaussianNoise(Stepwise):
    """`functional.gaussian_noise`, drawn anew for each image."""

    def __init__(self, mean: float = 0.0, sigma: float = 0.1, clip: bool = True) -> None:
        super().__init__(mean=mean, sigma=sigma, clip=clip)

    def _steps(self, parts: Parts) -> Steps:
        return [(F.gaussian_noise, self.mean, self.sigma, self.clip)]


class JPEG(Stepwise):
    """The losses of JPEG compression, of one quality or of one from a range."""

    def __init__(self, quality: int | Sequence[int]) -> None:
        low, high = (quality, quality) if isinstance(quality, int) else quality
        if not 1 <= low <= high <= 100:
            raise ValueError(f"JPEG: quality must lie in [1, 100], got {quality}")
        super().__init__(quality=(low, high))

    def _steps(self, parts: Parts) -> Steps:
        low, high = self.quality
        return [(F.jpeg, low + below(high - low + 1))]


class RandomErasing(Stepwise, randomized.RandomErasing):
    """With probability `p`, overwrite a rectangle with `value`: one, one a channel, or 'random'."""

    def _steps(self, parts: Parts) -> Steps:
        drawn = self._draw(empty(0, *query_chw(parts), device="cpu")) if uniform() < self.p else None
        return [] if drawn is None else [(F.erase, *drawn[0], drawn[1], self.inplace)]
