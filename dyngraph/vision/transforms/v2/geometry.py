"""Maps of the plane, the same for all parts of a sample. A `fill` may be a mapping from classes, and 'others'."""

from collections.abc import Sequence
from typing import Any

from ...._core import stack
from ....random import rand
from ...tv_tensors import BoundingBoxes, Mask
from .. import fixed, randomized
from ..functional.geometry import four_sides
from ..functional.image import Interpolation, as_mode
from ..functional.warping import Points
from ..randomized import Range, Spread, positive_range
from ..transform import as_probability, below, uniform
from . import functional as F
from .functional.geometry import BILINEAR
from .transform import Fills, Parts, Sometimes, Steps, Stepwise, blank, has_any, query_size

__all__ = [
    "CenterCrop", "ElasticTransform", "FiveCrop", "Pad", "RandomAffine", "RandomCrop", "RandomHorizontalFlip",
    "RandomPerspective", "RandomResize", "RandomResizedCrop", "RandomRotation", "RandomShortestSize",
    "RandomVerticalFlip", "RandomZoomOut", "Resize", "ScaleJitter", "TenCrop",
]  # fmt: skip


class RandomHorizontalFlip(Sometimes):
    """Swap left and right with probability `p`."""

    def _steps(self, parts: Parts) -> Steps:
        return [(F.horizontal_flip,)]


class RandomVerticalFlip(Sometimes):
    """Swap top and bottom with probability `p`."""

    def _steps(self, parts: Parts) -> Steps:
        return [(F.vertical_flip,)]


class Resize(Stepwise, fixed.Resize):
    """To (height, width), or so that the shorter side is `size` and the longer at most `max_size`."""

    def _steps(self, parts: Parts) -> Steps:
        return [(F.resize, self.size, self.interpolation, self.max_size, self.antialias)]


class CenterCrop(Stepwise, fixed.CenterCrop):
    """The middle, which is padded with black if it is too small."""

    def _steps(self, parts: Parts) -> Steps:
        return [(F.center_crop, self.size)]


class _Crops(Stepwise):
    def check_inputs(self, flat_inputs: Parts) -> None:
        if has_any(flat_inputs, BoundingBoxes, Mask):
            raise TypeError(f"{type(self).__name__}: expected images or videos, got boxes or a mask")


class FiveCrop(_Crops, fixed.FiveCrop):
    """A tuple of the four corners and the middle."""

    def _steps(self, parts: Parts) -> Steps:
        return [(F.five_crop, self.size)]


class TenCrop(_Crops, fixed.TenCrop):
    """FiveCrop of the image and of its mirror image."""

    def _steps(self, parts: Parts) -> Steps:
        return [(F.ten_crop, self.size, self.vertical_flip)]


class Pad(Stepwise, fixed.Pad):
    """A border, as `functional.pad` describes it."""

    def _steps(self, parts: Parts) -> Steps:
        return [(F.pad, self.padding, self.fill, self.padding_mode)]


class RandomCrop(Stepwise, randomized.RandomCrop):
    """A window at a random place, after `padding`. With `pad_if_needed`, an image that is too small gets more."""

    def _steps(self, parts: Parts) -> Steps:
        sides = four_sides(self.padding or 0)
        if self.pad_if_needed:
            *_, height, width = F.pad(blank(parts), sides).shape
            lacking = [max(self.size[1] - width, 0), max(self.size[0] - height, 0)] * 2
            sides = [side + more for side, more in zip(sides, lacking, strict=True)]
        window = self.get_params(F.pad(blank(parts), sides), self.size)
        return [(F.pad, sides, self.fill, self.padding_mode)] * any(sides) + [(F.crop, *window)]


class RandomResizedCrop(Stepwise, randomized.RandomResizedCrop):
    """A window with a share `scale` of the area and a `ratio` of width to height, resized to `size`."""

    def _steps(self, parts: Parts) -> Steps:
        window = self.get_params(blank(parts), self.scale, self.ratio)
        return [(F.resized_crop, *window, self.size, self.interpolation, self.antialias)]


class RandomRotation(Stepwise, randomized.RandomRotation):
    """Turn by an angle from the range `degrees`, or of at most that many either way."""

    def _steps(self, parts: Parts) -> Steps:
        return [(F.rotate, self.get_params(self.degrees), self.interpolation, self.expand, self.center, self.fill)]


class RandomAffine(Stepwise, randomized.RandomAffine):
    """Turn, shift by at most the fractions `translate` of the width and height, scale, and shear."""

    def _steps(self, parts: Parts) -> Steps:
        drawn = self.get_params(self.degrees, self.translate, self.scale, self.shear, query_size(parts)[::-1])
        return [(F.affine, *drawn, self.interpolation, self.fill, self.center)]


class RandomZoomOut(Sometimes):
    """With probability `p`, put the image at a random place on a canvas that is larger by a factor from the range."""

    def __init__(self, fill: Fills = 0, side_range: Range = (1.0, 4.0), p: float = 0.5) -> None:
        super().__init__(p, fill=fill, side_range=positive_range("RandomZoomOut", "side_range", side_range, 1))

    def _steps(self, parts: Parts) -> Steps:
        factor = uniform(*self.side_range)
        down, across = (int(side * factor) - side for side in query_size(parts))
        left, top = below(across), below(down)
        return [(F.pad, [left, top, across - left, down - top], self.fill)]


class RandomPerspective(Sometimes):
    """With probability `p`, move each corner inwards by up to the share `distortion_scale` of its way to the middle."""

    def __init__(
        self, distortion_scale: float = 0.5, p: float = 0.5, interpolation: Interpolation = BILINEAR, fill: Fills = 0
    ) -> None:
        scale, mode = as_probability("RandomPerspective", distortion_scale), as_mode("RandomPerspective", interpolation)
        super().__init__(p, distortion_scale=scale, interpolation=mode, fill=fill)

    @staticmethod
    def get_params(width: int, height: int, distortion_scale: float) -> tuple[Points, Points]:
        """The corners, before and after, for `functional.perspective`."""

        def inwards(place: int, side: int) -> int:
            return abs(place - below(int(distortion_scale * (side // 2)) + 1))

        corners = [[0, 0], [width - 1, 0], [width - 1, height - 1], [0, height - 1]]
        return corners, [[inwards(x, width), inwards(y, height)] for x, y in corners]

    def _steps(self, parts: Parts) -> Steps:
        height, width = query_size(parts)
        return [(F.perspective, *self.get_params(width, height, self.distortion_scale), self.interpolation, self.fill)]


def _along_both(value: Spread) -> Range:
    return (value[0], value[-1]) if isinstance(value, Sequence) else (value, value)


class ElasticTransform(Stepwise):
    """Ripple the image by noise of strength `alpha` that is blurred by `sigma`. Each is one number or (x, y)."""

    def __init__(
        self, alpha: Spread = 50.0, sigma: Spread = 5.0, interpolation: Interpolation = BILINEAR, fill: Fills = 0
    ) -> None:
        mode = as_mode("ElasticTransform", interpolation)
        super().__init__(alpha=_along_both(alpha), sigma=_along_both(sigma), interpolation=mode, fill=fill)

    @staticmethod
    def get_params(alpha: Range, sigma: Range, size: Sequence[int]) -> Any:
        """The displacement for `functional.elastic`, for an image of (height, width)."""
        fields = []
        for strength, deviation, side in zip(alpha, sigma, size[::-1], strict=True):
            noise = rand(1, *size, device="cpu") * 2 - 1
            smooth = F.gaussian_blur(noise, int(8 * deviation + 1) | 1, sigma) if deviation > 0 else noise
            fields.append(smooth * strength / side)
        return stack(fields, -1)

    def _steps(self, parts: Parts) -> Steps:
        return [(F.elastic, self.get_params(self.alpha, self.sigma, query_size(parts)), self.interpolation, self.fill)]


class _RandomScale(Stepwise):
    def __init__(self, interpolation: Interpolation, **settings: Any) -> None:
        super().__init__(interpolation=as_mode(type(self).__name__, interpolation), **settings)

    def _to(self, size: Sequence[float], factor: float = 1) -> Steps:
        return [(F.resize, [int(side * factor) for side in size], self.interpolation, None, self.antialias)]


class ScaleJitter(_RandomScale):
    """Resize so as to fit `target_size`, (width, height), times a factor from the range."""

    def __init__(
        self,
        target_size: Sequence[int],
        scale_range: Range = (0.1, 2.0),
        interpolation: Interpolation = BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        super().__init__(interpolation, target_size=target_size, scale_range=scale_range, antialias=antialias)

    def _steps(self, parts: Parts) -> Steps:
        height, width = query_size(parts)
        fitting = min(self.target_size[1] / height, self.target_size[0] / width)
        return self._to((height, width), fitting * uniform(*self.scale_range))


class RandomShortestSize(_RandomScale):
    """Resize so that the shorter side is one of `min_size`, and the longer at most `max_size`."""

    def __init__(
        self,
        min_size: int | Sequence[int],
        max_size: int | None = None,
        interpolation: Interpolation = BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        sizes = [min_size] if isinstance(min_size, int) else list(min_size)
        super().__init__(interpolation, min_size=sizes, max_size=max_size, antialias=antialias)

    def _steps(self, parts: Parts) -> Steps:
        size = query_size(parts)
        factor = self.min_size[below(len(self.min_size))] / min(size)
        return self._to(size, factor if self.max_size is None else min(factor, self.max_size / max(size)))


class RandomResize(_RandomScale):
    """Resize so that the shorter side is at least `min_size` and less than `max_size`."""

    def __init__(
        self, min_size: int, max_size: int, interpolation: Interpolation = BILINEAR, antialias: bool | None = True
    ) -> None:
        super().__init__(interpolation, min_size=min_size, max_size=max_size, antialias=antialias)

    def _steps(self, parts: Parts) -> Steps:
        return self._to([self.min_size + below(self.max_size - self.min_size)])
